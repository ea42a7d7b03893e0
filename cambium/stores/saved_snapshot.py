"""A source's latest snapshot, kept on disk so that the next process opens it instead of parsing the source."""

import json
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from cambium.notes import entries, items
from cambium.notes.entries import Facet, Items, Parsed, Table
from cambium.notes.snapshot import Snapshot
from cambium.stores import codec, table_writer
from cambium_index.disk.parcel import Parcel, edition_of
from cambium_index.disk.spans import Damaged, Span

Make = Callable[[Snapshot], Snapshot]  # from the source, given an earlier snapshot to spare it work

WORTH_SAVING = 32 << 10  # bytes of entries: fewer are parsed as fast as a file is opened


class SavedSnapshot:
    def __init__(self, path: Path, name: str, make_folder: Callable[[], object], *, always: bool = False) -> None:
        """With `always`, even a small snapshot is saved."""
        self._path = path
        self._name = name
        self._make_folder = make_folder
        self._always = always
        self._changing = threading.Lock()
        self._latest: tuple[object, Snapshot | None] = None, None

    def at(self, label: str | int, make: Make, *, file: Span | None = None, made: Snapshot | None = None) -> Snapshot:
        """The snapshot of the source in the state that `label` names. It is the same object while that stays.

        If the source is a `file`, the label is its checksum, and entries are read from it and not copied.
        `made` is the snapshot, if the caller has it.
        """
        with self._changing:
            known, latest = self._latest
            if latest and label == known:
                if file and latest.items.is_in_file and (text := latest.items.text).size >= WORTH_SAVING:
                    latest.items.text = file.part(text.start, text.size)  # the same bytes, perhaps in a new file
                return latest
            saved_label, snapshot = (None, None) if made else self._open(file, latest)
            if snapshot is None or saved_label != label:
                snapshot = made or make(latest if latest and latest.items else snapshot or Snapshot())
                label = snapshot.version if file else label  # the file may have been edited meanwhile
                snapshot = self._kept(label, snapshot, file)
            snapshot.items.reread = lambda: self._remade(make)
            self._latest = label, snapshot
            return snapshot

    def _remade(self, make: Make) -> Items:
        with suppress(OSError):
            self._path.unlink()
        return make(Snapshot()).items

    def _kept(self, label: str | int, snapshot: Snapshot, file: Span | None) -> Snapshot:
        """The snapshot with its text on disk, if it can be."""
        found, text = snapshot.items, snapshot.items.text
        if snapshot.damage:
            return snapshot
        if text.size < WORTH_SAVING and not self._always:
            with suppress(OSError):
                self._path.unlink()
            return snapshot
        in_file = file is not None and found.is_in_file
        if file and in_file:
            text = file.part(text.start, text.size)
        with suppress(OSError, Damaged):
            self._make_folder()
            _packed(label, snapshot, in_file).write(self._path, edition())
            if not in_file and (parcel := Parcel.open(self._path, edition())).sums.get("text") == found.text_sum:
                text = parcel.spans["text"]
        return replace(snapshot, items=Items(found.table, text, found.text_sum, found.parsed, is_in_file=in_file))

    def _open(self, file: Span | None, latest: Snapshot | None) -> tuple[object, Snapshot | None]:
        try:
            parcel = Parcel.open(self._path, edition())
            facts = parcel.facts
            ids, listed, faults = json.loads(parcel.load("table"))
            facets = [Facet._make([*facet, tuple(fields)]) for *facet, fields in listed]
            table = Table(parcel.load("rows"), ids, facets, dict(faults))
            other_keys = _OtherKeys({name: parcel.load(f"key {place}") for place, name in enumerate(facts["keys"])})
        except Damaged:
            return None, None
        copy, parsed = parcel.spans.get("text"), latest.items.parsed if latest else Parsed()
        text = copy or (file or Span.of(b"")).part(*facts["text"])
        found = Items(table, text, facts["text_sum"], parsed, is_in_file=copy is None)
        return facts["label"], Snapshot(found, other_keys, self._name, version=facts["version"])


class _OtherKeys(Mapping[str, Any]):
    """Some are large, and few calls want them."""

    def __init__(self, texts: dict[str, bytes]) -> None:
        self._texts = texts
        self._values: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self._texts)

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = json.loads(self._texts[name])
        return self._values[name]


@cache
def edition() -> int:
    modules = codec, entries, items, table_writer, sys.modules[__name__]
    return edition_of(*(Path(str(module.__file__)) for module in modules))


def _packed(label: str | int, snapshot: Snapshot, in_file: bool) -> Parcel:
    found, table = snapshot.items, snapshot.items.table
    facts = {
        "label": label,
        "version": snapshot.version,
        "keys": list(snapshot.other_keys),
        "text": [found.text.start, found.text.size],
        "text_sum": found.text_sum,
    }
    sections = {f"key {place}": json.dumps(value).encode() for place, value in enumerate(snapshot.other_keys.values())}
    sections |= {
        "rows": table.rows,
        "table": json.dumps([table.ids, table.facets, list(table.faults.items())]).encode(),
    }
    parcel = Parcel.of(facts, {**sections})
    return (
        parcel
        if in_file
        else Parcel(facts, {**parcel.spans, "text": found.text}, {**parcel.sums, "text": found.text_sum})
    )
