"""The folder that holds a clone's own state, and the clone that it belongs to."""

import json
import os
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cambium.base import files
from cambium.base.git_command import Git
from cambium.config.anchor import Anchor
from cambium.config.kept_file import RESTORED, Join, KeptFile, joined_lines

_RECORD = "project.json"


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


class Home:
    """`.cambium/` in the project clone. It is made at the first write, so that reading leaves no trace."""

    wider: "Home | None" = None  # if set, it too gets each line that is logged here

    def __init__(self, path: Path, folder_name: str, clone: Clone | None = None) -> None:
        """Without its `clone`, it keeps no copies."""
        self.path = path
        self.folder_name = folder_name
        can_be_swept = clone is not None and not path.is_relative_to(clone.git_dir)
        self.copies = clone.git_dir / "cambium" / "kept" if clone and can_be_swept else None
        self.anchor = Anchor(clone.root, clone.git_dir) if clone else Anchor()
        self._ignore_file = path / ".gitignore"
        self._restored = path / RESTORED
        self._record_file = KeptFile(path / _RECORD, self._copy_of(_RECORD), self._make_folder, _newer_record)

    @classmethod
    def of(cls, clone: Clone) -> "Home":
        return cls(clone.root / ".cambium", clone.root.name.removesuffix(".git"), clone)

    def kept(self, name: str, join: Join = joined_lines) -> KeptFile:
        """A file of this folder that survives `git clean -x`."""
        return KeptFile(self.path / name, self._copy_of(name), self.create, join)

    def create(self) -> None:
        self.anchor.check()
        if self._ignore_file.exists() and self._record_file.is_settled and self.clone_id:
            return
        with self._record_file.locked():
            if not self.clone_id:
                self._write_new_id()

    def take_new_id(self) -> None:
        with self._record_file.locked():
            self._write_new_id()

    def logs(self) -> list[KeptFile]:
        """The journal, the labels and the like, including any that only has its copy left."""
        paths = (path for folder in (self.path, self.copies) if folder for path in folder.glob("[!.]*.jsonl*"))
        return [self.kept(name) for name in sorted({path.name.partition(".jsonl")[0] + ".jsonl" for path in paths})]

    def take_warnings(self) -> list[str]:
        """That files were restored, said once, by whichever process answers a user first."""
        if not os.path.isdir(self._restored):  # noqa: PTH112  (Path.is_dir raises without permission)
            return []
        for log in self.logs():
            log.recover()
        names = []
        with suppress(OSError):  # another process may be taking them, or adding one
            for path in sorted(self._restored.iterdir()):
                names += [path.name] if path.name != _RECORD else []
                path.unlink()
            self._restored.rmdir()
        restored = (
            f"{self.path} was deleted, as by `git clean -x`, so {', '.join(names)} had to be restored from "
            f"{self.copies}. To throw local knowledge away on purpose, run `cambium discard`."
        )
        return [restored] if names else []

    def discard(self, *kept: KeptFile) -> None:
        for file in kept:
            with file.locked(settled=False):
                file.delete()
        shutil.rmtree(self._restored, ignore_errors=True)
        self.delete_index()

    def delete_index(self) -> None:
        """It may still hold the words of items that are gone."""
        shutil.rmtree(self.path / "index", ignore_errors=True)

    @property
    def project(self) -> str:
        """The folder's name when it was first written to, so that renaming the folder changes nothing."""
        return str(self._record().get("name") or self.folder_name)

    @property
    def clone_id(self) -> str:
        """The key of this clone's section in the config file."""
        return str(self._record().get("clone", ""))

    def _copy_of(self, name: str) -> Path | None:
        return self.copies / name if self.copies else None

    def _make_folder(self) -> None:
        self.anchor.check()
        if not self._ignore_file.exists():  # the folder ignores itself, which leaves the project's .gitignore alone
            files.replace(self._ignore_file, b"*\n")

    def _write_new_id(self) -> None:
        record = self._record() | {"name": self.project, "clone": secrets.token_hex(6)}
        self._record_file.replace(json.dumps(record, indent=2).encode())

    def _record(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._record_file.read() or b"{}"))
        except (OSError, ValueError, TypeError):
            return {}


def _newer_record(kept: bytes, present: bytes | None) -> bytes:
    return present or kept
