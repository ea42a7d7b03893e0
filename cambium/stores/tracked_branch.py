"""What this clone last saw of one remote branch, shared by all of its processes."""

import hashlib
import threading
import time
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git, GitTimeoutError
from cambium.stores import git_plumbing


class Sighting(BaseModel):
    model_config = ConfigDict(frozen=True)

    branch: str
    tip: str = ""
    unpublished: bool = False  # the tip has commits that were made while there was no remote
    has_remote: bool = True
    synced_at: float | None = None
    tried_at: float = 0
    error: str = ""
    timed_out: bool = False


class TrackedBranch:
    """The sighting is kept in a small file, so that a read checks it with one stat and starts no git process.

    Private refs under refs/cambium/ keep its commits from garbage collection, and rebuild the file if it is lost.
    """

    def __init__(self, git: Git, git_dir: Path, remote: str, branch: str | None) -> None:
        """With no branch, it follows the remote's default branch."""
        self.git = git
        self.remote = remote
        self.git_dir = git_dir
        self.name = branch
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
            if not before.has_remote:
                self._adopt_local_branch()
            have = "" if before.unpublished or not self.git.resolve(f"{before.tip}^{{commit}}") else before.tip
            found = git_plumbing.fetch_branch(self.git, self.remote, self.name, have)
        except CambiumError as error:
            self.record_failure(error, started)
            raise
        seen = Sighting(branch=found.name, tip=found.tip, synced_at=started, tried_at=started)
        # Unpublished commits are served until they are on the remote.
        self._record(self._from_refs() if self.unpublished_tip() else seen, started)
        return seen

    def record_push(self, branch: str, commit: str) -> None:
        pushed = time.time()
        self._record(Sighting(branch=branch, tip=commit, synced_at=pushed, tried_at=pushed), pushed)

    def record_failure(self, error: CambiumError, started: float) -> None:
        def failed() -> Sighting:
            fault = {"error": str(error), "timed_out": isinstance(error, GitTimeoutError)}
            return self.sighting().model_copy(update={**fault, "tried_at": time.time(), "has_remote": True})

        try:
            with files.locked(self.folder / "sighting.lock"):
                if not self._has_seen_since(started):
                    self._save(failed())
        except (OSError, CambiumError):
            self._hold(failed())

    def unpublished_tip(self) -> str:
        return self.git.resolve(self._unpublished_ref)

    def keep_unpublished(self, commit: str) -> None:
        """Make a commit durable in the clone itself. The caller holds the store's write lock."""
        self._update_ref(self._unpublished_ref, commit)
        self._record(self._from_refs(), time.time())

    def forget_unpublished(self) -> None:
        self._update_ref(self._unpublished_ref, "")

    def _adopt_local_branch(self) -> None:
        """What a local team branch served while there was no remote has to be published too, or it would vanish."""
        if self.name and not self.git.resolve(self.seen_ref) and (tip := self.git.resolve(f"refs/heads/{self.name}")):
            # The empty old value makes git refuse if there are unpublished commits, which build on that branch.
            self.git.attempt("update-ref", self._unpublished_ref, tip, "")

    def _has_seen_since(self, started: float) -> bool:
        """A slow fetch must not undo what a later push or fetch saw."""
        return started < (self.sighting().synced_at or 0) <= time.time()

    def _record(self, seen: Sighting, started: float) -> Sighting:
        # This is a cache: on a full disk the process goes on with what it holds in memory.
        try:
            with files.locked(self.folder / "sighting.lock"):
                current = self.sighting()
                if self._has_seen_since(started):
                    return seen
                if seen.unpublished or not seen.has_remote:
                    seen = self._from_refs().model_copy(update={"tried_at": started})
                elif seen.tip != current.tip or current.synced_at is None:
                    self._update_ref(self.seen_ref, seen.tip)
                self._save(seen)
        except (OSError, CambiumError):
            self._hold(seen)
        return seen

    def _save(self, seen: Sighting) -> None:
        files.replace(self._file, seen.model_dump_json().encode())
        self._hold(seen)

    def _hold(self, seen: Sighting) -> None:
        with self._reading:
            self._cached = files.identity(self._file), seen

    def _update_ref(self, ref: str, commit: str) -> None:
        # Our own lock is held, so git's lock on our ref can only be a killed process's.
        (self.git_dir / f"{ref}.lock").unlink(missing_ok=True)
        self.git("update-ref", *([ref, commit] if commit else ["-d", ref]))

    def _from_refs(self) -> Sighting:
        has_remote = git_plumbing.has_remote(self.git, self.remote)
        remote_head = self.git.attempt("symbolic-ref", "--quiet", f"refs/remotes/{self.remote}/HEAD").text
        branch = (
            self.name
            or remote_head.removeprefix(f"refs/remotes/{self.remote}/")
            or git_plumbing.current_branch(self.git)
        )
        if tip := self.unpublished_tip():
            return Sighting(branch=branch, tip=tip, unpublished=True, has_remote=has_remote)
        cloned = f"refs/remotes/{self.remote}/{branch}" if has_remote else f"refs/heads/{branch}"
        tip = self.git.resolve(self.seen_ref) or self.git.resolve(cloned)
        return Sighting(branch=branch, tip=tip, has_remote=has_remote)
