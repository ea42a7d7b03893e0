"""The team and org scopes: a knowledge file on a remote branch, whose push is the lock."""

import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from cambium import files, limits
from cambium.errors import CambiumError
from cambium.items import Scope
from cambium.merging import merged
from cambium.stores import codec, git_plumbing
from cambium.stores.git_command import GitError
from cambium.stores.snapshot import Change, Draft, Snapshot, T
from cambium.stores.tracked_branch import Sighting, TrackedBranch

_REMEDY = "fix it in a commit, or run `cambium doctor --restore` to bring back the last good version."
_RACE_SECONDS = 90  # how long a write keeps trying while other writers keep winning
_UNEXPLAINED_REJECTIONS = 5  # a winner's update can be invisible for a moment; a stuck lock on the remote stays so

Companions = Callable[[Snapshot], Mapping[str, bytes]]


class GitStore:
    def __init__(self, scope: Scope, branch: TrackedBranch, agent: str, companions: Companions | None = None) -> None:
        """`companions` gives the files that are derived from the knowledge file and committed with it."""
        self.scope = scope
        self.branch = branch
        self.git = branch.git
        self.name = f"The {scope} store's {codec.FILE_NAME} (in {branch.git.folder})"
        self.agent = agent
        self.publishes = True  # off in pull-request mode, in which nothing may be pushed to the branch
        self._companions = companions
        self._reading = threading.Lock()
        self._tip = ""
        self._blob = ""
        self._snapshot = Snapshot()

    def snapshot(self) -> Snapshot:
        try:
            return self.snapshot_at(self.branch.sighting().tip)
        except GitError as error:
            return Snapshot(damage=f"{self.name} could not be read: {error}. Run `cambium sync`.")

    def snapshot_at(self, commit: str) -> Snapshot:
        with self._reading:
            if commit != self._tip:
                blob = git_plumbing.blob_id(self.git, commit, codec.FILE_NAME)
                if not blob:
                    self._snapshot = Snapshot()
                elif blob != self._blob:
                    data = self.git.checked("cat-file", "blob", blob).stdout
                    self._snapshot = codec.decode(data, self._snapshot, self.name, _REMEDY)
                self._tip, self._blob = commit, blob
            return self._snapshot

    def read_at(self, commit: str) -> Snapshot:
        """The snapshot of a commit that is not to be served."""
        data = git_plumbing.read_file(self.git, commit, codec.FILE_NAME)
        return Snapshot() if data is None else codec.decode(data, self._snapshot, self.name, _REMEDY)

    def sync(self) -> None:
        """Fetch, and publish what was written while there was no remote."""
        if self.branch.refresh().has_remote and self.publishes and self.branch.unpublished_tip():
            try:
                self.apply(lambda draft: None, f"Publish the {self.scope} knowledge kept in one clone")
            except CambiumError as error:
                self.branch.record_failure(str(error))
                raise

    def apply(self, change: Change[T], message: str, *, rewrite: bool = False) -> T:
        """With `rewrite`, companion files that are out of date are committed even if no item changes."""

        def build(seen: Sighting) -> tuple[T, Mapping[str, bytes]]:
            draft = Draft(self.snapshot_at(seen.tip))
            if seen.has_remote and (unpublished := self.branch.unpublished_tip()):
                for item in Draft(self.read_at(unpublished)).base.items.values():
                    draft.put(merged(draft.get(item.id), item))
            return change(draft), self.contents(draft, seen.tip, rewrite=rewrite)

        return self.commit(build, message)

    def contents(self, draft: Draft, parent: str, *, rewrite: bool = False) -> dict[str, bytes]:
        """The files of the commit that a draft describes; none if it needs no commit."""
        if not (draft.changed or rewrite):
            return {}
        data, snapshot = codec.encode(draft, self.name)
        derived = self._companions(snapshot) if self._companions else {}
        if not draft.changed and git_plumbing.holds(self.git, parent, derived):
            return {}
        contents = {codec.FILE_NAME: data, **derived}
        if max(map(len, contents.values())) > limits.SHARED_FILE_BYTES:
            raise CambiumError(
                f"{self.name} would pass the limit of {limits.SHARED_FILE_BYTES // 2**20} MB, near which hosts reject "
                "a file. Remove deprecated items from it in a commit."
            )
        return contents

    def commit(self, build: Callable[[Sighting], tuple[T, Mapping[str, bytes]]], message: str) -> T:
        """Commit the files that `build` gives for the remote's tip, building again after each lost race."""
        with self.writing():
            return self._commit(build, message)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Writers of one clone take turns here, which leaves only other clones to race with."""
        try:
            with files.locked(self.branch.folder / "write.lock", timeout=_RACE_SECONDS + 2 * self.git.timeout):
                yield
        except OSError as error:
            raise CambiumError(
                f"Could not write in {self.branch.folder}: {error.strerror}. Check free space and permissions."
            ) from error

    def _commit(self, build: Callable[[Sighting], tuple[T, Mapping[str, bytes]]], message: str) -> T:
        deadline = time.monotonic() + _RACE_SECONDS
        losses = unexplained = 0
        while True:
            seen = self.refresh()
            result, contents = build(seen)
            tip = git_plumbing.commit_files(self.git, seen.tip, contents, message, self.agent) if contents else seen.tip
            if not seen.has_remote:
                if contents:
                    self.branch.keep_unpublished(tip)
                return result
            if contents and (lost := self._push(seen, tip)) is not None:
                moved, reason = lost
                losses += 1
                unexplained = 0 if moved else unexplained + 1
                if unexplained >= _UNEXPLAINED_REJECTIONS or time.monotonic() > deadline:
                    raise GitError(
                        f"The {self.scope} branch stayed busy, and nothing was written: {reason}. Try again."
                    )
                time.sleep(random.uniform(0, min(1.0, 0.05 * 2**losses)))
                continue
            if self.branch.unpublished_tip():
                self.branch.forget_unpublished()
                self.branch.record_push(seen.branch, tip)
            return result

    def _push(self, seen: Sighting, commit: str) -> tuple[bool, str] | None:
        """None once the commit is on the remote. After a lost race: whether the branch has moved, and git's words."""
        pushed = git_plumbing.push(self.git, self.branch.remote, seen.branch, commit, seen.tip)
        if pushed.ok:
            self.branch.record_push(seen.branch, commit)
            return None
        reason = git_plumbing.push_reason(pushed)
        try:
            after = self.branch.refresh()
        except GitError:
            raise GitError(
                f"The push to the {self.scope} remote failed, and whether it landed could not be checked: {reason}. "
                "Run `cambium sync` when the remote is back, and repeat the call if the change is missing."
            ) from None
        if self.git.contains(after.tip, commit):  # only the answer was lost
            return None
        if git_plumbing.was_contended(pushed):
            return after.tip != seen.tip, reason
        if pushed.status < 0:
            raise GitError(f"The push to the {self.scope} remote is not confirmed: {reason}. Try again.")
        advice = (
            "If the branch is protected, set CAMBIUM_ORG_PR=1." if self.scope == "org" else "Check your push rights."
        )
        raise GitError(f"The {self.scope} remote refused the push, and nothing was written: {reason}. {advice}")

    def refresh(self) -> Sighting:
        try:
            return self.branch.refresh()
        except GitError as error:
            raise GitError(
                f"The {self.scope} remote could not be reached: {error}. Check the network and your access, "
                "then try again."
            ) from error
