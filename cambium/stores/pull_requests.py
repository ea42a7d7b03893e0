"""In pull-request mode, org changes go to branches that build on the default branch, and never to that branch."""

import hashlib
import re
from functools import partial
from typing import Generic, NamedTuple

from cambium.base.errors import CambiumError
from cambium.base.git_command import GitError, GitTimeoutError
from cambium.notes.items import Item
from cambium.notes.merging import admitted, replay, substance
from cambium.notes.snapshot import Change, Draft, Proposal, Snapshot, T, Warn
from cambium.stores import git_plumbing, github
from cambium.stores.gate import Force
from cambium.stores.git_plumbing import Patch
from cambium.stores.git_push import Race
from cambium.stores.git_store import GitStore, Repair
from cambium.stores.remote_state import RemoteState

EDITS_BRANCH = "cambium/generalize"
RESTORE_BRANCH = "cambium/restore"
_EDITS_BODY = "Edits to org knowledge. Further edits join this pull request while it is open."
_FORK_TRAILER = "Built-On"


class ReviewedStore(GitStore):
    """This is org scope in pull-request mode. It is read like any shared store, but changed only by proposal."""

    def write(
        self, change: Change[T], message: str, warn: Warn, *, rewrite: bool = False, force: Force = Force.NONE
    ) -> tuple[T, Proposal | None]:
        updated = ProposalBranch(self, EDITS_BRANCH).update(change, message, warn, force, rewrite=rewrite)
        return updated.result, _request(self, EDITS_BRANCH, updated, "Update org knowledge", _EDITS_BODY, warn)

    def admit(self, item: Item, warn: Warn, force: Force, *, repeated: bool) -> tuple[Item, Proposal | None]:
        def add(draft: Draft) -> Item:
            earlier = draft.get(item.id)
            if repeated and earlier:
                return earlier  # a reviewer may have reworded it, and new time stamps would cost it its approvals
            # What the team holds now replaces an earlier proposal of the same item.
            if (merged_in := draft.base.items.get(item.id)) is None:
                draft.remove(item.id)
            return admitted(draft, merged_in, item)

        branch = promotion_branch(item.id)
        title = f"Promote {branch.removeprefix('cambium/promote-')} to org knowledge"
        updated = ProposalBranch(self, branch).update(add, title, warn, force)
        return updated.result, _request(self, branch, updated, title, github.promotion_body(updated.result), warn)

    def is_worth_writing(self, kept: Item, edited: Item) -> bool:
        return substance(edited) != substance(kept)  # a few more recalls are not worth a reviewer's time

    def propose_unpublished(self, warn: Warn) -> None:
        """Send for review what was written to the org clone while it had no remote, and before this mode was on."""
        if self.branch.unpublished_tip() and (base := self.refresh()).has_remote:
            replayed = partial(self.replay_unpublished, seen=base)
            self.write(replayed, "Publish one clone's knowledge", warn, force=Force.ALL)
            with self.writing():
                self.branch.forget_unpublished()
            self.refresh()

    def follow_up(self, pending: list[Item]) -> tuple[list[Item], list[str]]:
        """Rebuild the branches that no longer merge cleanly; the others stay as they are, and keep their approvals.

        Returns the pending items whose pull requests ended without them, and the reason for each branch that failed.
        """
        base = self.refresh()
        if not (base.has_remote and base.tip):
            return [], []
        ended: list[Item] = []
        faults: list[str] = []
        for name, item in ({promotion_branch(item.id): item for item in pending} | {EDITS_BRANCH: None}).items():
            branch = ProposalBranch(self, name)
            try:
                head = branch.head()
                if item and _has_ended(github.find(self, name), item, head):
                    ended.append(item)
                elif head and branch.conflicts(base.tip, head):
                    branch.update(lambda draft: None, "Rebuild on the default branch", faults.append, rebuild=True)
            except GitTimeoutError:
                raise
            except CambiumError as error:  # one bad branch must not hold up the others
                faults.append(str(error))
        merged_since = Draft(self.snapshot_at(self.refresh().tip)).base.items if ended else {}
        return [item for item in ended if item.id not in merged_since], faults

    def repair(self, plan: Repair, title: str, body: str, warn: Warn) -> Proposal | None:
        if not self.branch.remote_state().has_remote:
            return super().repair(plan, title, body, warn)
        updated = ProposalBranch(self, RESTORE_BRANCH).replace(plan, f"{title}\n\n{body}")
        return _request(self, RESTORE_BRANCH, updated, title, body, warn)

    def _publish(self) -> None:
        self.rebase_unpublished()

    def _check_pushable(self, seen: RemoteState) -> None:
        if seen.has_remote:
            raise CambiumError(f"CAMBIUM_ORG_PR is on, so {seen.branch} can only be changed by a pull request.")


class Updated(NamedTuple, Generic[T]):
    result: T
    base: str = ""  # the default branch's name; "" if the change needs no review because it alters nothing there
    pushed: bool = False


class ProposalBranch:
    def __init__(self, org: GitStore, name: str) -> None:
        self.name = name
        self._org = org
        self._git = org.git
        self._foundations: dict[str, str] = {}  # by head

    def head(self) -> str:
        try:
            return git_plumbing.fetch_branch(self._git, self._org.branch.remote, self.name).tip
        except GitError as error:
            raise self._org.unreachable(error) from error

    def conflicts(self, base: str, head: str) -> bool:
        if self._is_outdated(base, head):
            return True
        # A git before 2.38 cannot tell, and so rebuilds each branch that is behind.
        return not (self._git.contains(head, base) or self._git.attempt("merge-tree", "--write-tree", base, head).ok)

    def update(
        self,
        change: Change[T],
        message: str,
        warn: Warn,
        force: Force = Force.NONE,
        *,
        rewrite: bool = False,
        rebuild: bool = False,
    ) -> Updated[T]:
        """Add a change to what the branch proposes. One that adds nothing moves it only if `rebuild` is needed."""
        org = self._org
        race = Race(self._git, org.branch.remote, "org")
        with org.writing():
            while True:
                head = self.head() if git_plumbing.has_remote(self._git, org.branch.remote) else ""
                # What a closed pull request held was turned down, and must not come back with the next one.
                live = head if head and github.find(org, self.name).finished_at != head else ""
                base = self._base()  # last, so that it has whatever was merged a moment ago
                draft = self._draft(base, live)
                proposed = dict(draft.edits)
                result = org.gate.run(change, draft, force, warn)
                contents = org.contents(draft, base.tip, rewrite=rewrite)
                if not contents:
                    return Updated(result)
                if draft.edits == proposed and not rebuild:
                    if not self._alters(change, base.tip, force, rewrite=rewrite):
                        return Updated(result)
                    has_it = proposed or (live and git_plumbing.holds(self._git, live, contents))
                    if has_it and not self.conflicts(base.tip, live):
                        return Updated(result, base.branch)
                if rebuild and not (live and self.conflicts(base.tip, live)):  # another clone was quicker
                    return Updated(result)
                is_current = self._git.contains(live, base.tip) and not self._is_outdated(base.tip, live)
                patch = Patch(contents, [live if is_current else base.tip])
                text = f"{message}\n\n{_FORK_TRAILER}: {base.tip}"
                commit = git_plumbing.commit_files(self._git, patch, text, org.agent, for_review=True)
                if race.push(self.name, commit, head, self.head):
                    git_plumbing.pack_when_due(self._git, org.branch.git_dir, commit)
                    return Updated(result, base.branch, pushed=True)

    def replace(self, plan: Repair, message: str) -> Updated[None]:
        """Propose a whole file, in place of whatever the branch holds."""
        org = self._org
        race = Race(self._git, org.branch.remote, "org")
        with org.writing():
            while True:
                head, base = self.head(), self._base()
                patch = org.whole_file(*plan(base))
                if self._git.contains(head, base.tip) and git_plumbing.holds(self._git, head, patch.contents):
                    return Updated(None, base.branch)  # pushing it again would cost it its approvals
                commit = git_plumbing.commit_files(self._git, patch, message, org.agent, for_review=True)
                if race.push(self.name, commit, head, self.head):
                    return Updated(None, base.branch, pushed=True)

    def _base(self) -> RemoteState:
        base = self._org.refresh()
        if not (base.has_remote and base.tip):
            raise CambiumError(
                "Pull-request mode needs an org remote whose default branch has a commit. "
                f"Push one, then try again. {self._org.loss_warning(base)}".strip()
            )
        return base

    def _alters(self, change: Change[T], base: str, force: Force, *, rewrite: bool) -> bool:
        alone = Draft(self._org.snapshot_at(base))
        self._org.gate.run(change, alone, force, lambda line: None, dry_run=True)
        return bool(self._org.contents(alone, base, rewrite=rewrite))

    def _draft(self, base: RemoteState, head: str) -> Draft:
        """Return a draft of the default branch as it would be after a merge."""
        draft = self._org.draft_at(base)
        if head:
            replay(draft, self._org.read_at(self._fork(base.tip, head)), self._read(head))
        return draft

    def _fork(self, base: str, head: str) -> str:
        if self._is_outdated(base, head):
            return self._built_on(head)
        return self._git.fork_point(base, head) or self._git.resolve(f"{head}^^{{commit}}")

    def _is_outdated(self, base: str, head: str) -> bool:
        """Say whether it builds on a commit that the default branch lacks, or that a shallow clone cannot find.

        After a purge, a merge of such a branch would bring the secret back.
        """
        return (built_on := self._built_on(head)) not in ("", base) and not self._git.contains(base, built_on)

    def _built_on(self, head: str) -> str:
        if head not in self._foundations:
            text = self._git("log", "-1", "--first-parent", "--format=%B", f"--grep=^{_FORK_TRAILER}: ", head, "--")
            named = text.rpartition(f"{_FORK_TRAILER}: ")[2].partition("\n")[0]
            self._foundations[head] = named and self._git.resolve(f"{named}^{{commit}}")
        return self._foundations[head]

    def _read(self, head: str) -> Snapshot:
        snapshot = self._org.read_at(head)
        if snapshot.damage:
            raise CambiumError(
                f"The knowledge file on the org branch {self.name} is damaged. Repair it there, or close its pull "
                "request, then try again."
            )
        return snapshot


def promotion_branch(item_id: str) -> str:
    plain = re.fullmatch(r"[A-Za-z0-9_-]{1,80}", item_id)
    return f"cambium/promote-{item_id if plain else hashlib.sha256(item_id.encode(errors='replace')).hexdigest()[:12]}"


def _has_ended(found: github.Found, item: Item, head: str) -> bool:
    is_its_own = found.finished_at == head if head else found.finished_url == (item.promotion or {}).get("pr")
    return bool(found.finished_url) and is_its_own


def _request(org: GitStore, branch: str, updated: Updated[T], title: str, body: str, warn: Warn) -> Proposal | None:
    if not updated.base:
        return None
    # Asked after the push, since one that was open before it may have merged without the new commit.
    url = github.find(org, branch).open_url
    try:
        if not url:
            url = github.create(org, updated.base, branch, title, body)
        elif updated.pushed and branch != EDITS_BRANCH:
            github.describe(org, url, body)
    except CambiumError as error:
        warn(str(error))
    return Proposal(via="pr", pr_url=url or None, branch=branch)
