"""Durable writes and locks that hold across threads and processes."""

import errno
import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cambium_system.background import checkpoint

FileIdentity = tuple[int, int, int, int]
LOCK_SECONDS = 60.0


class LockBusy(TimeoutError):
    """Another thread or process held the lock for longer than the caller would wait."""


def identity(path: Path) -> FileIdentity | None:
    """What changes whenever the file does; None if it is absent."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def replace(
    path: Path, data: bytes | Iterable[bytes], last_check: Callable[[], None] = lambda: None, modified_ns: int = 0
) -> None:
    """Leave either the old file or the new one, flushed to disk. `last_check` may raise, to keep the old one.

    Of two writers the later one wins, so a caller that builds on the old content holds a lock of its own.
    """
    path = path.resolve()  # a symlinked file stays a symlink
    path.parent.mkdir(parents=True, exist_ok=True)
    # One fixed name, so that a killed writer's leftover is reused instead of piling up.
    temporary = path.with_name(f".{path.name}.tmp")
    with _sole_writer(temporary) as file:
        try:
            file.truncate(0)
            if path.exists():
                shutil.copymode(path, temporary)
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            if modified_ns:
                os.utime(file.fileno(), ns=(modified_ns, modified_ns))
            os.fsync(file.fileno())
            last_check()
            temporary.replace(path)
        except BaseException:
            if _is_at(file, temporary):
                temporary.unlink()
            raise
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def _sole_writer(temporary: Path) -> Iterator[BinaryIO]:
    while True:
        with temporary.open("ab") as file, _holding(file, temporary, LOCK_SECONDS):
            if _is_at(file, temporary):  # otherwise the writer that we waited for has renamed it into place
                yield file
                return


def _is_at(file: BinaryIO, path: Path) -> bool:
    found = identity(path)
    return found is not None and found[0] == os.fstat(file.fileno()).st_ino


@contextmanager
def locked(path: Path, timeout: float = LOCK_SECONDS) -> Iterator[None]:
    """Hold the lock file `path`. The system frees it if the process dies."""
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    # Opened for each use, so that threads exclude each other too.
    with _lock_file(path) as file, _holding(file, path, timeout):
        yield


def _lock_file(path: Path) -> BinaryIO:
    try:
        return path.open("ab", buffering=0)
    except OSError as error:  # a sandbox may make its folder read-only
        with suppress(OSError):
            return path.open("rb", buffering=0)
        raise error


@contextmanager
def _holding(file: BinaryIO, path: Path, timeout: float) -> Iterator[None]:
    deadline = time.monotonic() + timeout
    while not _took(file.fileno()):
        if time.monotonic() >= deadline:
            raise LockBusy(errno.ETIMEDOUT, f"Another write has held {path} for over {timeout:.0f} seconds")
        checkpoint()
        time.sleep(0.005)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough while a child that is starting has a copy


def _took(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
