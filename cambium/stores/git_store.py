"""A team or org store is a knowledge file on a remote branch, whose push is the lock."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from cambium.base import files, limits
from cambium.base.errors import CambiumError
from cambium.base.git_command import GitError, GitTimeoutError
from cambium.base.text import one_line
from cambium.notes.items import Item, Scope
from cambium.notes.merging import admitted, replay
from cambium.notes.snapshot import Change, Draft, Proposal, Snapshot, T, Warn
from cambium.stores import codec, git_plumbing
from cambium.stores.gate import Force, Gate
from cambium.stores.git_plumbing import Patch
from cambium.stores.git_push import RACE_SECONDS, Race
from cambium.stores.git_reader import GitReader
from cambium.stores.remote_state import RemoteState
from cambium.stores.tracked_branch import TrackedBranch

_log = logging.getLogger(__name__)

Companions = Callable[[Snapshot], Mapping[str, bytes]]
Repair = Callable[[RemoteState], tuple[Draft, Sequence[str]]]  # the file as it should be, and the parents of its commit


class GitStore(GitReader):
    def __init__(
        self,
        scope: Scope,
        branch: TrackedBranch,
        agent: str,
        companions: Companions | None = None,
        *,
        gate: Gate,
    ) -> None:
        """`companions` gives the files that are derived from the knowledge file and committed with it."""
        super().__init__(scope, branch)
        self.agent = agent
        self.gate = gate
        self._companions = companions

    def sync(self) -> None:
        """Fetch, and publish what was written while there was no remote."""
        started, before = time.time(), self.branch.remote_state()
        seen = self._fetch()
        if seen.tip != before.tip:
            git_plumbing.pack_when_due(self.git, self.branch.git_dir, seen.tip)
        if not (seen.has_remote and self.branch.unpublished_tip()):
            return
        try:
            self._publish()
        except CambiumError as error:
            if not isinstance(error, GitTimeoutError):
                with suppress(CambiumError):
                    self.rebase_unpublished()
            self.branch.record_failure(error, started)
            raise

    def _publish(self) -> None:
        self.apply(lambda draft: None, f"Publish the {self.scope} knowledge kept in one clone")

    def write(
        self, change: Change[T], message: str, warn: Warn, *, rewrite: bool = False, force: Force = Force.NONE
    ) -> tuple[T, Proposal | None]:
        result = self.apply(change, message, rewrite=rewrite, force=force, warn=warn)
        if not self.branch.remote_state().has_remote:
            warn(self.no_remote_warning)
        return result, None

    def preview(self, change: Change[T], warn: Warn, force: Force = Force.NONE) -> dict[str, Item]:
        """Return the items that a change would write, as they would leave. Nothing is fetched or stored."""
        self.gate.run(change, draft := Draft(self.snapshot()), force, warn, dry_run=True)
        return {item_id: item for item_id, item in draft.edits.items() if item}

    def admit(self, item: Item, warn: Warn, force: Force, *, repeated: bool) -> tuple[Item, Proposal | None]:
        """Take in a promoted item. `repeated` says that it is as it was when it was last proposed."""
        message = f"Promote {one_line(item.id, 60)} to {self.scope}"
        return self.write(lambda draft: admitted(draft, draft.get(item.id), item), message, warn, force=force)

    def is_worth_writing(self, kept: Item, edited: Item) -> bool:
        return True

    def propose_unpublished(self, warn: Warn) -> None:
        """Propose what was written with no remote. Here `sync` has pushed it, so nothing is left to do."""

    def follow_up(self, pending: list[Item]) -> tuple[list[Item], list[str]]:
        """Return the pending items that were turned down, and the faults met. Nothing waits for review here."""
        return [], []

    def repair(self, plan: Repair, title: str, body: str, warn: Warn) -> Proposal | None:
        """Replace a file that is damaged or has lost items."""

        def build(seen: RemoteState) -> tuple[None, Patch]:
            draft, parents = plan(seen)
            self.replay_unpublished(draft, seen)  # the commit will stand for them
            return None, self.whole_file(draft, parents)

        self._commit(build, f"{title}\n\n{body}")
        return None

    def whole_file(self, draft: Draft, parents: Sequence[str]) -> Patch:
        data, snapshot = codec.encode(draft, self.name)
        return Patch({codec.FILE_NAME: data, **(self._companions(snapshot) if self._companions else {})}, parents)

    @property
    def no_remote_warning(self) -> str:
        return (
            f"There is no remote named {self.branch.remote}, so {self.scope} scope lives in a local ref of "
            f"{self.git.folder} alone. It is published once that remote exists."
        )

    def replay_unpublished(self, draft: Draft, seen: RemoteState) -> None:
        """Repeat, on a draft of the remote's tip, what was written while there was no remote."""
        if seen.has_remote and (unpublished := self.branch.unpublished_tip()):
            # They may build on a dropped commit, whose items must not come back as if they were this clone's.
            fork = self.read_at(self.git.fork_point(unpublished, seen.tip, *seen.dropped))
            change = partial(replay, fork=fork, head=self.read_at(unpublished), keep_edits=True)
            self.gate.run(change, draft, Force.ALL, _log.info)  # the user's choices were made when they were written

    def rebase_unpublished(self) -> None:
        """Put the unpublished changes on top of the remote's tip, so that both are served until a push succeeds."""
        with self.writing():
            seen, unpublished = self.refresh(), self.branch.unpublished_tip()
            if unpublished and (seen.dropped or (seen.tip and not self.git.contains(unpublished, seen.tip))):
                self.replay_unpublished(draft := Draft(self.read_at(seen.tip)), seen)
                patch, message = Patch(self.contents(draft, seen.tip), [seen.tip]), "Keep unpublished knowledge"
                self.branch.keep_unpublished(git_plumbing.commit_files(self.git, patch, message, self.agent))

    def apply(
        self,
        change: Change[T],
        message: str,
        *,
        rewrite: bool = False,
        force: Force = Force.NONE,
        warn: Warn = _log.info,
    ) -> T:
        """Make a change through the gate, and push it. With `rewrite`, outdated companion files alone make a commit."""

        def build(seen: RemoteState) -> tuple[T, Patch]:
            if not seen.tip and self.loss(seen):  # a new branch would hide the deletion from everyone else
                raise CambiumError(f"Nothing was written. {self.loss_warning(seen)}")
            self.replay_unpublished(draft := self.draft_at(seen), seen)
            result = self.gate.run(change, draft, force, warn)
            return result, Patch(self.contents(draft, seen.tip, rewrite=rewrite), [seen.tip])

        return self._commit(build, message)

    def contents(self, draft: Draft, parent: str, *, rewrite: bool = False) -> dict[str, bytes]:
        """Return the files of the commit that a draft describes, or none if it needs no commit."""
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

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the clone's write lock, which leaves only other clones to race with."""
        self.branch.anchor.check()
        queued = time.time()
        try:
            with files.locked(self.branch.folder / "write.lock", timeout=RACE_SECONDS + 2 * self.git.timeout):
                self.give_up_if_silent(queued)
                try:
                    yield
                except GitTimeoutError:
                    if not self.branch.remote_state().timed_out:  # for those in the queue
                        self.branch.record_failure(GitTimeoutError("a write timed out"), time.time())
                    raise
        except OSError as error:
            raise CambiumError(
                f"Could not write in {self.branch.folder}: {error.strerror}. Check free space and permissions."
            ) from error

    def give_up_if_silent(self, since: float) -> None:
        """Fail now if the remote has timed out since then, instead of waiting it out once more."""
        seen = self.branch.remote_state()
        if seen.timed_out and since <= seen.tried_at <= time.time():
            raise self.unreachable(GitTimeoutError(seen.error))

    def _commit(self, build: Callable[[RemoteState], tuple[T, Patch]], message: str) -> T:
        """Commit what `build` gives for the remote's tip, building again after each lost race."""
        advice = "Check your push rights."
        if self.scope == "org":
            advice += " If the branch is protected, set CAMBIUM_ORG_PR=1."
        race = Race(self.git, self.branch.remote, self.scope, advice)
        made: list[str] = []
        with self.writing():
            while True:
                seen = self.refresh()
                result, patch = build(seen)
                if not patch.contents:
                    self._settle(seen, seen.tip)
                    break
                self._check_pushable(seen)
                made.append(tip := git_plumbing.commit_files(self.git, patch, message, self.agent))
                if not seen.has_remote:
                    self.branch.keep_unpublished(tip)
                    break
                if race.push(seen.branch, tip, seen.tip, lambda: self.branch.refresh().tip):
                    self._settle(seen, tip)
                    break
        if made:
            git_plumbing.pack_when_due(self.git, self.branch.git_dir, *made)
        return result

    def _settle(self, seen: RemoteState, tip: str) -> None:
        """Record that the remote is at `tip`, which has all that was unpublished."""
        if unpublished := seen.has_remote and self.branch.unpublished_tip():
            self.branch.forget_unpublished()
        if unpublished or tip != seen.tip:
            self.branch.record_push(tip, seen)

    def _check_pushable(self, seen: RemoteState) -> None:
        """Raise if this store must not push to its branch."""

    def refresh(self) -> RemoteState:
        try:
            return self._fetch()
        except GitError as error:
            raise self.unreachable(error) from error

    def _fetch(self) -> RemoteState:
        seen = self.branch.refresh()
        if seen.dropped and seen.has_remote and not self.snapshot_at(seen.tip).damage:
            # At once, or a later removal on the new history would look like part of the rewrite.
            harmless = set(seen.dropped) - set(loss.commits if (loss := self.loss(seen)) else ())
            if harmless and not self.branch.unpublished_tip():
                with suppress(OSError, CambiumError):
                    self.branch.forget(harmless)
        return seen

    def unreachable(self, error: GitError) -> GitError:
        return type(error)(
            f"The {self.scope} remote could not be reached: {error}. Check the network and your access, then try again."
        )
