"""knowledge.json to a snapshot and back.

The file is indented by 2, so its entries can be cut apart without parsing it. Only entries whose bytes differ from
the previous snapshot's are parsed, and only edited ones are serialised.
"""

import json
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from cambium.base import limits
from cambium.base.text import one_line
from cambium.notes.items import Item
from cambium.notes.snapshot import Draft, Entry, Snapshot

FILE_NAME = "knowledge.json"

_HEAD = b'{\n  "items": [\n    '
_BETWEEN = b",\n    "
_TAIL = b"\n  ]"
_CLOSE = b"\n    }"
_TOO_DEEP = f"nests JSON deeper than the limit of {limits.JSON_DEPTH}"


def decode(data: bytes, previous: Snapshot, name: str, remedy: str) -> Snapshot:
    """`name` and `remedy` go into the message about a file that cannot be read."""
    try:
        entries, other_keys = _cut_apart(data, previous.entries) or _parse_whole(data, previous.entries)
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


def _cut_apart(data: bytes, previous: list[Entry]) -> tuple[list[Entry], dict[str, Any]] | None:
    """None unless every piece is valid JSON by itself, which proves that the cuts fell between entries."""
    if not data.startswith(_HEAD):
        return None
    known = [entry for entry in previous if entry.text.endswith(_CLOSE)]  # those that a cut could give
    places = {entry.text: place for place, entry in enumerate(known)}
    entries: list[Entry] = []
    start, expected = len(_HEAD), 0
    try:
        while True:
            # Most entries follow the same one as last time, and comparing is far cheaper than cutting and hashing.
            if expected < len(known) and data.startswith(known[expected].text, start):
                entry, expected = known[expected], expected + 1
            elif (text := data[start : data.index(_CLOSE, start) + len(_CLOSE)]) in places:
                entry, expected = known[places[text]], places[text] + 1
            else:
                # With pydantic's parser, items share their keys and short strings. It refuses half a surrogate pair.
                entry = _entry(text, json.loads(text.decode()) if b"\\ud" in text else from_json(text))
            entries.append(entry)
            end = start + len(entry.text)
            if not data.startswith(_BETWEEN, end):
                break
            start = end + len(_BETWEEN)
        frame = json.loads(_HEAD + data[end:], object_pairs_hook=_with_items_once)
    except ValueError:
        return None
    return (entries, frame) if frame.pop("items") == [] else None


def _parse_whole(data: bytes, previous: list[Entry]) -> tuple[list[Entry], dict[str, Any]]:
    known = {entry.text: entry for entry in previous}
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
