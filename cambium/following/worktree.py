"""This tells whether the worktree's copy of a cited file is still the one that was committed."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cambium.base import files
from cambium.following.checkout import Checkout


def why_different(checkout: Checkout, path: str, blob: str) -> str:
    """Return a sentence if the file was edited or deleted since. A file that was seen before costs one stat."""
    if checkout.worktree is None:
        return ""
    file = _file(checkout.worktree, path)
    try:
        identity = files.identity(file)
    except OSError:  # a folder above it has become a file, or cannot be read
        identity = None
    if not _differs(checkout, path, file, blob, identity):
        return ""
    if identity is None:
        return f"{path} is deleted in the worktree; this is the committed text."
    return f"{path} has uncommitted changes; this is the committed text."


@lru_cache(maxsize=4_096)  # joining paths costs more than the stat
def _file(worktree: Path, path: str) -> Path:
    return worktree / path


@lru_cache(maxsize=4_096)
def _differs(checkout: Checkout, path: str, file: Path, blob: str, identity: files.FileIdentity | None) -> bool:
    with suppress(OSError):
        if file.is_file():
            data = file.read_bytes()
            if (
                hashlib.new("sha1" if len(blob) == 40 else "sha256", b"blob %d\0%b" % (len(data), data)).hexdigest()
                == blob
            ):
                return False
    # Only git knows of converted line endings, filters and sparse checkouts.
    return checkout.repository().has_uncommitted(path)
