"""A SQLite file that threads and processes share, and that may be deleted or replaced while it is open."""

import errno
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from cambium_system import files

_BUSY_SECONDS = 10.0
_FOLDER_LOCK = ".databases.lock"
_SIGNS_OF_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_IOERR_SHORT_READ")


class Damaged(OSError):
    """The file does not hold what was written to it."""


class Database:
    """Every failure is an OSError. The file is made by the first write, and until then every query finds nothing.

    A cache that is damaged, or of another format version, is deleted. Any other file raises `Damaged` and stays.
    """

    def __init__(
        self,
        path: Path,
        schema: str,
        format_version: int,
        *,
        is_cache: bool = False,
        before_creating: Callable[[], object] = lambda: None,
    ) -> None:
        self.path = path
        self.lock = threading.RLock()
        self.generation = 0  # rises with each new connection, which may be to another file
        self._name = os.fspath(path)
        self._schema = schema
        self._format_version = format_version
        self._is_cache = is_cache
        self._before_creating = before_creating
        self._connection: sqlite3.Connection | None = None
        self._disconnect: Callable[[], object] = lambda: None
        self._inode: int | None = None

    def rows(self, query: str, *parameters: object) -> list[Any]:
        with self.lock:
            try:
                connection = self._connected()
                return connection.execute(query, parameters).fetchall() if connection else []
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                failure = self._failure(error)
                if self._is_cache and isinstance(failure, Damaged):
                    return []
                raise failure from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the only write lock. Within it, `rows` reads from the same connection."""
        with self.lock:
            try:
                connection = self._connected() or self._created()
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                raise self._failure(error) from error

    def close(self) -> None:
        """Close the connection. A later use opens the file again."""
        with self.lock:
            self._disconnect()
            self._connection = self._inode = None

    def delete(self) -> None:
        with self.lock:
            self.close()
            for suffix in ("", "-wal", "-shm", "-journal"):
                Path(self._name + suffix).unlink(missing_ok=True)

    def move_to(self, path: Path) -> None:
        with self.lock, files.locked(self.path.with_name(_FOLDER_LOCK)):
            self.close()
            Database(path, "", 0).delete()
            for suffix in ("", "-wal"):
                with suppress(FileNotFoundError):
                    Path(self._name + suffix).replace(f"{path}{suffix}")

    def _connected(self) -> sqlite3.Connection | None:
        if self._connection and self._connection.in_transaction:
            return self._connection
        try:
            status = os.stat(self._name)  # noqa: PTH116  (this is on every recall's path)
        except (FileNotFoundError, NotADirectoryError):
            self.close()
            return None
        if status.st_ino != self._inode:
            self.close()
            try:
                self._connect(status)
            except sqlite3.DatabaseError as error:
                failure = self._failure(error)
                if not (self._is_cache and isinstance(failure, Damaged)):
                    raise failure from error
        return self._connection

    def _connect(self, status: os.stat_result) -> None:
        if not status.st_size:  # SQLite would take it for a new database, and delete its write-ahead log
            raise sqlite3.DatabaseError("the file is empty")
        # A reader of a write-ahead log has to make files beside it, unless it promises that nothing changes.
        is_frozen = not (self._is_cache or os.access(self.path.parent, os.W_OK) or Path(f"{self._name}-wal").exists())
        address = f"{self.path.absolute().as_uri()}?{'immutable=1' if is_frozen else 'mode=rw'}"
        connection = sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        self._disconnect = closer = weakref.finalize(self, connection.close)
        closer.atexit = False  # a daemon thread may still be using it then
        if (found := connection.execute("PRAGMA user_version").fetchone()[0]) != self._format_version:
            raise sqlite3.DatabaseError(f"its format is {found}, and this release reads {self._format_version}")
        # With a write-ahead log, NORMAL flushes only at checkpoints. A power cut then costs the last rows at most.
        connection.execute(f"PRAGMA synchronous = {'OFF' if self._is_cache else 'NORMAL'}")
        connection.execute("PRAGMA cache_size = -256")  # the system's page cache is shared, and this one is not
        self._connection, self._inode = connection, None if is_frozen else status.st_ino
        self.generation += 1

    def _created(self) -> sqlite3.Connection:
        """Make the file. It appears with its tables, so one that lacks them is known to be damaged."""
        self._before_creating()
        with files.locked(self.path.with_name(_FOLDER_LOCK)):
            if not self.path.exists():
                self.delete()  # what an earlier file left beside it
                draft = self.path.with_name(f".{self.path.name}.tmp")
                draft.unlink(missing_ok=True)
                with closing(sqlite3.connect(draft)) as connection:
                    connection.executescript(
                        f"PRAGMA journal_mode = OFF; PRAGMA synchronous = {'OFF' if self._is_cache else 'FULL'};"
                        f"BEGIN; {self._schema}; PRAGMA user_version = {self._format_version}; COMMIT;"
                        # A cache stays one file, which can be read from a read-only disk and deleted by anyone.
                        f"PRAGMA journal_mode = {'DELETE' if self._is_cache else 'WAL'};"
                    )
                draft.replace(self.path)
        if (opened := self._connected()) is None:
            raise FileNotFoundError(errno.ENOENT, "It was deleted as soon as it was made", self._name)
        return opened

    def _failure(self, error: Exception) -> OSError:
        self.close()
        if not getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(_SIGNS_OF_DAMAGE):
            return OSError(errno.EIO, str(error), self._name)
        if self._is_cache:
            self.delete()
        return Damaged(errno.EIO, str(error), self._name)
