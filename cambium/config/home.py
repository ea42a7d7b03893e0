"""The folder that holds a clone's own state, and the clone that it belongs to."""

import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cambium.base import files
from cambium.base.git_command import Git


@dataclass(frozen=True)
class Clone:
    root: Path  # of the main worktree, which linked worktrees share
    git_dir: Path
    worktree: Path  # the one that was asked about


def find_clone(folder: Path, timeout: float) -> Clone | None:
    """The git clone around a folder, or None."""
    if not os.path.isdir(folder):  # noqa: PTH112  (Path.is_dir raises for a name that is too long)
        return None
    git = Git(folder, timeout)
    found = git.attempt("rev-parse", "--path-format=absolute", "--git-common-dir", "--show-toplevel")
    paths = [Path(line) for line in found.text.splitlines()]
    if not paths or not paths[0].is_dir():
        return None
    git_dir = paths[0]
    worktree = paths[1] if found.ok else git_dir  # a bare repository has no worktree
    if git_dir.name == ".git":
        return Clone(git_dir.parent, git_dir, worktree if found.ok else git_dir.parent)
    # A submodule or a separate git folder has a worktree of its own; the worktrees of a bare repository share none.
    linked = found.ok and Path(git("rev-parse", "--absolute-git-dir")) != git_dir
    return Clone(git_dir if linked else worktree, git_dir, worktree)


def find_clone_at(path: Path, timeout: float) -> Clone | None:
    """The clone whose top folder is `path`, so that a mistyped path cannot name the repository around it."""
    clone = find_clone(path, timeout)
    return clone if clone and path.resolve() in (clone.worktree, clone.git_dir) else None


@dataclass(frozen=True)
class Home:
    """`.cambium/` in the project clone. It is made at the first write, so that reading leaves no trace."""

    path: Path
    folder_name: str

    @classmethod
    def of(cls, clone: Clone) -> "Home":
        return cls(clone.root / ".cambium", clone.root.name.removesuffix(".git"))

    def create(self) -> None:
        ignore_file = self.path / ".gitignore"
        if self.clone_id and ignore_file.exists():
            return
        with files.locked(self.path / "project.lock"):
            if not ignore_file.exists():  # the folder ignores itself, which leaves the project's own .gitignore alone
                files.replace(ignore_file, b"*\n")
            if not self.clone_id:
                self.take_new_id()

    def take_new_id(self) -> None:
        record = self._record() | {"name": self.project, "clone": secrets.token_hex(6)}
        files.replace(self._record_file, json.dumps(record, indent=2).encode())

    @property
    def project(self) -> str:
        """The folder's name when it was first written to, so that renaming the folder changes nothing."""
        return str(self._record().get("name") or self.folder_name)

    @property
    def clone_id(self) -> str:
        """The key of this clone's section in the config file."""
        return str(self._record().get("clone", ""))

    @property
    def _record_file(self) -> Path:
        return self.path / "project.json"

    def _record(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._record_file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}
