"""This follows one remote branch for all the processes of a clone."""

import hashlib
import time
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git, GitError, GitTimeoutError
from cambium.config.anchor import Anchor
from cambium.stores import git_plumbing
from cambium.stores.branch_refs import SEEN, UNPUBLISHED, BranchRefs, dropped_in
from cambium.stores.remote_state import RemoteState, RemoteStateFile


class TrackedBranch:
    def __init__(self, git: Git, git_dir: Path, remote: str, branch: str | None, *, guarded: bool = False) -> None:
        """With no branch, it follows the remote's default branch. If `guarded`, it keeps the tips that are dropped."""
        self.git = git
        self.remote = remote
        self.git_dir = git_dir
        self.name = branch
        # Org scope tracks a default branch too, and one who only reads its pages must not reset that guard.
        self._is_for_pages = branch is None and not guarded
        key = hashlib.sha256(
            f"{remote}\0{branch or ' pages' * self._is_for_pages}".encode(errors="replace")
        ).hexdigest()[:12]
        self.folder = git_dir / "cambium" / key
        self.anchor = Anchor(git_dir)
        self.guarded = guarded
        self._refs = BranchRefs(git, git_dir, key)
        self._file = RemoteStateFile(self.folder / "sighting.json", self._rebuilt)
        self._fetched = ""  # a commit that this process knows the clone to have
        self._all_published = False

    def remote_state(self) -> RemoteState:
        return self._file.read()

    def refresh(self) -> RemoteState:
        """Ask the remote. The answer has the remote's tip, even while unpublished commits are served."""
        started = time.time()
        try:
            self.anchor.check()
            before = self.remote_state()
            found = self._fetch(before)
        except CambiumError as error:
            self.record_failure(error, started)
            raise
        if found is None:
            return self._record_refs(started)
        self._fetched = found.tip
        return self._record(found.name, found.tip, started, before.last)

    def record_push(self, commit: str, onto: RemoteState) -> None:
        """Record a push. It is dated before the push, since a fetch that began later may have seen more."""
        self._fetched = commit
        self._record(onto.branch, commit, onto.tried_at, onto.tip, pushed=True)

    def record_failure(self, error: CambiumError, started: float) -> None:
        def failed() -> RemoteState:
            fault = {"error": str(error), "timed_out": isinstance(error, GitTimeoutError)}
            return self.remote_state().model_copy(update={**fault, "tried_at": time.time(), "has_remote": True})

        try:
            with self._locked():
                if not self._has_seen_since(started):
                    self._file.save(failed())
        except (OSError, CambiumError):
            with suppress(GitError):  # the snapshot reports a repository that cannot be read
                self._file.hold(failed())

    def dropped_by(self, tip: str, current: RemoteState) -> tuple[str, ...]:
        """Return the former tips that a branch at `tip` lacks."""
        former = dict.fromkeys((*current.dropped, current.last) if self.guarded else ())
        lacking = (commit for commit in former if commit not in ("", tip) and not self.git.contains(tip, commit))
        return tuple(commit for commit in lacking if self.git.resolve(f"{commit}^{{commit}}"))

    def forget(self, dropped: Collection[str]) -> None:
        with self._locked():
            current = self.remote_state()
            rest = tuple(commit for commit in current.dropped if commit not in dropped)
            self._refs.hold(current.last, rest)
            self._refs.let_go(current.last, rest)
            self._file.save(current.model_copy(update={"dropped": rest}))

    def unpublished_tip(self) -> str:
        # Only a clone with no remote gains such commits, and its sighting says so first.
        seen = self.remote_state()
        if self._all_published and seen.has_remote and not seen.unpublished:
            return ""
        tip = self.git.resolve(self._refs.prefix + UNPUBLISHED)
        self._all_published = seen.has_remote and not tip
        return tip

    def keep_unpublished(self, commit: str) -> None:
        """Make a commit durable in the clone itself. The caller holds the store's write lock."""
        self._refs.update({UNPUBLISHED: commit})
        self._record_refs(time.time())

    def forget_unpublished(self) -> None:
        self._refs.update({UNPUBLISHED: ""})

    def _fetch(self, before: RemoteState) -> git_plumbing.RemoteBranch | None:
        """Fetch the branch, or return None if there is no such remote. That is checked only when in doubt."""
        answered = before.synced_at is not None and not before.error
        if not (answered or git_plumbing.has_remote(self.git, self.remote)):
            return None
        if not before.has_remote:
            self._adopt_local_branch()
        has_it = before.last in ("", self._fetched) or self.git.resolve(f"{before.last}^{{commit}}")
        try:
            have = before.last if has_it else ""
            return git_plumbing.fetch_branch(self.git, self.remote, self.name, have, with_blobs=self._is_for_pages)
        except GitError:
            if answered and not git_plumbing.has_remote(self.git, self.remote):
                return None
            raise

    def _adopt_local_branch(self) -> None:
        """Mark as unpublished what a local team branch served while there was no remote, or it would vanish."""
        if self.name and SEEN not in self._refs.read() and (tip := self.git.resolve(f"refs/heads/{self.name}")):
            # The empty old value makes git refuse if there are unpublished commits, which build on that branch.
            self.git.attempt("update-ref", self._refs.prefix + UNPUBLISHED, tip, "")
            self._record_refs(time.time())

    def _locked(self) -> AbstractContextManager[None]:
        self.anchor.check()
        return files.locked(self.folder / "sighting.lock")

    def _has_seen_since(self, started: float) -> bool:
        """Say whether a push or fetch has been recorded since then, which a slow fetch must not undo."""
        return started < (self.remote_state().synced_at or 0) <= time.time()

    def _record(self, branch: str, tip: str, started: float, known: str, *, pushed: bool = False) -> RemoteState:
        """Record where the branch is. `known` is where it was before the fetch or the push."""

        def following(current: RemoteState) -> tuple[RemoteState, bool]:
            """Return the state to go on with, and whether it is news."""
            simply_advanced = pushed and current.last == known and not current.dropped
            dropped = () if simply_advanced else self.dropped_by(tip, current)
            if pushed:  # an acknowledged commit is always kept, unless a later one has it
                overtaken = current.last in dropped and self.git.contains(current.last, tip)
            else:  # an answer that crossed with a newer one looks like a rewind
                overtaken = self._has_seen_since(started) or (current.last != known and current.last in dropped)
            last, dropped = (current.last, current.dropped) if overtaken else (tip, dropped)
            seen = RemoteState(branch=branch, tip=last, last=last, dropped=dropped, synced_at=started, tried_at=started)
            return seen, not overtaken

        try:
            with self._locked():
                seen, is_news = following(current := self.remote_state())
                if is_news:
                    self._hold_commits(seen, current)
                    # Unpublished commits are served until they are on the remote.
                    served = self._from_refs() if self.unpublished_tip() else seen.model_copy(update={"in_refs": True})
                    self._file.save(served.model_copy(update={"tried_at": started}))
        except (OSError, CambiumError):  # on a full disk the process goes on with what it holds in memory
            seen, is_news = following(current := self.remote_state())
            if is_news and not current.unpublished:
                self._file.hold(seen)
        return seen

    def _hold_commits(self, seen: RemoteState, current: RemoteState) -> None:
        if current.in_refs and (seen.last, seen.dropped) == (current.last, current.dropped):
            return
        self._refs.hold(seen.last, seen.dropped)
        if current.dropped or (current.last and not seen.last):
            with suppress(GitError):  # a ref too many does no harm
                self._refs.let_go(seen.last, seen.dropped)

    def _record_refs(self, started: float) -> RemoteState:
        try:
            with self._locked():
                self._file.save(seen := self._from_refs().model_copy(update={"tried_at": started}))
        except (OSError, CambiumError):
            self._file.hold(seen := self._from_refs().model_copy(update={"tried_at": started}))
        return seen

    def _rebuilt(self, earlier: RemoteState | None) -> RemoteState:
        ours = self._from_refs()
        if earlier is None or earlier.unpublished or not earlier.has_remote:
            return ours
        return earlier.model_copy(update={"last": earlier.tip, "dropped": self.dropped_by(earlier.tip, ours)})

    def _from_refs(self) -> RemoteState:
        has_remote, refs = git_plumbing.has_remote(self.git, self.remote), self._refs.read()
        tracking = f"refs/remotes/{self.remote}/"
        branch = (
            self.name
            or self.git.attempt("symbolic-ref", "--quiet", f"{tracking}HEAD").text.removeprefix(tracking)
            or git_plumbing.current_branch(self.git)
        )
        dropped = dropped_in(refs)
        tip = last = refs.get(SEEN, "")
        if not (tip or dropped):
            tip = self.git.resolve(tracking + branch if has_remote else f"refs/heads/{branch}")
            last = tip if has_remote else ""
        seen = RemoteState(branch=branch, tip=tip, last=last, dropped=dropped, has_remote=has_remote)
        return seen.model_copy(update={"tip": refs[UNPUBLISHED], "unpublished": True}) if UNPUBLISHED in refs else seen
