"""The team and org scopes: a knowledge file on a remote branch, whose push is the lock."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from cambium.base import files, limits
from cambium.base.errors import CambiumError
from cambium.base.git_command import GitError, GitTimeoutError
from cambium.base.text import one_line
from cambium.notes.items import Item, Scope
from cambium.notes.merging import merged, replay
from cambium.notes.snapshot import Change, Draft, Proposal, Snapshot, T, Warn
from cambium.stores import codec, git_plumbing
from cambium.stores.git_push import RACE_SECONDS, Race
from cambium.stores.tracked_branch import Sighting, TrackedBranch

_REMEDY = "fix it in a commit, or run `cambium doctor --restore` to bring back the last good version."

Companions = Callable[[Snapshot], Mapping[str, bytes]]


class GitStore:
    publishes = True  # whether it may push to its branch

    def __init__(self, scope: Scope, branch: TrackedBranch, agent: str, companions: Companions | None = None) -> None:
        """`companions` gives the files that are derived from the knowledge file and committed with it."""
        self.scope = scope
        self.branch = branch
        self.git = branch.git
        self.name = f"The {scope} store's {codec.FILE_NAME} (in {branch.git.folder})"
        self.agent = agent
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
        started = time.time()
        if not (self.branch.refresh().has_remote and self.branch.unpublished_tip()):
            return
        try:
            self._publish()
        except CambiumError as error:
            if not isinstance(error, GitTimeoutError):
                with suppress(CambiumError):
                    self._rebase_unpublished()
            self.branch.record_failure(error, started)
            raise

    def _publish(self) -> None:
        self.apply(lambda draft: None, f"Publish the {self.scope} knowledge kept in one clone")

    def write(self, change: Change[T], message: str, warn: Warn, *, rewrite: bool = False) -> tuple[T, Proposal | None]:
        result = self.apply(change, message, rewrite=rewrite)
        if not self.branch.sighting().has_remote:
            warn(self.no_remote_warning)
        return result, None

    def admit(self, item: Item, warn: Warn, *, repeated: bool) -> tuple[Item, Proposal | None]:
        """Take in a promoted item. `repeated` says that it is as it was when it was last proposed."""
        message = f"Promote {one_line(item.id, 60)} to {self.scope}"
        return self.write(lambda draft: draft.put(merged(draft.get(item.id), item)), message, warn)

    def is_worth_writing(self, kept: Item, edited: Item) -> bool:
        return True

    def propose_unpublished(self, warn: Warn) -> None:
        """`sync` has pushed it, so nothing is left to propose."""

    def follow_up(self, pending: list[Item]) -> tuple[list[Item], list[str]]:
        """Of the items that wait for review, those that were turned down; and what failed. None waits here."""
        return [], []

    @property
    def no_remote_warning(self) -> str:
        return (
            f"There is no remote named {self.branch.remote}, so {self.scope} scope lives in a local ref of "
            f"{self.git.folder} alone. It is published once that remote exists."
        )

    def replay_unpublished(self, draft: Draft, tip: str) -> None:
        """Repeat, on a draft of the remote's `tip`, what was written while there was no remote."""
        if unpublished := self.branch.unpublished_tip():
            fork = self.read_at(self.git.fork_point(tip, unpublished))
            replay(draft, fork, self.read_at(unpublished), keep_edits=True)

    def _rebase_unpublished(self) -> None:
        """While they cannot be published, serve them together with what the remote has."""
        with self.writing():
            tip, unpublished = self.refresh().tip, self.branch.unpublished_tip()
            if tip and unpublished and not self.git.contains(unpublished, tip):
                draft = Draft(self.read_at(tip))
                self.replay_unpublished(draft, tip)
                contents, message = self.contents(draft, tip), "Keep unpublished knowledge"
                self.branch.keep_unpublished(git_plumbing.commit_files(self.git, tip, contents, message, self.agent))

    def apply(self, change: Change[T], message: str, *, rewrite: bool = False) -> T:
        """With `rewrite`, companion files that are out of date are committed even if no item changes."""

        def build(seen: Sighting) -> tuple[T, Mapping[str, bytes]]:
            draft = Draft(self.snapshot_at(seen.tip))
            if seen.has_remote:
                self.replay_unpublished(draft, seen.tip)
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
        only_removes = bool(draft.edits) and not any(draft.edits.values())
        if max(map(len, contents.values())) > limits.SHARED_FILE_BYTES and not only_removes:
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
        queued = time.time()
        try:
            with files.locked(self.branch.folder / "write.lock", timeout=RACE_SECONDS + 2 * self.git.timeout):
                self.give_up_if_silent(queued)
                try:
                    yield
                except GitTimeoutError:
                    if not self.branch.sighting().timed_out:  # for those in the queue
                        self.branch.record_failure(GitTimeoutError("a write timed out"), time.time())
                    raise
        except OSError as error:
            raise CambiumError(
                f"Could not write in {self.branch.folder}: {error.strerror}. Check free space and permissions."
            ) from error

    def give_up_if_silent(self, since: float) -> None:
        """Fail now if the remote has timed out since then, instead of waiting it out once more."""
        seen = self.branch.sighting()
        if seen.timed_out and since <= seen.tried_at <= time.time():
            raise self.unreachable(GitTimeoutError(seen.error))

    def _commit(self, build: Callable[[Sighting], tuple[T, Mapping[str, bytes]]], message: str) -> T:
        advice = "Check your push rights."
        if self.scope == "org":
            advice += " If the branch is protected, set CAMBIUM_ORG_PR=1."
        race = Race(self.git, self.branch.remote, self.scope, advice)
        while True:
            seen = self.refresh()
            result, contents = build(seen)
            self._check_pushable(seen, contents)
            tip = git_plumbing.commit_files(self.git, seen.tip, contents, message, self.agent) if contents else seen.tip
            if not seen.has_remote:
                if contents:
                    self.branch.keep_unpublished(tip)
                return result
            if contents and not race.push(seen.branch, tip, seen.tip, lambda: self.branch.refresh().tip):
                continue
            if unpublished := self.branch.unpublished_tip():
                self.branch.forget_unpublished()
            if contents or unpublished:
                self.branch.record_push(seen.branch, tip)
            return result

    def _check_pushable(self, seen: Sighting, contents: Mapping[str, bytes]) -> None:
        """A store that must not push to its branch raises here."""

    def refresh(self) -> Sighting:
        try:
            return self.branch.refresh()
        except GitError as error:
            raise self.unreachable(error) from error

    def unreachable(self, error: GitError) -> GitError:
        return type(error)(
            f"The {self.scope} remote could not be reached: {error}. Check the network and your access, then try again."
        )
