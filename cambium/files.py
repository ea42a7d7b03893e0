"""Durable writes and locks that hold across threads and processes."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cambium.errors import CambiumError

FileIdentity = tuple[int, int, int, int]


def identity(path: Path) -> FileIdentity | None:
    """What changes whenever the file does; None if it is absent."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def replace(path: Path, data: bytes) -> None:
    """Leave either the old file or the new one, flushed to disk. The caller keeps other writers out."""
    path = path.resolve()  # a symlinked file stays a symlink
    path.parent.mkdir(parents=True, exist_ok=True)
    # One fixed name, so that a killed writer's leftover is reused instead of piling up.
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        with temporary.open("wb") as file:
            if path.exists():
                shutil.copymode(path, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def locked(path: Path, timeout: float = 60) -> Iterator[None]:
    """Hold the lock file `path`. The system frees it if the process dies."""
    # Every recall takes one, and filelock's bookkeeping costs twenty times the system call.
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + timeout
    with path.open("ab", buffering=0) as file:  # opened for each use, so that threads exclude each other too
        while not _took(file.fileno()):
            if time.monotonic() >= deadline:
                raise CambiumError(f"Another write has held {path} for over {timeout:.0f} seconds. Try again.")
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
