"""The clone's logs and small tables, kept in SQLite under git's common folder, which `git clean` leaves alone."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from cambium.base.errors import CambiumError
from cambium.config.home import Home
from cambium.stores import migration
from cambium_system.database import Damaged, Database

Value = TypeVar("Value")

FILE_NAME = "logs.sqlite"
SET_ASIDE = "logs.damaged.sqlite"
REMEDY = "Run `cambium doctor --restore` to keep what can still be read."
LOGS = ("labels", "gaps", "dismissed")
FORMAT_VERSION = 1
# An entry is JSON. `view` names the limited view that wrote it, and is empty for the clone's own user.
SCHEMA = """
    CREATE TABLE journal (position INTEGER PRIMARY KEY, entry BLOB);
    CREATE TABLE keyed (name TEXT, key TEXT, entry BLOB, UNIQUE (name, key));
    CREATE TABLE migrated (checksum TEXT PRIMARY KEY);
""" + ";".join(
    f"CREATE TABLE {name} (position INTEGER PRIMARY KEY, entry BLOB, view TEXT, read_only INTEGER)" for name in LOGS
)
_CACHE_SCHEMA = "CREATE TABLE keyed (name TEXT, key TEXT, entry BLOB, UNIQUE (name, key))"
_PRUNE_EVERY = 512  # rows


class DamagedLog(CambiumError):
    def __init__(self, home: Home, cause: str) -> None:
        self.finding = f"{home.state / FILE_NAME}, which holds recall counts, feedback and gaps, is damaged ({cause})."
        super().__init__(f"{self.finding} {REMEDY}")


@contextmanager
def opened(home: Home) -> Iterator[Database]:
    """The database of the logs, into which any log files of earlier releases have been read."""
    try:
        if (database := home.databases.get(FILE_NAME)) is None:
            database = database_at(home, FILE_NAME)
            migration.read_in(home, database)
            database = home.databases.setdefault(FILE_NAME, database)
        yield database
    except Damaged as error:
        raise DamagedLog(home, str(error.strerror)) from error


def database_at(home: Home, name: str) -> Database:
    return Database(home.state / name, SCHEMA, FORMAT_VERSION, before_creating=home.anchor.check)


def delete(home: Home) -> None:
    """Delete every log, even a damaged one. Processes that have the file open notice at their next use of it."""
    for _, path in list(migration.old_files(home)):
        path.unlink(missing_ok=True)
    for name in (FILE_NAME, SET_ASIDE):
        database_at(home, name).delete()


class Log(Generic[Value]):
    """A log that drops its oldest entries past a size. A limited view reads back only what views like it wrote."""

    def __init__(self, name: str, entry: type[Value], size: int, *, changes_answers: bool = True) -> None:
        """`size` is in bytes, for each view. If the log `changes_answers`, a read-only view's entries are its alone."""
        self.name = name
        self._entries = TypeAdapter(entry)
        self._size = size
        self._visible = (
            "(view = ?1 AND read_only <= ?2 OR ?1 = '' AND NOT read_only)" if changes_answers else "?1 IN ('', view)"
        )

    def append(self, home: Home, entry: Value) -> None:
        row = self._entries.dump_json(entry, exclude_defaults=True), home.view, home.read_only
        with opened(home) as database, database.transaction() as connection:
            added = connection.execute(f"INSERT INTO {self.name} VALUES (NULL, ?, ?, ?)", row)
            if (added.lastrowid or 0) % _PRUNE_EVERY == 0:
                self._prune(connection)

    def read(self, home: Home, containing: bytes = b"") -> list[Value]:
        """The entries `containing` these bytes, oldest first. Any that cannot be read cause a warning."""
        wanted = "(?3 = x'' OR instr(entry, ?3) OR json_valid(CAST(entry AS TEXT)) IS NOT 1)"
        query = f"SELECT CAST(entry AS BLOB) FROM {self.name} WHERE {self._visible} AND {wanted} ORDER BY position"
        with opened(home) as database:
            rows = database.rows(query, home.view, home.read_only, containing)
        entries, unreadable = [], 0
        for (text,) in rows:
            try:
                entries.append(self._entries.validate_json(text or b""))
            except ValidationError:
                unreadable += 1
        if unreadable:
            home.warn(str(DamagedLog(home, f"{unreadable:,} of the {self.name} entries cannot be read")))
        return entries

    def version(self, home: Home) -> tuple[object, ...]:
        """A value that changes whenever the log does."""
        with opened(home) as database:
            return *database.rows(f"SELECT max(position) FROM {self.name}"), database.generation

    def _prune(self, connection: sqlite3.Connection) -> None:
        newer = "sum(length(entry)) OVER (PARTITION BY view, read_only ORDER BY position DESC)"
        sized = f"SELECT position, {newer} AS size FROM {self.name}"
        old = f"SELECT position FROM ({sized}) WHERE size > ?"
        connection.execute(f"DELETE FROM {self.name} WHERE position IN ({old})", [self._size])


class Table(Generic[Value]):
    """Values by key, kept with the logs. Damage raises `DamagedLog`."""

    def __init__(self, name: str, value: type[Value]) -> None:
        self._name = name
        self._values = TypeAdapter(value)

    def read(self, home: Home) -> dict[str, Value]:
        with opened(home) as database:
            rows = database.rows("SELECT key, entry FROM keyed WHERE name = ?", self._name)
        try:
            return {key: self._values.validate_json(text) for key, text in rows}
        except ValidationError as error:
            raise DamagedLog(home, f"an entry of {self._name} cannot be read") from error

    def put(self, home: Home, values: Mapping[str, Value]) -> None:
        with opened(home) as database, database.transaction() as connection:
            _put(connection, self._name, {key: self._values.dump_json(value) for key, value in values.items()})

    def delete(self, home: Home, keys: Iterable[str]) -> None:
        if rows := [(self._name, key) for key in keys]:
            with opened(home) as database, database.transaction() as connection:
                connection.executemany("DELETE FROM keyed WHERE name = ? AND key = ?", rows)


class Cache(Generic[Value]):
    """The newest values by key, in a file of their own. It never raises: what cannot be read or kept is a miss."""

    def __init__(self, name: str, value: type[Value], rows: int) -> None:
        self._name = name
        self._values = TypeAdapter(value)
        self._rows = rows

    def get(self, home: Home, key: str) -> Value | None:
        with suppress(OSError, ValidationError):
            for (text,) in self._of(home).rows("SELECT entry FROM keyed WHERE name = ? AND key = ?", self._name, key):
                return self._values.validate_json(text)
        return None

    def put(self, home: Home, values: Mapping[str, Value]) -> None:
        with suppress(OSError), self._of(home).transaction() as connection:
            _put(connection, self._name, {key: self._values.dump_json(value) for key, value in values.items()})
            connection.execute("DELETE FROM keyed WHERE rowid <= (SELECT max(rowid) FROM keyed) - ?", [self._rows])

    def _of(self, home: Home) -> Database:
        path = home.caches / f"{self._name}.sqlite"
        database = Database(path, _CACHE_SCHEMA, FORMAT_VERSION, is_cache=True, before_creating=home.anchor.check)
        return home.databases.setdefault(f"caches/{self._name}", database)


def _put(connection: sqlite3.Connection, name: str, texts: Mapping[str, bytes]) -> None:
    connection.executemany("INSERT OR REPLACE INTO keyed VALUES (?, ?, ?)", [(name, *pair) for pair in texts.items()])
