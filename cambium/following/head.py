"""This finds the commit that a worktree has checked out. Every recall asks, so it reads git's files directly."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from cambium.base import files
from cambium.base.git_command import Git
from cambium.config.home import Clone

_COMMIT = re.compile(rb"[0-9a-f]{40,64}")


class Head:
    def __init__(self, clone: Clone, git: Git) -> None:
        self._clone = clone
        self._git = git
        self._indirect: tuple[object, str] = None, ""

    def commit(self) -> str:
        """Return the commit, or an empty string on a branch that has none yet."""
        head = contents(f"{self._own_folder}/HEAD").strip()
        ref = head.removeprefix(b"ref: ")
        target = head if ref == head else contents(f"{self._clone.git_dir}/{os.fsdecode(ref)}").strip()
        if _COMMIT.fullmatch(target):
            return target.decode()
        if target:  # a branch that points to another, which may move with no sign in these files
            return self._git.resolve("HEAD")
        packed = self._clone.git_dir / "packed-refs"
        tables = [contents(f"{folder}/reftable/tables.list") for folder in (self._clone.git_dir, self._own_folder)]
        state, known = (ref, files.identity(packed), tables), self._indirect
        if state != known[0]:
            known = self._indirect = state, self._git.resolve("HEAD") if any(tables) else _packed(packed, ref)
        return known[1]

    @cached_property
    def _own_folder(self) -> Path:
        """A linked worktree or a submodule has a file that names its folder."""
        pointer = contents(f"{self._clone.worktree}/.git").rstrip(b"\r\n")
        if pointer.startswith(b"gitdir: "):
            return self._clone.worktree / os.fsdecode(pointer.removeprefix(b"gitdir: "))
        return self._clone.git_dir


def contents(path: str) -> bytes:
    """Return a file's bytes, which are empty if there is no such file."""
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.readall()
    return b""


def _packed(path: Path, ref: bytes) -> str:
    before, found, _ = contents(str(path)).partition(b" " + ref + b"\n")
    return before.rpartition(b"\n")[2].decode() if found else ""
