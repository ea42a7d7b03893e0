"""What this clone last saw of one remote branch, shared by all of its processes."""

import hashlib
import threading
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from cambium import files
from cambium.errors import CambiumError
from cambium.stores import git_plumbing
from cambium.stores.git_command import Git


class Sighting(BaseModel):
    model_config = ConfigDict(frozen=True)

    branch: str
    tip: str = ""
    unpublished: bool = False  # the tip has commits that were made while there was no remote
    has_remote: bool = True
    synced_at: float | None = None
    tried_at: float = 0
    error: str = ""


class TrackedBranch:
    """The sighting is kept in a small file, so that a read checks it with one stat and starts no git process.

    Private refs under refs/cambium/ keep its commits from garbage collection, and rebuild the file if it is lost.
    """

    def __init__(self, git: Git, git_dir: Path, remote: str, branch: str | None) -> None:
        """With no branch, it follows the remote's default branch."""
        self.git = git
        self.remote = remote
        self._git_dir = git_dir
        self._branch = branch
        key = hashlib.sha256(f"{remote}\0{branch or ''}".encode(errors="replace")).hexdigest()[:12]
        self.seen_ref = f"refs/cambium/{key}/seen"
        self._unpublished_ref = f"refs/cambium/{key}/unpublished"
        self.folder = git_dir / "cambium" / key
        self._file = self.folder / "sighting.json"
        self._cached: tuple[files.FileIdentity | None, Sighting] | None = None
        self._reading = threading.Lock()

    def sighting(self) -> Sighting:
        with self._reading:
            identity = files.identity(self._file)
            if self._cached is None or self._cached[0] != identity:
                try:
                    self._cached = identity, Sighting.model_validate_json(self._file.read_bytes())
                except (OSError, ValidationError):
                    self._cached = identity, self._from_refs()
            return self._cached[1]

    def refresh(self) -> Sighting:
        """Ask the remote. The answer is returned whether or not it replaces the shared sighting."""
        before = self.sighting()
        started = time.time()
        try:
            if not git_plumbing.has_remote(self.git, self.remote):
                return self._record(self._from_refs().model_copy(update={"tried_at": started}), started)
            have = "" if before.unpublished or not self.git.resolve(f"{before.tip}^{{commit}}") else before.tip
            found = git_plumbing.fetch_branch(self.git, self.remote, self._branch, have)
        except CambiumError as error:
            self.record_failure(str(error))
            raise
        seen = Sighting(branch=found.name, tip=found.tip, synced_at=started, tried_at=started)
        # Unpublished commits are served until they are on the remote.
        return seen if self.unpublished_tip() else self._record(seen, started)

    def record_push(self, branch: str, commit: str) -> None:
        pushed = time.time()
        self._record(Sighting(branch=branch, tip=commit, synced_at=pushed, tried_at=pushed), pushed)

    def record_failure(self, reason: str) -> None:
        with suppress(OSError), files.locked(self.folder / "sighting.lock"):
            self._save(
                self.sighting().model_copy(update={"error": reason, "tried_at": time.time(), "has_remote": True})
            )

    def unpublished_tip(self) -> str:
        return self.git.resolve(self._unpublished_ref)

    def keep_unpublished(self, commit: str) -> None:
        """Make a commit durable in the clone itself. The caller holds the store's write lock."""
        self._update_ref(self._unpublished_ref, commit)
        self._record(self._from_refs(), time.time())

    def forget_unpublished(self) -> None:
        self._update_ref(self._unpublished_ref, "")

    def _record(self, seen: Sighting, started: float) -> Sighting:
        # This is a cache: on a full disk the process goes on with what it holds in memory.
        try:
            with files.locked(self.folder / "sighting.lock"):
                current = self.sighting()
                if started < (current.synced_at or 0) <= time.time():
                    return seen  # a slow fetch must not undo what a later push or fetch saw
                if not seen.has_remote:
                    seen = self._from_refs().model_copy(update={"tried_at": started})
                elif seen.tip != current.tip or current.synced_at is None:
                    self._update_ref(self.seen_ref, seen.tip)
                self._save(seen)
        except (OSError, CambiumError):
            with self._reading:
                self._cached = files.identity(self._file), seen
        return seen

    def _save(self, seen: Sighting) -> None:
        files.replace(self._file, seen.model_dump_json().encode())
        with self._reading:
            self._cached = files.identity(self._file), seen

    def _update_ref(self, ref: str, commit: str) -> None:
        # Our own lock is held, so git's lock on our ref can only be a killed process's.
        (self._git_dir / f"{ref}.lock").unlink(missing_ok=True)
        self.git("update-ref", *([ref, commit] if commit else ["-d", ref]))

    def _from_refs(self) -> Sighting:
        has_remote = git_plumbing.has_remote(self.git, self.remote)
        remote_head = self.git.attempt("symbolic-ref", "--quiet", f"refs/remotes/{self.remote}/HEAD").text
        branch = (
            self._branch
            or remote_head.removeprefix(f"refs/remotes/{self.remote}/")
            or git_plumbing.current_branch(self.git)
        )
        if tip := self.unpublished_tip():
            return Sighting(branch=branch, tip=tip, unpublished=True, has_remote=has_remote)
        cloned = f"refs/remotes/{self.remote}/{branch}" if has_remote else f"refs/heads/{branch}"
        tip = self.git.resolve(self.seen_ref) or self.git.resolve(cloned)
        return Sighting(branch=branch, tip=tip, has_remote=has_remote)
