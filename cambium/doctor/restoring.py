"""Bringing a shared store back from its last good commit, as a new commit. No history is rewritten."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

from cambium.base.errors import CambiumError
from cambium.notes.items import Scope
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores import codec, git_plumbing, github
from cambium.stores.git_push import Race
from cambium.stores.git_store import GitStore
from cambium.stores.proposal_branch import ProposalBranch
from cambium.stores.tracked_branch import Sighting

RESTORE_BRANCH = "cambium/restore"


class Commit(TypedDict):
    commit: str
    author: str
    date: str
    subject: str


class Restored(TypedDict):
    scope: Scope
    status: Literal["restored", "pr_opened", "branch_pushed"]
    restored_from: str
    items: int
    set_aside: list[Commit]
    branch: NotRequired[str]
    pr_url: NotRequired[str | None]


@dataclass(frozen=True)
class Breakage:
    cause: str
    last_good: str  # "" if this clone has no such commit
    set_aside: list[Commit]

    @property
    def remedy(self) -> str:
        if not self.last_good:
            return (
                f"Mend {codec.FILE_NAME} in a commit: no commit here has a good one. "
                "If the clone is shallow, `git fetch --unshallow` may find one."
            )
        return (
            f"Run `cambium doctor --restore` to go back to commit {self.last_good[:10]}, which sets aside the changes "
            f"of {self.commits}. Or mend the file in a commit."
        )

    @property
    def commits(self) -> str:
        return ", ".join(commit["commit"][:10] for commit in self.set_aside)


def cause(damaged: Snapshot) -> str:
    """What is wrong, without the general advice that follows it."""
    return damaged.damage.partition(" It is not served")[0]


def diagnose(store: GitStore, tip: str) -> Breakage | None:
    """None if the store is sound at this commit."""
    exists = bool(git_plumbing.blob_id(store.git, tip, codec.FILE_NAME))
    if not tip or (exists and not store.read_at(tip).damage):
        return None
    versions = store.git("rev-list", "--first-parent", tip, "--", f":(top){codec.FILE_NAME}").split()
    last_good = next((commit for commit in versions if _is_good(store, commit)), "")
    if not exists and not (last_good and store.read_at(last_good).entries):
        return None
    return Breakage(
        cause(store.read_at(tip)) if exists else f"{store.name} was deleted, with all of its items.",
        last_good,
        _changes_since(store, last_good, tip) if last_good else [],
    )


def restore(store: GitStore, warn: Callable[[str], None]) -> Restored | None:
    """None if there is nothing to restore, or nothing to restore it from."""
    seen = store.refresh()
    breakage = diagnose(store, seen.tip)
    if not (breakage and breakage.last_good):
        return None
    title = f"Restore {codec.FILE_NAME} from {breakage.last_good[:10]}"
    body = f"The file was broken or deleted. This sets aside the changes to it in {breakage.commits}."

    def build(current: Sighting) -> tuple[None, Mapping[str, bytes]]:
        if diagnose(store, current.tip) != breakage:
            raise CambiumError(f"Someone changed {codec.FILE_NAME} meanwhile, so nothing was restored.")
        draft = Draft(store.read_at(breakage.last_good))
        if current.has_remote and store.publishes:  # the commit will stand for them
            store.replay_unpublished(draft, current.tip)
        data = codec.encode(draft, store.name)[0]
        return None, {codec.FILE_NAME: data} | store.contents(draft, current.tip, rewrite=True)

    done = Restored(
        scope=store.scope,
        status="restored",
        restored_from=breakage.last_good,
        items=len(store.read_at(breakage.last_good).items),
        set_aside=breakage.set_aside,
    )
    if store.publishes or not seen.has_remote:
        store.commit(build, f"{title}\n\n{body}")
        return done
    _push_for_review(store, build, f"{title}\n\n{body}")
    try:
        url = github.find(store, RESTORE_BRANCH).open_url or github.create(
            store, seen.branch, RESTORE_BRANCH, title, body
        )
    except CambiumError as error:
        warn(str(error))
        return {**done, "status": "branch_pushed", "branch": RESTORE_BRANCH, "pr_url": None}
    return {**done, "status": "pr_opened", "branch": RESTORE_BRANCH, "pr_url": url}


def _push_for_review(
    store: GitStore, build: Callable[[Sighting], tuple[None, Mapping[str, bytes]]], message: str
) -> None:
    git, find_head = store.git, ProposalBranch(store, RESTORE_BRANCH).head
    race = Race(git, store.branch.remote, store.scope)
    with store.writing():
        while True:
            base, head = store.refresh(), find_head()
            _, contents = build(base)
            if git.contains(head, base.tip) and git_plumbing.holds(git, head, contents):
                return  # pushing it again would cost it its approvals
            commit = git_plumbing.commit_files(git, base.tip, contents, message, store.agent)
            if race.push(RESTORE_BRANCH, commit, head, find_head):
                return


def _is_good(store: GitStore, commit: str) -> bool:
    return bool(git_plumbing.blob_id(store.git, commit, codec.FILE_NAME)) and not store.read_at(commit).damage


def _changes_since(store: GitStore, good: str, tip: str) -> list[Commit]:
    """With the commits that a bad merge brought in, newest first."""
    options = ("--full-history", "--topo-order", "--no-commit-header", "--format=%H%x00%an%x00%as%x00%s")
    lines = store.git("rev-list", *options, f"{good}..{tip}", "--", f":(top){codec.FILE_NAME}").split("\n")
    rows = (line.split("\0") for line in lines if line)
    return [Commit(commit=commit, author=author, date=date, subject=subject) for commit, author, date, subject in rows]
