"""This cuts a long reply into pages, since MCP clients drop or truncate what passes their cap."""

import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

MOST_CHARACTERS = 28_000  # under 30,000 even when a client prints it with spaces
_SMALL = 1_000  # a field up to this size is on every page
_NOTICE = 2_000  # room for `more` and its warning

Path = tuple[str, ...]


@dataclass(frozen=True)
class _Long:
    """This is a list or a text that is spread over the pages."""

    path: Path
    is_text: bool
    total: int
    left: deque[Any]


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def page_of(reply: dict[str, Any], page: int, *, repeatable: bool) -> dict[str, Any]:
    """Return the reply if it fits, or else that page, with `more`. Only a `repeatable` call has further pages."""
    if "error" in reply:
        return dict(_shortened(reply, MOST_CHARACTERS))
    if page == 1 and len(compact(reply)) <= MOST_CHARACTERS:
        return reply
    fields = list(_long_fields(reply, ()))
    frame = reply
    for field in fields:
        frame = _with(frame, field.path, "" if field.is_text else [])
    frame = _shortened(frame, MOST_CHARACTERS // 3)
    pages = list(_pages(fields, MOST_CHARACTERS - _NOTICE - len(compact(frame))))
    if page > len(pages):
        return {"error": f"There is no page {page}; the last is {len(pages)}."}
    counts = {}
    for field, pieces in zip(fields, pages[page - 1], strict=True):
        shown = "".join(pieces) if field.is_text else pieces
        frame = _with(frame, field.path, shown)
        counts[".".join(field.path)] = {"shown": len(shown), "total": field.total}
    more: dict[str, Any] = {"counts": _shortened(counts, _NOTICE // 2)}
    if repeatable:
        more |= {"page": page, "pages": len(pages)}
        rest = f"Call again with page={page + 1}, or" if page < len(pages) else "This is the last page. Call"
        rest += " with full=true for all of it at once."
    else:
        rest = "The call itself was carried out in full. With full=true a call replies in full."
    notice = f"This reply is cut to fit; `more` has the counts. {rest} A text that ends in … is whole in get_item."
    return frame | {"more": more, "warnings": [*frame.get("warnings", []), notice]}


def _long_fields(value: Any, path: Path) -> Iterator[_Long]:
    if len(compact(value)) <= _SMALL:
        return
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _long_fields(member, (*path, name))
    elif isinstance(value, list):
        yield _Long(path, False, len(value), deque(_shortened(member, MOST_CHARACTERS // 2) for member in value))
    elif isinstance(value, str):
        lines = value.splitlines(keepends=True)
        pieces = (line[start : start + _SMALL] for line in lines for start in range(0, len(line), _SMALL))
        yield _Long(path, True, len(value), deque(pieces))


def _pages(fields: list[_Long], room: int) -> Iterator[list[list[Any]]]:
    """Fields take turns, so that the first page has the start of each."""
    while True:
        page: list[list[Any]] = [[] for _ in fields]
        free, grew = room, True
        while grew:
            grew = False
            for field, pieces in zip(fields, page, strict=True):
                if field.left and (size := len(compact(field.left[0])) + 1) <= free:
                    pieces.append(field.left.popleft())
                    free, grew = free - size, True
        yield page
        if not any(field.left for field in fields):
            return


def _with(reply: dict[str, Any], path: Path, value: object) -> dict[str, Any]:
    name, *deeper = path
    if name not in reply:  # cut from a frame that was too large
        return reply
    return reply | {name: _with(reply[name], tuple(deeper), value) if deeper else value}


def _shortened(value: Any, room: int) -> Any:
    most = room
    while len(compact(value)) > room and most > 1:
        most //= 2
        value = _clipped(value, most)
    return value


def _clipped(value: Any, most: int) -> Any:
    if isinstance(value, str):
        return value if len(value) <= most else value[: most - 1] + "…"
    if isinstance(value, list):
        return [_clipped(member, most) for member in value[:most]]
    if isinstance(value, dict):
        return {name: _clipped(member, most) for name, member in list(value.items())[:most]}
    return value
