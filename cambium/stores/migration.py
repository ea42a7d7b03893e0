"""Reads the log files that earlier releases kept in `.cambium/` into the database, once, and then deletes them."""

import hashlib
import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cambium.config.home import Home
from cambium_system.database import Database

_LOG_FILE = re.compile(r"(?:(?P<view>[a-z+]+)\.)??(?P<log>usage|labels|gaps|dismissed)(?:\.old)?\.jsonl")
_WORK_LOG = "index/enrich.json"


def read_in(home: Home, database: Database) -> None:
    if not any(old_files(home)):
        return
    with database.transaction() as connection:
        found = list(old_files(home))  # again, since another process may have read them while we waited
        unread = {
            name: b"\n".join(text for text in _texts(home, name) if text and _is_new(connection, name, text))
            for name in sorted({name for name, _ in found})
        }
        _insert_work_log(connection, unread.pop(_WORK_LOG, b""))
        _insert_logs(connection, unread)
    database.rows("PRAGMA wal_checkpoint(FULL)")  # the rows must be on disk before the files go
    for _, path in found:
        with suppress(OSError):  # its checksum keeps it from being read again
            path.unlink()


def old_files(home: Home) -> Iterator[tuple[str, Path]]:
    """Each log's name with each of its files: the log, its kept copy, its mark and its lock.

    Copies come first, and so are deleted first: one that outlived its mark would look like the rescue of a swept log.
    """
    for folder in filter(None, (home.copies, home.path)):
        for path in folder.glob("*.jsonl*"):
            name = path.name.removeprefix(".").partition(".jsonl")[0] + ".jsonl"
            if _LOG_FILE.fullmatch(name):
                yield from ((name, file) for file in (path, (folder / name).with_suffix(".lock")))
    if (home.path / _WORK_LOG).is_file():
        yield _WORK_LOG, home.path / _WORK_LOG


def _texts(home: Home, name: str) -> list[bytes]:
    """The file's text, after that of its kept copy if `git clean` has taken the original since."""
    present = _read(home.path / name)
    if home.copies is None or (home.path / f".{name}.kept").exists():
        return [present]
    kept = _read(home.copies / name)
    return [present] if kept in present else [kept, present]


def _read(path: Path) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.read_bytes().strip()
    return b""


def _is_new(connection: sqlite3.Connection, name: str, text: bytes) -> bool:
    checksum = hashlib.sha256(name.encode() + text).hexdigest()
    return connection.execute("INSERT OR IGNORE INTO migrated VALUES (?)", [checksum]).rowcount == 1


def _insert_work_log(connection: sqlite3.Connection, text: bytes) -> None:
    with suppress(ValueError, AttributeError):  # it lay among the caches, and a damaged one was never kept
        rows = [(key, json.dumps(entry).encode()) for key, entry in json.loads(text).items()]
        connection.executemany("INSERT OR IGNORE INTO keyed VALUES ('enrich', ?, ?)", rows)


def _insert_logs(connection: sqlite3.Connection, texts: dict[str, bytes]) -> None:
    lines: dict[str, dict[str, list[bytes]]] = defaultdict(lambda: defaultdict(list))  # by log, then by view
    for name in sorted(texts, key=lambda name: ".old." not in name):
        if parts := _LOG_FILE.fullmatch(name):
            text = texts[name].decode("utf-8-sig", errors="replace").encode()
            lines[parts["log"]][parts["view"] or ""] += filter(None, map(bytes.strip, text.splitlines()))
    recalls = [[line] for line in lines.pop("usage", {}).get("", ()) if _is_journal_entry(line)]
    connection.executemany("INSERT INTO journal VALUES (NULL, ?)", recalls)
    for log, by_view in lines.items():
        connection.executemany(f"INSERT INTO {log} VALUES (NULL, ?, ?, 0)", _with_views(by_view))


def _is_journal_entry(line: bytes) -> bool:
    """The header is none, nor is a line that a crash cut short, which was never acknowledged."""
    try:
        return "ids" in json.loads(line)
    except (ValueError, TypeError, RecursionError):
        return False


def _with_views(by_view: dict[str, list[bytes]]) -> list[tuple[bytes, str]]:
    """A view's lines were written to the clone's own log too, and each becomes one row."""
    whole, views = by_view.pop("", []), defaultdict[bytes, list[str]](list)
    for view, lines in by_view.items():
        for line in lines:
            views[line].append(view)
    rows = [(line, views[line].pop() if views.get(line) else "") for line in whole]
    return [(line, view) for line, unmatched in views.items() for view in unmatched] + rows
