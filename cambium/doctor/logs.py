"""Checks the database of logs, salvages a damaged one, and erases from it what a purge took."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from typing import Any

from cambium.doctor.finding import Finding, broken, ok
from cambium.stores import logs
from cambium.stores.scopes import Scopes
from cambium.stores.usage import Entry

_CHECK = "logs"
_SHORT = 20  # characters
_TABLES = ("journal", "keyed", *logs.LOGS)


def check(space: Scopes) -> Iterator[Finding]:
    if damage := _damage(space):
        yield broken(_CHECK, damage, logs.REMEDY)
    else:
        yield ok(_CHECK, "Recall counts, feedback and gaps can be read.")


def salvage(space: Scopes) -> Iterator[Finding]:
    """Set a damaged database aside, and start a new one with the rows that can still be read."""
    if not _damage(space):
        return
    aside, kept = space.home.state / logs.SET_ASIDE, 0
    with closing(logs.database_at(space.home, logs.FILE_NAME)) as database:
        database.move_to(aside)
        with database.transaction() as connection, closing(sqlite3.connect(aside)) as damaged:
            damaged.text_factory = lambda text: text.decode(errors="replace")
            for table in _TABLES:
                for row in _readable_rows(damaged, table):
                    connection.execute(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(row))})", row)
                    kept += 1
    yield ok(_CHECK, f"Kept the {kept:,} entries that could be read. The damaged file is now {aside}.")


def erase(space: Scopes, texts: Collection[str]) -> None:
    """Delete the entries that hold any of the texts, and the journal's queries, down to the file's free pages."""
    with logs.opened(space.home) as database:
        if not database.path.exists():
            return
        space.journal.compact(lambda item_id: None, lambda: False, keep_queries=False)
        needles = [[_needle(text)] for text in texts]
        with database.transaction() as connection:
            for table in logs.LOGS:
                connection.executemany(f"DELETE FROM {table} WHERE instr(entry, ?)", needles)
            connection.executemany("DELETE FROM keyed WHERE instr(CAST(json_quote(key) || entry AS BLOB), ?)", needles)
        database.rows("VACUUM")
        if database.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise OSError(f"{database.path} is in use, so its write-ahead log may still hold erased text")
    logs.database_at(space.home, logs.SET_ASIDE).delete()


def _needle(text: str) -> bytes:
    """The text as JSON has it. A short one keeps its quotes, so that it matches only a whole value."""
    quoted = json.dumps(text, ensure_ascii=False).encode(errors="replace")
    return quoted if len(text) < _SHORT else quoted[1:-1]


def _damage(space: Scopes) -> str:
    try:
        with logs.opened(space.home) as database:
            if (verdict := database.rows("PRAGMA quick_check(1)")) not in ([], [("ok",)]):
                raise logs.DamagedLog(space.home, verdict[0][0].splitlines()[-1])
            for table in _TABLES:
                if not all(_is_readable(table, entry) for (entry,) in database.rows(f"SELECT entry FROM {table}")):
                    raise logs.DamagedLog(space.home, f"some entries of the table {table} cannot be read")
    except logs.DamagedLog as error:
        return error.finding
    return ""


def _is_readable(table: str, entry: Any) -> bool:
    with suppress(ValueError, TypeError, RecursionError):
        json.loads(entry)
        return table != "journal" or Entry.parse(entry) is not None
    return False


def _readable_rows(damaged: sqlite3.Connection, table: str) -> list[tuple[Any, ...]]:
    """The rows on either side of the damage. The journal's name is left out, since totals may have been lost."""
    rows = {}
    for order in ("ASC", "DESC"):
        with suppress(sqlite3.DatabaseError, UnicodeDecodeError):
            damaged.execute("PRAGMA writable_schema = ON")  # with this, SQLite reads a file that was cut short
            for position, entry, *row in damaged.execute(f"SELECT rowid, entry, * FROM {table} ORDER BY 1 {order}"):
                if _is_readable(table, entry) and not (table == "journal" and json.loads(entry).get("name")):
                    rows[position] = tuple(row) if table == "keyed" else (None, *row[1:])
    return [rows[position] for position in sorted(rows)]
