"""Durable writes and locks that hold across threads and processes."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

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
    lock = FileLock(path)  # a new object for each use, so that threads exclude each other too
    try:
        lock.acquire(timeout=timeout, poll_interval=0.005)
    except Timeout:
        raise CambiumError(f"Another write has held {path} for over {timeout:.0f} seconds. Try again.") from None
    try:
        yield
    finally:
        lock.release()
