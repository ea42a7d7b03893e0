"""Turns knowledge.json into a snapshot, and a draft into the next knowledge.json.

The file is indented by 2, so its entries can be cut apart without parsing it. Only entries whose bytes differ from
the previous snapshot's are parsed, and only edited ones are serialised.
"""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from cambium.base import limits
from cambium.notes import entries
from cambium.notes.entries import MALFORMED, ROW, SIZE, TEXT_HASH, Facet, Items, Table, hash_of, value_of
from cambium.notes.items import Item
from cambium.notes.snapshot import Draft, Snapshot

FILE_NAME = "knowledge.json"

_HEAD = b'{\n  "items": [\n    '
_BETWEEN = b",\n    "
_CLOSE = b"\n    }"
_TOO_DEEP = f"nests JSON deeper than the limit of {limits.JSON_DEPTH}"
_COUNTS = frozenset({"recalls", "projects", "recall_marks", "recalls_by_clone"})  # a recall changes these

Part = range | bytes  # the places of a run of entries that stay, or the text of an edited one


class OtherKeys(Mapping[str, Any]):
    """The top level apart from `items`, as text. Some values are large and few calls want them, so each is lazy."""

    def __init__(self, texts: dict[str, bytes]) -> None:
        self.texts = texts
        self._values: dict[str, Any] = {}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "OtherKeys":
        if isinstance(values, OtherKeys):
            return values
        made = cls({name: dump(value, depth=1) for name, value in values.items()})
        made._values.update(values)
        return made

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = value_of(self.texts[name])
        return self._values[name]


def decode(data: bytes, previous: Snapshot, name: str, remedy: str) -> Snapshot:
    """The snapshot of a file. `name` and `remedy` go into the message about one that cannot be read."""
    try:
        snapshot = _cut_apart(data, previous.items) or _parse_whole(data, previous.items)
    except (ValueError, RecursionError) as error:
        cause = _cause(data, error)
    else:
        if not limits.nests_too_deep(snapshot.other_keys):
            return replace(snapshot, name=name, version=hash_of(data))
        cause = _TOO_DEEP
    damage = f"{name} {cause}. It is not served or written until it is repaired: {remedy}"
    return Snapshot(damage=damage, version=hash_of(data))


def encode(draft: Draft, name: str) -> tuple[bytes, Snapshot]:
    """The file that the draft describes, sorted by id, and its snapshot."""
    snapshot, parts = applied(draft, name)
    data = b"".join(pieces(snapshot, parts, from_cache(draft.base)))
    return data, replace(snapshot, version=hash_of(data))


def applied(draft: Draft, name: str) -> tuple[Snapshot, list[Part]]:
    """The snapshot that the draft describes, with no version yet, and what its file is made of."""
    base, parts = draft.base.items, list[Part]()
    writer = _TableWriter(base)
    for step in _steps(base.table, draft.edits):
        if isinstance(step, range):
            writer.copy(step)
            parts.append(step)
        elif item := draft.edits[step]:
            writer.add(text := dump(value := item.stored(), depth=2), value)
            parts.append(text)
    # Only an entry that is skipped can share its id with an edited one.
    table = writer.table(is_sorted=base.table.is_sorted and not base.table.faults)
    items = replace(base, table=table, texts=base.texts | writer.texts)
    return Snapshot(items, OtherKeys.of(draft.final_other_keys), name, is_laid_out=bool(parts)), parts


def pieces(snapshot: Snapshot, parts: list[Part], read: Callable[[range], Iterable[bytes]]) -> Iterator[bytes]:
    """The bytes of a file, in order. `read` gives those of a run of entries that stay."""
    for number, part in enumerate(parts):
        yield _BETWEEN if number else _HEAD
        yield from read(part) if isinstance(part, range) else [part]
    yield b"\n  ]" if parts else b'{\n  "items": []'
    for name, text in OtherKeys.of(snapshot.other_keys).texts.items():
        yield b",\n  %s: %s" % (dump(name, depth=1), text)
    yield b"\n}\n"


def from_cache(base: Snapshot) -> Callable[[range], Iterable[bytes]]:
    return lambda run: [_BETWEEN.join(base.items.texts_at(run))]


def extents(base: Snapshot, parts: list[Part]) -> dict[range, range]:
    """Where each run of entries lies in a file that `is_laid_out`."""
    sizes, found, place, offset = base.items.table.column(SIZE), {}, 0, len(_HEAD)
    for run in sorted((part for part in parts if isinstance(part, range)), key=lambda run: run.start):
        start = offset + sum(sizes[place : run.start]) + (run.start - place) * len(_BETWEEN)
        place, offset = run.stop, start + sum(sizes[run.start : run.stop]) + len(run) * len(_BETWEEN)
        found[run] = range(start, offset - len(_BETWEEN))
    return found


def _steps(table: Table, edits: Mapping[str, object]) -> list[range | str]:
    """The runs of entries that stay and the ids that are edited, in the order of ids."""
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
    return _TOO_DEEP if isinstance(error, RecursionError) else f"is not a valid knowledge file ({error})"


def _cut_apart(data: bytes, previous: Items) -> Snapshot | None:
    """The snapshot, if every piece is valid JSON by itself, which proves that the cuts fell between entries."""
    if not data.startswith(_HEAD):
        return None
    writer, start = _TableWriter(previous), len(_HEAD)
    try:
        while True:
            end = data.index(_CLOSE, start) + len(_CLOSE)
            if not writer.add_if_known(text := data[start:end]):
                writer.add(text, value_of(text))
            if not data.startswith(_BETWEEN, end):
                break
            start = end + len(_BETWEEN)
        frame = json.loads(_HEAD + data[end:], object_pairs_hook=_with_items_once)
    except ValueError:
        return None
    if frame.pop("items") != []:
        return None
    return Snapshot(Items(writer.table(), writer.texts, previous.parsed), frame, is_laid_out=True)


def _parse_whole(data: bytes, previous: Items) -> Snapshot:
    frame = json.loads(data, object_pairs_hook=_with_items_once)
    if frame == {}:
        frame = {"items": []}
    if not isinstance(frame, dict) or not isinstance(frame.get("items"), list):
        raise ValueError('it must be an object with an "items" array')
    writer = _TableWriter(previous)
    for value in frame.pop("items"):
        if not writer.add_if_known(text := dump(value, depth=2)):
            writer.add(text, value)
    return Snapshot(Items(writer.table(), writer.texts, previous.parsed), frame)


def _with_items_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A parser keeps the last of two arrays that were pasted in, and the next write would drop the other."""
    members = dict(pairs)
    if len(members) < len(pairs) and sum(key == "items" for key, _ in pairs) > 1:
        raise ValueError('it has "items" twice')
    return members


def dump(value: object, depth: int | None = None) -> bytes:
    """The value as JSON, indented to stand at this depth of a file, or else on one line."""
    try:
        text = to_json(value, indent=depth and 2)
    except ValueError:  # it refuses half a surrogate pair, which is written as the escape that it was read from
        text = json.dumps(value, indent=depth and 2, ensure_ascii=False).encode(errors="backslashreplace")
    return text.replace(b"\n", b"\n" + b"  " * depth) if depth else text


class _TableWriter:
    """Describes entries as they are read or written, and validates only those whose text is new."""

    def __init__(self, previous: Items) -> None:
        self.texts: entries.Texts = {}
        self._previous = previous.table
        self._parsed = previous.parsed
        self._known: dict[int, int] | None = None
        self._rows: list[bytes | memoryview] = []
        self._ids: list[str] = []
        self._facets = {facet: number for number, facet in enumerate(previous.table.facets, 1)}
        self._faults = dict(previous.table.faults)

    def copy(self, run: range) -> None:
        """Take over the previous entries at these places."""
        self._rows.append(memoryview(self._previous.rows)[run.start * ROW.size : run.stop * ROW.size])
        self._ids += self._previous.ids[run.start : run.stop]

    def add_if_known(self, text: bytes) -> bool:
        if self._known is None:
            self._known = {text_hash: place for place, text_hash in enumerate(self._previous.column(TEXT_HASH))}
        if (place := self._known.get(text_hash := hash_of(text))) is not None:
            self.texts[text_hash] = text
            self._rows.append(self._previous.rows[place * ROW.size : (place + 1) * ROW.size])
            self._ids.append(self._previous.ids[place])
        return place is not None

    def add(self, text: bytes, value: Any) -> None:
        given_id = value.get("id") if isinstance(value, dict) else None
        self._ids.append(given_id if isinstance(given_id, str) else "")
        text_hash, item = hash_of(text), _validated(text, value)
        self.texts[text_hash] = text
        if isinstance(item, str):
            self._faults[text_hash] = item
            self._rows.append(ROW.pack(text_hash, 0, 0, 0, len(text), MALFORMED))
            return
        if len(self._parsed) < self._parsed.room // 2:
            self._parsed[text_hash] = item
        trust = item.trust
        is_used = trust.recalls or trust.endorsements or trust.helpful_by or trust.unhelpful_by
        fields = tuple(name for name, given in value.items() if given and (name != "trust" or is_used))
        system, imported = str(item.source.get("system") or ""), bool(item.source.get("imported"))
        facet = Facet(item.status, item.type, item.project, system, imported, fields)
        number = self._facets.setdefault(facet, len(self._facets) + 1)
        hashes = text_hash, _search_hash(value) if item.active else 0, hash_of(item.id), entries.copy_hash(item)
        self._rows.append(ROW.pack(*hashes, len(text), number))

    def table(self, *, is_sorted: bool = False) -> Table:
        is_sorted = is_sorted or entries.is_ascending(self._ids)
        table = Table(b"".join(self._rows), self._ids, list(self._facets), {}, is_sorted)
        if self._faults:
            table.faults.update((one, self._faults[one]) for one in table.column(TEXT_HASH) if one in self._faults)
        return table


def _validated(text: bytes, value: object) -> Item | str:
    """The item, or why it is none."""
    if text.count(b"[") + text.count(b"{") > limits.JSON_DEPTH and limits.nests_too_deep(value):
        return f"it {_TOO_DEEP}"
    try:
        return Item.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first["loc"] else "it is not an item"


def _search_hash(value: dict[str, Any]) -> int:
    """A hash that changes with everything but the recall counts."""
    trust = {name: given for name, given in (value.get("trust") or {}).items() if name not in _COUNTS}
    return hash_of(repr((trust, [field for field in value.items() if field[0] != "trust"])))
