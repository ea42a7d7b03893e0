"""knowledge.json to a snapshot and back.

The file is indented by 2, so its entries can be cut apart without parsing it. Only entries whose bytes differ from
the previous snapshot's are parsed, and only edited ones are serialised.
"""

import json
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from pydantic import ValidationError

from cambium import limits
from cambium.items import Item
from cambium.stores.snapshot import Draft, Entry, Snapshot
from cambium.text import one_line

FILE_NAME = "knowledge.json"

_HEAD = b'{\n  "items": [\n    '
_BETWEEN = b",\n    "
_TAIL = b"\n  ]"
_BOUNDARY = b"\n    },\n    {\n"
_CUT = b"\0"  # valid JSON holds no such byte
_TOO_DEEP = f"nests JSON deeper than the limit of {limits.JSON_DEPTH}"


def decode(data: bytes, previous: Snapshot, name: str, remedy: str) -> Snapshot:
    """`name` and `remedy` go into the message about a file that cannot be read."""
    known = {entry.text: entry for entry in previous.entries}
    try:
        entries, other_keys = _cut_apart(data, known) or _parse_whole(data, known)
    except (ValueError, RecursionError) as error:
        cause = _cause(data, error)
    else:
        if not limits.nests_too_deep(other_keys):
            return _snapshot(entries, other_keys, name)
        cause = _TOO_DEEP
    return Snapshot(damage=f"{name} {cause}. It is not served or written until it is repaired: {remedy}")


def encode(draft: Draft, name: str) -> tuple[bytes, Snapshot]:
    """The file that the draft describes, sorted by id, and its snapshot."""
    entries = [
        entry
        for entry in draft.base.entries
        if entry.id not in draft.edits or entry.item is None or entry.item is not draft.base.items[entry.id]
    ]
    # In front, so that the stable sort keeps an edited item ahead of a second entry with its id.
    entries[:0] = [Entry(_entry_text(item.stored()), item, item.id) for item in draft.edits.values() if item]
    entries.sort(key=attrgetter("id"))
    frame = _dump({"items": [], **draft.final_other_keys}) + b"\n"
    if entries:
        rest = frame.removeprefix(b'{\n  "items": []')
        frame = b"".join((_HEAD, _BETWEEN.join([entry.text for entry in entries]), _TAIL, rest))
    return frame, _snapshot(entries, draft.final_other_keys, name)


def _cause(data: bytes, error: Exception) -> str:
    if not data.strip():  # a failed write leaves this too, so it must not pass for a store with no items
        return 'is empty (a store with no items is {"items": []})'
    if b"\n<<<<<<<" in b"\n" + data:
        return "holds merge conflict markers"
    if isinstance(error, UnicodeDecodeError):
        line = data.count(b"\n", 0, error.start) + 1
        return f"is not UTF-8 (line {line})"
    return _TOO_DEEP if isinstance(error, RecursionError) else f"is not a valid knowledge file ({error})"


def _cut_apart(data: bytes, known: Mapping[bytes, Entry]) -> tuple[list[Entry], dict[str, Any]] | None:
    """None unless every piece is valid JSON by itself, which proves that the cuts fell between entries."""
    end = data.find(b"\n    }" + _TAIL) + len(b"\n    }")
    if not data.startswith(_HEAD) or end < len(_HEAD) or _CUT in data:
        return None
    texts = data[len(_HEAD) : end].replace(_BOUNDARY, b"\n    }" + _CUT + b"{\n").split(_CUT)
    try:
        frame = json.loads(_HEAD + data[end:], object_pairs_hook=_with_items_once)
        entries = [known.get(text) or _entry(text, json.loads(text.decode())) for text in texts]
    except ValueError:
        return None
    return (entries, frame) if frame.pop("items") == [] else None


def _parse_whole(data: bytes, known: Mapping[bytes, Entry]) -> tuple[list[Entry], dict[str, Any]]:
    frame = json.loads(data, object_pairs_hook=_with_items_once)
    if frame == {}:
        return [], {}
    if not isinstance(frame, dict) or not isinstance(frame.get("items"), list):
        raise ValueError('it must be an object with an "items" array')
    entries = [known.get(text := _entry_text(value)) or _entry(text, value) for value in frame.pop("items")]
    return entries, frame


def _with_items_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A parser keeps the last of two arrays that were pasted in, and the next write would drop the other."""
    members = dict(pairs)
    if len(members) < len(pairs) and sum(key == "items" for key, _ in pairs) > 1:
        raise ValueError('it has "items" twice')
    return members


def _entry(text: bytes, value: object) -> Entry:
    given_id = value.get("id") if isinstance(value, dict) else None
    item_id = given_id if isinstance(given_id, str) else ""
    if text.count(b"[") + text.count(b"{") > limits.JSON_DEPTH and limits.nests_too_deep(value):
        return Entry(text, None, item_id, f"it {_TOO_DEEP}")
    try:
        item = Item.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first["loc"] else "it is not an item"
        return Entry(text, None, item_id, fault)
    return Entry(text, item, item.id)


def _snapshot(entries: list[Entry], other_keys: Mapping[str, Any], name: str) -> Snapshot:
    items: dict[str, Item] = {}
    skipped = []
    for number, entry in enumerate(entries, 1):
        if entry.item is not None and entry.id not in items:
            items[entry.id] = entry.item
        else:
            skipped.append(
                f"{name}: skipped entry {number} ({one_line(entry.id, 60) or 'no id'}), which stays in the file: "
                f"{entry.fault or 'an earlier entry has the same id'}."
            )
    if len(skipped) > 3:
        skipped[3:] = [f"{name}: skipped {len(skipped) - 3} more entries."]
    return Snapshot(entries, items, other_keys, tuple(skipped))


def _entry_text(value: object) -> bytes:
    return _dump(value).replace(b"\n", b"\n    ")


def _dump(value: object) -> bytes:
    # backslashreplace writes a lone surrogate as the JSON escape that it was read from.
    return json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace")
