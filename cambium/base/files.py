"""The shared lock and durable write, with a lock's time-out as an error for the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cambium.base.errors import CambiumError
from cambium_system import files
from cambium_system.files import LOCK_SECONDS, FileIdentity, LockBusy, identity, replace

__all__ = ["FileIdentity", "identity", "locked", "replace"]


@contextmanager
def locked(path: Path, timeout: float = LOCK_SECONDS) -> Iterator[None]:
    try:
        with files.locked(path, timeout):
            yield
    except LockBusy as busy:
        raise CambiumError(f"{busy.strerror}. Try again.") from None
