"""Finds the git clone around a folder, and names the folders that hold its own state."""

import copy
import json
import os
import re
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cambium.base import files
from cambium.base.git_command import OLDEST_GIT, Git, GitError, Outcome
from cambium.config.anchor import Anchor
from cambium.config.kept_file import RESTORED, Join, KeptFile

if TYPE_CHECKING:
    from cambium_system.database import Database

_RECORD = "project.json"


@dataclass(frozen=True)
class Clone:
    root: Path  # of the main worktree, which linked worktrees share
    git_dir: Path
    worktree: Path  # the one that was asked about


def find_clone(folder: Path, timeout: float, *, exact: bool = False) -> Clone | None:
    """The git clone around a folder, or None if there is none. If git refuses or fails, this raises.

    A submodule that does not use Cambium belongs to the project around it, unless `exact` is set.
    """
    if not os.path.isdir(folder):  # noqa: PTH112  (Path.is_dir raises for a name that is too long)
        return None
    git = Git(folder, timeout)
    clone = _ask_git(git)
    for nearer in (folder.resolve(), *folder.resolve().parents):
        if clone and nearer in (clone.worktree, clone.git_dir):
            break
        # Git walks past a repository that is too damaged to recognise, and on to the next one above it.
        if os.path.isdir(nearer / ".git" / "objects") and not _is_top(nearer, timeout):  # noqa: PTH112
            raise GitError(f"git cannot read the repository in {nearer}. Run `git status` there, and repair it.")
    if clone and not exact and (parent := _unused_submodules_parent(git, clone)):
        return find_clone(parent, timeout)
    return clone


def find_clone_at(path: Path, timeout: float) -> Clone | None:
    """The clone whose top folder is `path`, so that a mistyped path cannot name the repository around it."""
    clone = find_clone(path, timeout, exact=True)
    return clone if clone and path.resolve() in (clone.worktree, clone.git_dir) else None


def _ask_git(git: Git) -> Clone | None:
    arguments = "rev-parse", "--path-format=absolute", "--git-common-dir", "--show-toplevel"
    found = git.attempt(*arguments, env={"LC_ALL": "C"})  # its words tell "no repository" from a fault
    paths = [Path(line) for line in found.text.splitlines()]
    if not paths or not paths[0].is_dir():
        if "not a git repository (or any" in found.stderr:
            return None
        raise found.error(_refusal(git.folder, found))
    git_dir = paths[0]
    worktree = paths[1] if found.ok else git_dir  # a bare repository has no worktree
    if git_dir.name == ".git":
        return Clone(git_dir.parent, git_dir, worktree if found.ok else git_dir.parent)
    # A submodule or a separate git folder has a worktree of its own; the worktrees of a bare repository share none.
    linked = found.ok and Path(git("rev-parse", "--absolute-git-dir")) != git_dir
    return Clone(git_dir if linked else worktree, git_dir, worktree)


def _refusal(folder: Path, outcome: Outcome) -> str:
    if advice := re.search(r"git config --global --add safe\.directory .+", outcome.stderr):
        return f"git refuses the repository at {folder}, as another user owns it. If you trust it, run `{advice[0]}`."
    if outcome.ok:  # an old git echoes the option that it does not know
        return f"Cambium needs git {'.'.join(map(str, OLDEST_GIT))} or later. Put a newer git on PATH."
    return f"git could not open the repository at {folder}: {outcome.reason}"


def _is_top(folder: Path, timeout: float) -> bool:
    clone = _ask_git(Git(folder, timeout))
    return clone is not None and clone.worktree == folder


def _unused_submodules_parent(git: Git, clone: Clone) -> Path | None:
    if not any(os.path.isfile(above / ".gitmodules") for above in clone.worktree.parents):  # noqa: PTH113
        return None
    signs = clone.root / ".cambium", clone.worktree / "cambium.toml", clone.git_dir / "cambium" / "kept"
    if any(map(Path.exists, signs)) or git("for-each-ref", "--count=1", "refs/remotes/*/cambium"):
        return None
    parent = git("rev-parse", "--show-superproject-working-tree") if clone.worktree != clone.git_dir else ""
    return Path(parent) if parent else None


class Home:
    """The folders that hold a clone's own state. They are made at the first write, so that reading leaves no trace.

    `path` is `.cambium/` in the worktree. `state` is in git's common folder, which `git clean` leaves alone.
    """

    view = ""  # the name of the limited view whose logs these are
    read_only = False

    def __init__(self, path: Path, folder_name: str, clone: Clone | None = None) -> None:
        """Without a `clone`, everything is kept in `path`."""
        self.path = path
        self.folder_name = folder_name
        self.state = clone.git_dir / "cambium" if clone and not path.is_relative_to(clone.git_dir) else path
        self.copies = None if self.state == path else self.state / "kept"
        self.caches = self.state / "caches"
        self.anchor = Anchor(clone.root, clone.git_dir) if clone else Anchor()
        self.databases: dict[str, Database] = {}  # those that are open, by name
        self._warnings: dict[str, None] = {}
        self._ignore_file = path / ".gitignore"
        self._restored = os.fspath(path / RESTORED)
        self._record_file = KeptFile(path / _RECORD, self._copy_of(_RECORD), self._make_folder, _newer_record)

    @classmethod
    def of(cls, clone: Clone) -> "Home":
        return cls(clone.root / ".cambium", clone.root.name.removesuffix(".git"), clone)

    def for_view(self, name: str, *, writable: bool = True) -> "Home":
        """The home of a limited view. It reads back only what views of this name logged, as others may quote more."""
        home = copy.copy(self)
        home.view, home.read_only, home._warnings = name, not writable, {}
        return home

    @cached_property
    def calibrations(self) -> Path:
        """The folder of the calibrations that were fitted here. Those that earlier releases kept are moved into it."""
        folder, former = self.state / "calibrations", self.path / "calibrations"
        try:
            for path in former.glob("*.json") if former != folder else ():
                with suppress(FileNotFoundError):  # another process has moved it
                    if not (folder / path.name).exists():
                        files.replace(folder / path.name, path.read_bytes())
                    path.unlink()
        except OSError:  # git's folder is read-only
            return former
        return folder

    def kept(self, name: str, join: Join) -> KeptFile:
        """A file of `.cambium/` that survives `git clean -x`."""
        return KeptFile(self.path / name, self._copy_of(name), self.create, join)

    def close(self) -> None:
        for database in list(self.databases.values()):
            database.close()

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

    def warn(self, line: str) -> None:
        """Have the reply to the present call say something that stops no part of it."""
        self._warnings[line] = None

    def take_warnings(self) -> list[str]:
        """The warnings not yet given. That files were restored is said by whichever process answers a user first."""
        lines, self._warnings = list(self._warnings), {}
        if self.view or not os.path.isdir(self._restored):  # noqa: PTH112  (Path.is_dir raises without permission)
            return lines
        names = []
        with suppress(OSError):  # another process may be taking them, or adding one
            for path in sorted(Path(self._restored).iterdir()):
                names += [path.name] if path.name != _RECORD else []
                path.unlink()
            Path(self._restored).rmdir()
        restored = (
            f"{self.path} was deleted, as by `git clean -x`, so {', '.join(names)} had to be restored from "
            f"{self.copies}. To throw local knowledge away on purpose, run `cambium discard`."
        )
        return [*lines, restored] if names else lines

    def discard(self, file: KeptFile) -> None:
        """Delete the file with its copies, and all that may repeat its text."""
        with file.locked(settled=False):
            file.delete()
        shutil.rmtree(self._restored, ignore_errors=True)
        self.delete_caches()

    def delete_caches(self) -> None:
        """Delete all that is derived from items, since it may hold the words of those that are gone."""
        for folder in (self.path / "index", self.path / "hooks", self.caches):
            shutil.rmtree(folder, ignore_errors=True)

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
        self._record_file.replace(lambda: [json.dumps(record, indent=2).encode()])

    def _record(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._record_file.read() or b"{}"))
        except (OSError, ValueError, TypeError):
            return {}


def _newer_record(kept: bytes, present: bytes | None) -> bytes:
    return present or kept
