"""knowledge.json to a snapshot and back.

The file is indented by 2, so its entries can be cut apart without parsing it. Only entries whose bytes differ from
the previous snapshot's are parsed, and only edited ones are serialised.
"""

import json
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from cambium.base import limits
from cambium.notes.entries import BETWEEN, Items, Table, value_of
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores.table_writer import TOO_DEEP, TableWriter
from cambium_index.disk.spans import Bytes, Span, checksum

FILE_NAME = "knowledge.json"

_HEAD = b'{\n  "items": [\n    '
_TAIL = b"\n  ]"
_CLOSE = b"\n    }"

Decoded = tuple[Items, dict[str, Any]]


def decode(data: bytes, previous: Snapshot, name: str, remedy: str) -> Snapshot:
    """`name` and `remedy` go into the message about a file that cannot be read."""
    try:
        items, other_keys = _cut_apart(data, previous.items) or _parse_whole(data, previous.items)
    except (ValueError, RecursionError) as error:
        cause = _cause(data, error)
    else:
        if not limits.nests_too_deep(other_keys):
            return Snapshot(items, other_keys, name, version=checksum(data))
        cause = TOO_DEEP
    damage = f"{name} {cause}. It is not served or written until it is repaired: {remedy}"
    return Snapshot(damage=damage, version=checksum(data))


def encode(draft: Draft, name: str) -> tuple[bytes, Snapshot]:
    """The file that the draft describes, sorted by id, and its snapshot."""
    base, text = draft.base.items, memoryview(draft.base.text())
    writer, starts = TableWriter(base), base.table.starts
    parts: list[Bytes] = []
    for step in _steps(base.table, draft.edits):
        if isinstance(step, range):
            writer.copy(step.start, step.stop)
            parts += text[starts[step.start] : starts[step.stop] - len(BETWEEN)], BETWEEN
        elif item := draft.edits[step]:
            writer.add(written := _entry_text(value := item.stored()), value)
            parts += written, BETWEEN
    data = _dump({"items": [], **draft.final_other_keys}) + b"\n"
    size = sum(map(len, parts[:-1]))
    if parts:
        data = b"".join((_HEAD, *parts[:-1], _TAIL, data.removeprefix(b'{\n  "items": []')))
    return data, Snapshot(
        _items(writer, data, len(_HEAD), size, base), draft.final_other_keys, name, version=checksum(data)
    )


def _steps(table: Table, edits: Mapping[str, object]) -> list[range | str]:
    """In the order of ids: runs of entries that stay, and the ids that are edited."""
    steps: list[range | str] = []
    if not table.is_sorted:
        replaced = set(map(table.place_of, edits))
        # An edited item comes ahead of a second entry with its id.
        order = [*((item_id, -1) for item_id in edits), *((item_id, place) for place, item_id in enumerate(table.ids))]
        return [range(at, at + 1) if at >= 0 else item_id for item_id, at in sorted(order) if at not in replaced]
    start = 0
    for item_id in sorted(edits):
        place = bisect_left(table.ids, item_id, start)
        steps += [range(start, place), item_id] if place > start else [item_id]
        start = place + (table.place_of(item_id) is not None)
    return [*steps, range(start, len(table.ids))] if start < len(table.ids) else steps


def _cause(data: bytes, error: Exception) -> str:
    if not data.strip():  # a failed write leaves this too, so it must not pass for a store with no items
        return 'is empty (a store with no items is {"items": []})'
    if b"\n<<<<<<<" in b"\n" + data:
        return "holds merge conflict markers"
    if isinstance(error, UnicodeDecodeError):
        line = data.count(b"\n", 0, error.start) + 1
        return f"is not UTF-8 (line {line})"
    return TOO_DEEP if isinstance(error, RecursionError) else f"is not a valid knowledge file ({error})"


def _cut_apart(data: bytes, previous: Items) -> Decoded | None:
    """None unless every piece is valid JSON by itself, which proves that the cuts fell between entries."""
    if not data.startswith(_HEAD):
        return None
    writer = TableWriter(previous)
    start = len(_HEAD)
    try:
        while True:
            end = data.index(_CLOSE, start) + len(_CLOSE)
            if not writer.add_if_known(text := data[start:end]):
                writer.add(text, value_of(text))
            if not data.startswith(BETWEEN, end):
                break
            start = end + len(BETWEEN)
        frame = json.loads(_HEAD + data[end:], object_pairs_hook=_with_items_once)
    except ValueError:
        return None
    return (_items(writer, data, len(_HEAD), end - len(_HEAD), previous), frame) if frame.pop("items") == [] else None


def _parse_whole(data: bytes, previous: Items) -> Decoded:
    frame = json.loads(data, object_pairs_hook=_with_items_once)
    if frame == {}:
        frame = {"items": []}
    if not isinstance(frame, dict) or not isinstance(frame.get("items"), list):
        raise ValueError('it must be an object with an "items" array')
    writer, texts = TableWriter(previous), []
    for value in frame.pop("items"):
        texts.append(text := _entry_text(value))
        if not writer.add_if_known(text):
            writer.add(text, value)
    joined = BETWEEN.join(texts)
    return _items(writer, joined, 0, len(joined), previous), frame


def _items(writer: TableWriter, data: bytes, start: int, size: int, previous: Items) -> Items:
    text_sum = checksum(memoryview(data)[start : start + size])
    return Items(writer.table(), Span(data, start, size), text_sum, previous.parsed, is_in_file=start > 0)


def _with_items_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A parser keeps the last of two arrays that were pasted in, and the next write would drop the other."""
    members = dict(pairs)
    if len(members) < len(pairs) and sum(key == "items" for key, _ in pairs) > 1:
        raise ValueError('it has "items" twice')
    return members


def _entry_text(value: object) -> bytes:
    return _dump(value).replace(b"\n", b"\n    ")


def _dump(value: object) -> bytes:
    # backslashreplace writes a lone surrogate as the JSON escape that it was read from.
    return json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace")
