"""Keeps a source's latest snapshot in SQLite, so that no process parses the source again or holds its text.

Each entry's text, and each part of the table that describes them, is a row under its hash. So a write changes few
rows, and a snapshot that is a little out of date still finds its texts. The source is the only truth: whatever is
missing here, or fails its hash, is read from there again.
"""

import json
import re
import shutil
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Literal

from cambium.config.home import Home
from cambium.notes.entries import (
    ID_HASH,
    ROW,
    SIZE,
    TEXT_HASH,
    Facet,
    Items,
    Outdated,
    Parsed,
    Table,
    Texts,
    hash_of,
    value_of,
)
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores import codec
from cambium_system.database import Database

Make = Callable[[Snapshot], Snapshot]  # reads the source, given an earlier snapshot to spare it work
# A file may be edited while it is read, so its snapshot's version is its label. What is derived is always saved.
Source = Literal["blob", "file", "derived"]

FORMAT_VERSION = 1  # raise it when the same file gives another table; a golden test says when
WORTH_SAVING = 32 << 10  # bytes of entries; fewer are parsed as fast as a database is opened
_SCHEMA = """
    CREATE TABLE texts (hash INTEGER PRIMARY KEY, text BLOB);
    CREATE TABLE snapshot (label TEXT, parts TEXT, texts INTEGER)
"""
_LOAD = """
    SELECT value, text FROM snapshot, json_each(parts) LEFT JOIN texts ON hash = value
    WHERE coalesce(?, label) = label ORDER BY key
"""
_FEW = 500


class ItemCache:
    """The latest snapshot of one source, in memory and on disk."""

    def __init__(self, path: Path, name: str, make_folder: Callable[[], object], source: Source = "blob") -> None:
        """`name` is the source's, for messages."""
        self._database = Database(path, _SCHEMA, FORMAT_VERSION, is_cache=True, before_creating=make_folder)
        self._name = name
        self._source = source
        self._changing = threading.RLock()
        self._latest: tuple[str, Snapshot] | None = None
        self._sound_parts: set[int] = set()  # those that this process last read or wrote

    def at(self, label: str, make: Make, *, made: Snapshot | None = None) -> Snapshot:
        """The snapshot of the source in the state that `label` names. It is the same object while that stays.

        `made` is the snapshot, if the caller has it.
        """
        with self._changing:
            if self._latest and self._latest[0] == label:
                return self._latest[1]
            latest = self._latest[1] if self._latest else Snapshot()
            saved = None if made else self._load(label if latest.items else None, latest.items.parsed)
            if saved and saved[0] == label:
                snapshot = saved[1]
            else:
                snapshot = self._saved(label, made or _made(make, saved[1] if saved else latest))
            snapshot.items.is_derived = self._source == "derived"
            snapshot.items.reread = lambda: self._reread(label, make)
            self._latest = self._label(label, snapshot), snapshot
            return snapshot

    def compact(self) -> None:
        """Delete the texts that the saved snapshot does not use, down to the file's free pages."""
        with self._changing, self._database.transaction() as connection:
            saved = self._load(None, Parsed())
            used = self._sound_parts.union(saved[1].items.table.column(TEXT_HASH)) if saved else set()
            connection.executemany("DELETE FROM texts WHERE hash = ?", zip(_stored(connection) - used))
        self._database.rows("VACUUM")

    def _label(self, asked: str, snapshot: Snapshot) -> str:
        return str(snapshot.version) if self._source == "file" else asked

    def _reread(self, label: str, make: Make) -> Items:
        with self._changing:
            return self._saved(label, make(Snapshot()), every_text=True).items

    def _fetch(self, hashes: list[int]) -> Texts:
        with suppress(OSError):
            rows = self._database.rows(f"SELECT * FROM texts WHERE hash IN ({','.join('?' * len(hashes))})", *hashes)
            return {key: text for key, text in rows if isinstance(text, bytes) and hash_of(text) == key}
        return {}

    def _saved(self, label: str, snapshot: Snapshot, *, every_text: bool = False) -> Snapshot:
        """The snapshot, with its texts out of memory if they could be saved."""
        if snapshot.damage:
            return snapshot
        items = snapshot.items
        with suppress(OSError, Outdated):
            if self._source != "derived" and len(items) < _FEW and sum(items.table.column(SIZE)) < WORTH_SAVING:
                texts = dict(
                    zip(items.table.column(TEXT_HASH), items.texts_at(range(len(items.table.ids))), strict=True)
                )
                self._database.delete()
                return replace(snapshot, items=Items(items.table, texts, items.parsed))
            label = self._label(label, snapshot)
            parts = [(hash_of(part), part) for part in _parts(label, snapshot)]
            with self._database.transaction() as connection:
                _write(connection, label, parts, items, None if every_text else self._sound_parts)
            self._sound_parts = {key for key, _ in parts}
            return replace(snapshot, items=Items(items.table, {}, items.parsed, self._fetch))
        return snapshot

    def _load(self, wanted: str | None, parsed: Parsed) -> tuple[str, Snapshot] | None:
        """The saved snapshot with its label, if that is the `wanted` one or any will do."""
        try:
            found = self._database.rows(_LOAD, wanted)
        except OSError:
            return None
        if not found:
            return None
        if not all(isinstance(part, bytes) and hash_of(part) == key for key, part in found):
            self._sound_parts = set()
            return None
        self._sound_parts = {key for key, _ in found}
        facts, *parts = (part for _, part in found)
        label, version, is_laid_out, is_sorted, listed, faults, keys, count = json.loads(facts)
        if len(parts) != count:
            return None
        other_keys, chunks = codec.OtherKeys(dict(zip(keys, parts, strict=False))), parts[len(keys) :]
        ids = value_of(b"[%s]" % b",".join(chunks[1::2]))
        facets = [Facet._make([*facet, tuple(fields)]) for *facet, fields in listed]
        items = Items(Table(b"".join(chunks[::2]), ids, facets, dict(faults), is_sorted), {}, parsed, self._fetch)
        return label, Snapshot(items, other_keys, self._name, version=version, is_laid_out=is_laid_out)


class DerivedStore:
    """A read-only store whose items are worked out from something else, such as the files at a commit."""

    def __init__(self, home: Home, name: str, like: str = "") -> None:
        """If it has no cache yet, it starts from a copy of the cache of the store named `like`."""
        path, similar = (home.path / "index" / f"{one}.entries" for one in (name, like))
        if like and not path.exists():
            with suppress(OSError):  # a copy that a write has torn fails its hashes
                shutil.copyfile(similar, path)
        self._name = name
        self._cache = ItemCache(path, name, home.create, "derived")

    def at(self, version: str, derive: Callable[[Draft], object]) -> Snapshot:
        """`derive` runs only for a new version. It edits a draft of an earlier one, or an empty draft, into this."""

        def make(earlier: Snapshot) -> Snapshot:
            derive(draft := Draft(earlier))
            snapshot = codec.applied(draft, self._name)[0]
            other_keys = codec.OtherKeys.of(snapshot.other_keys).texts
            content = [snapshot.items.table.column(TEXT_HASH).tobytes(), *other_keys.values()]
            return replace(snapshot, version=hash_of(repr(list(map(hash_of, content)))))

        return self._cache.at(version, make)


def _made(make: Make, earlier: Snapshot) -> Snapshot:
    """Where the earlier snapshot has lost its texts, it is quicker to do without it than to read it again."""
    try:
        return make(replace(earlier, items=replace(earlier.items, reread=None)))
    except Outdated:
        return make(Snapshot())


def _write(
    connection: sqlite3.Connection, label: str, parts: list[tuple[int, bytes]], items: Items, sound: set[int] | None
) -> None:
    """Save a snapshot, and delete unused texts once they are a fifth of all. With `sound` None, trust no row."""
    former = {key for (key,) in connection.execute("SELECT value FROM snapshot, json_each(parts)")}
    count = connection.execute("SELECT total(texts) FROM snapshot").fetchone()[0]
    keys = [key for key, _ in parts]
    new = items.texts.keys() - (_stored(connection) if len(items.texts) > _FEW and sound is not None else ())
    rows = dict(parts)
    for key in former.intersection(sound or ()):
        rows.pop(key, None)
    rows |= {key: items.texts[key] for key in sorted(new)}
    unused, count = former.difference(keys), count + len(new)
    if count > len(items.table.ids) * 1.25 + _FEW:
        unused, count = _stored(connection).difference(keys, items.table.column(TEXT_HASH)), len(items.table.ids)
    connection.executemany("DELETE FROM texts WHERE hash = ?", zip(unused))
    connection.executemany("REPLACE INTO texts VALUES (?, ?)", rows.items())
    connection.execute("DELETE FROM snapshot")
    connection.execute("INSERT INTO snapshot VALUES (?, ?, ?)", (label, json.dumps(keys), count))


def _stored(connection: sqlite3.Connection) -> set[int]:
    return {key for (key,) in connection.execute("SELECT hash FROM texts")}


def _parts(label: str, snapshot: Snapshot) -> list[bytes]:
    """Some facts, the other keys, and the table in chunks. Ids decide where a chunk ends, so an edit changes one."""
    table, other_keys = snapshot.items.table, codec.OtherKeys.of(snapshot.other_keys).texts
    ends = (found.end() for found in re.finditer(b"\0", table.rows[8 * ID_HASH :: ROW.size]))
    parts = list(other_keys.values())
    for start, end in pairwise(sorted({0, *ends, len(table.ids)})):
        parts += table.rows[start * ROW.size : end * ROW.size], codec.dump(table.ids[start:end])[1:-1]
    facts = label, snapshot.version, snapshot.is_laid_out, table.is_sorted, table.facets, [*table.faults.items()]
    return [json.dumps([*facts, list(other_keys), len(parts)]).encode(), *parts]
