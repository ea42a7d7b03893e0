"""Keeps a source's latest snapshot in SQLite, so that no process parses the source again or holds its text.

Texts are rows under their hashes, so a snapshot that is a little out of date still finds its own. The source is the
only truth: whatever is missing here, or fails its hash, is read from there again.
"""

import json
import shutil
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import xxhash

from cambium.config.home import Home
from cambium.notes.entries import SIZE, TEXT_HASH, Facet, Items, Outdated, Parsed, Table, Texts, hash_of, value_of
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores import codec
from cambium_system.database import Database

Make = Callable[[Snapshot], Snapshot]  # reads the source, given an earlier snapshot to spare it work

FORMAT_VERSION = 1  # raise it when the same file gives another table; a golden test says when
WORTH_SAVING = 32 << 10  # bytes of entries; fewer are parsed as fast as a database is opened
_SCHEMA = """
    CREATE TABLE texts (hash INTEGER PRIMARY KEY, text BLOB);
    CREATE TABLE snapshot (place INTEGER PRIMARY KEY, part BLOB);
    CREATE TABLE state (label TEXT, checksum INTEGER, texts INTEGER)
"""
_FEW = 500


class ItemCache:
    def __init__(
        self,
        path: Path,
        name: str,
        make_folder: Callable[[], object],
        *,
        always: bool = False,
        by_version: bool = False,
    ) -> None:
        """`name` is the source's, for messages. With `always`, even a small snapshot is saved.

        With `by_version`, a snapshot's label is its version, as for a file that may be edited while it is read.
        """
        self._database = Database(path, _SCHEMA, FORMAT_VERSION, is_cache=True, before_creating=make_folder)
        self._name = name
        self._always = always
        self._by_version = by_version
        self._changing = threading.RLock()
        self._latest: tuple[str, Snapshot] | None = None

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
            snapshot.items.reread = lambda: self._reread(label, make)
            self._latest = self._label(label, snapshot), snapshot
            return snapshot

    def _label(self, asked: str, snapshot: Snapshot) -> str:
        return str(snapshot.version) if self._by_version else asked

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
            if not self._always and len(items) < _FEW and sum(items.table.column(SIZE)) < WORTH_SAVING:
                texts = dict(
                    zip(items.table.column(TEXT_HASH), items.texts_at(range(len(items.table.ids))), strict=True)
                )
                self._database.delete()
                return replace(snapshot, items=Items(items.table, texts, items.parsed))
            parts = _parts(label := self._label(label, snapshot), snapshot)
            with self._database.transaction() as connection:
                count = _insert_texts(connection, items, every_text)
                connection.executemany("INSERT OR REPLACE INTO snapshot VALUES (?, ?)", enumerate(parts))
                connection.execute("DELETE FROM snapshot WHERE place >= ?", [len(parts)])
                connection.execute(
                    "REPLACE INTO state (rowid, label, checksum, texts) VALUES (1, ?, ?, ?)",
                    (label, _checksum(parts), count),
                )
            return replace(snapshot, items=Items(items.table, {}, items.parsed, self._fetch))
        return snapshot

    def _load(self, wanted: str | None, parsed: Parsed) -> tuple[str, Snapshot] | None:
        """The saved snapshot with its label, if that is the `wanted` one or any will do."""
        query = "SELECT checksum, part FROM state, snapshot WHERE coalesce(?, label) = label ORDER BY place"
        try:
            found = self._database.rows(query, wanted)
        except OSError:
            return None
        parts = [part for _, part in found if isinstance(part, bytes)]
        if not parts or _checksum(parts) != found[0][0]:
            return None
        facts, rows, ids, *other_texts = parts
        label, version, is_laid_out, is_sorted, listed, faults, keys = json.loads(facts)
        facets = [Facet._make([*facet, tuple(fields)]) for *facet, fields in listed]
        items = Items(Table(rows, value_of(ids), facets, dict(faults), is_sorted), {}, parsed, self._fetch)
        other_keys = codec.OtherKeys(dict(zip(keys, other_texts, strict=True)))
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
        self._cache = ItemCache(path, name, home.create, always=True)

    def at(self, version: str, derive: Callable[[Draft], object]) -> Snapshot:
        """`derive` runs only for a new version. It edits a draft of an earlier one, or an empty draft, into this."""

        def make(earlier: Snapshot) -> Snapshot:
            derive(draft := Draft(earlier))
            snapshot = codec.applied(draft, self._name)[0]
            other_keys = codec.OtherKeys.of(snapshot.other_keys).texts
            content = [snapshot.items.table.column(TEXT_HASH).tobytes(), *other_keys.values()]
            return replace(snapshot, version=_checksum(content))

        return self._cache.at(version, make)


def _made(make: Make, earlier: Snapshot) -> Snapshot:
    """Where the earlier snapshot has lost its texts, it is quicker to do without it than to read it again."""
    try:
        return make(replace(earlier, items=replace(earlier.items, reread=None)))
    except Outdated:
        return make(Snapshot())


def _insert_texts(connection: sqlite3.Connection, items: Items, every_text: bool) -> int:
    """Add the texts that are in memory, and count the rows. Unused rows go once they are a fifth of all."""

    def stored() -> set[int]:
        return {key for (key,) in connection.execute("SELECT hash FROM texts")}

    new = items.texts.keys() - (stored() if len(items.texts) > _FEW and not every_text else ())
    connection.executemany("REPLACE INTO texts VALUES (?, ?)", ((key, items.texts[key]) for key in sorted(new)))
    count: int = len(new) + connection.execute("SELECT coalesce(max(texts + 0), 0) FROM state").fetchone()[0]
    if count <= len(items.table.ids) * 1.25 + _FEW:
        return count
    unused = stored().difference(items.table.column(TEXT_HASH))
    connection.executemany("DELETE FROM texts WHERE hash = ?", zip(unused))
    return len(items.table.ids)


def _parts(label: str, snapshot: Snapshot) -> list[bytes]:
    table, other_keys = snapshot.items.table, codec.OtherKeys.of(snapshot.other_keys).texts
    facts = label, snapshot.version, snapshot.is_laid_out, table.is_sorted, table.facets, [*table.faults.items()]
    ids = codec.dump(table.ids)
    return [json.dumps([*facts, list(other_keys)]).encode(), table.rows, ids, *other_keys.values()]


def _checksum(parts: list[bytes]) -> int:
    return hash_of(b"".join(map(xxhash.xxh3_64_digest, parts)))
