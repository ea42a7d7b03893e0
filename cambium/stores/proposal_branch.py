"""A branch of the org repo that holds changes for review, kept on top of the default branch."""

from typing import Generic, NamedTuple

from cambium.base.errors import CambiumError
from cambium.base.git_command import GitError
from cambium.notes.merging import replay
from cambium.notes.snapshot import Change, Draft, Snapshot, T
from cambium.stores import git_plumbing, github
from cambium.stores.git_packing import pack_when_due
from cambium.stores.git_plumbing import Patch
from cambium.stores.git_push import Race
from cambium.stores.git_store import GitStore, Repair
from cambium.stores.remote_state import RemoteState

_FORK_TRAILER = "Built-On"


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

    def update(self, change: Change[T], message: str, *, rewrite: bool = False, rebuild: bool = False) -> Updated[T]:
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
                result = change(draft)
                contents = org.contents(draft, base.tip, rewrite=rewrite)
                if not contents:
                    return Updated(result)
                if draft.edits == proposed and not rebuild:
                    if not self._alters(change, base.tip, rewrite=rewrite):
                        return Updated(result)
                    has_it = proposed or (live and git_plumbing.holds(self._git, live, contents))
                    if has_it and not self.conflicts(base.tip, live):
                        return Updated(result, base.branch)
                if rebuild and not (live and self.conflicts(base.tip, live)):  # another clone was quicker
                    return Updated(result)
                is_current = self._git.contains(live, base.tip) and not self._is_outdated(base.tip, live)
                patch = Patch(contents, [live if is_current else base.tip])
                text = f"{message}\n\n{_FORK_TRAILER}: {base.tip}"
                commit = git_plumbing.commit_files(self._git, patch, text, org.agent)
                if race.push(self.name, commit, head, self.head):
                    pack_when_due(self._git, org.branch.git_dir, commit)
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
                commit = git_plumbing.commit_files(self._git, patch, message, org.agent)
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

    def _alters(self, change: Change[T], base: str, *, rewrite: bool) -> bool:
        alone = Draft(self._org.snapshot_at(base))
        change(alone)
        return bool(self._org.contents(alone, base, rewrite=rewrite))

    def _draft(self, base: RemoteState, head: str) -> Draft:
        """The default branch as it would be after a merge."""
        draft = self._org.draft_at(base)
        if head:
            replay(draft, self._org.read_at(self._fork(base.tip, head)), self._read(head))
        return draft

    def _fork(self, base: str, head: str) -> str:
        if self._is_outdated(base, head):
            return self._built_on(head)
        return self._git.fork_point(base, head) or self._git.resolve(f"{head}^^{{commit}}")

    def _is_outdated(self, base: str, head: str) -> bool:
        """Whether it builds on a commit that the default branch lacks, or that a shallow clone cannot find there.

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
