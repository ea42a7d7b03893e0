"""Bringing a shared store back from damage or from a rewrite, as a new commit; or accepting the rewrite."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

from cambium.base.errors import CambiumError
from cambium.doctor import logs
from cambium.notes.items import Item, Scope
from cambium.notes.snapshot import Draft, Proposal, Snapshot, Warn
from cambium.stores import codec, git_plumbing, kept_back, rewrites
from cambium.stores.git_store import GitStore
from cambium.stores.remote_state import RemoteState
from cambium.stores.scopes import Scopes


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


class Accepted(TypedDict):
    scope: Scope
    commits: list[str]
    item_ids: list[str]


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
    """What is wrong with the store at this commit, or None if it is sound."""
    exists = bool(git_plumbing.blob_id(store.git, tip, codec.FILE_NAME))
    if not tip or (exists and not store.read_at(tip).damage):
        return None
    last_good = next(rewrites.good_versions(store.git, store.read_at, tip), "")
    if not exists and not (last_good and store.read_at(last_good).items.table.ids):
        return None
    return Breakage(
        cause(store.read_at(tip)) if exists else f"{store.name} was deleted, with all of its items.",
        last_good,
        _changes_since(store, last_good, tip) if last_good else [],
    )


def restore(store: GitStore, warn: Warn) -> list[Restored]:
    """Restore a damaged file and any lost commits, and return what was done, which may be nothing."""
    mended = _restore_file(store, warn)
    waits_for_review = mended and mended["status"] != "restored"
    return [done for done in (mended, None if waits_for_review else _restore_loss(store, warn)) if done]


def accept_rewrite(space: Scopes, store: GitStore) -> list[Accepted]:
    """Stop serving what the branch has lost, and drop each ref and copy of ours that holds it."""
    if store.branch.unpublished_tip():
        store.rebase_unpublished()
    with store.writing():
        seen = store.refresh()
        # Even if no item was lost, since caches keep earlier versions, from which a secret may have been purged.
        store.saved_file.unlink(missing_ok=True)
        if not (seen.dropped and seen.has_remote):
            return []
        if loss := store.loss(seen):  # first, so that the command can be run again if this fails
            _erase(space, loss.items.values(), store.read_at(seen.tip))
        # Our pushes move git's own record of the branch, from which a lost sighting would be rebuilt.
        tracking = f"refs/remotes/{store.branch.remote}/{seen.branch}"
        if store.git.resolve(tracking):
            store.git("update-ref", *([tracking, seen.tip] if seen.tip else ["-d", tracking]))
        store.branch.forget(seen.dropped)
    return [Accepted(scope=store.scope, commits=list(loss.commits), item_ids=sorted(loss.items))] if loss else []


def _erase(space: Scopes, lost: Collection[Item], present: Snapshot) -> None:
    """Take what was purged out of the logs, and out of the earlier versions and asks that this clone kept back."""

    def texts(item: Item | None) -> set[str]:
        versions = (item.stored(), *item.history) if item else ()
        said = (version.get(name) for version in versions for name in ("id", "content", "why", "example"))
        return {*(item.asks if item else ()), *(text for text in said if isinstance(text, str))}

    purged = {text for item in lost for text in texts(item) - texts(present.items.get(item.id)) if text}
    logs.erase(space, purged)

    def trim(draft: Draft) -> None:
        for item in lost:
            if record := kept_back.of({"local": draft.base}, item.id):
                history = [entry for entry in record.history if purged.isdisjoint(map(str, entry.values()))]
                is_whole = item.id in present.items and history == record.history
                trimmed = record.changed(history=history if item.id in present.items else [])
                draft.put(trimmed if is_whole else trimmed.without("remarks"))  # they often repeat an earlier body
                kept_back.take_out(draft, record.id, purged if item.id in present.items else record.asks)

    space.local.apply(trim)


def _restore_file(store: GitStore, warn: Warn) -> Restored | None:
    breakage = diagnose(store, store.refresh().tip)
    if not (breakage and breakage.last_good):
        return None

    def plan(seen: RemoteState) -> tuple[Draft, list[str]]:
        if diagnose(store, seen.tip) != breakage:
            raise CambiumError(f"Someone changed {codec.FILE_NAME} meanwhile, so nothing was restored.")
        return Draft(store.read_at(breakage.last_good)), [seen.tip]

    title = f"Restore {codec.FILE_NAME} from {breakage.last_good[:10]}"
    body = f"The file was broken or deleted. This sets aside the changes to it in {breakage.commits}."
    proposal = store.repair(plan, title, body, warn)
    items = len(store.read_at(breakage.last_good).items)
    return _outcome(store, proposal, breakage.last_good, items, breakage.set_aside)


def _restore_loss(store: GitStore, warn: Warn) -> Restored | None:
    """Merge the dropped commits back as parents, by which every other clone sees that its own loss is over."""
    if not (loss := store.loss(store.refresh())):
        return None

    def plan(seen: RemoteState) -> tuple[Draft, list[str]]:
        draft = Draft(store.read_at(seen.tip))
        for commit in loss.commits:
            rewrites.repeat(store.git, store.read_at, draft, seen.tip, commit)
        wanted = [commit for commit in (seen.tip, *reversed(loss.commits)) if commit]
        needed = store.git("merge-base", "--independent", *wanted).split()
        return draft, [commit for commit in dict.fromkeys(wanted) if commit in needed]

    body = "The branch was deleted or rewritten. This brings back what that took, and keeps what was written since."
    proposal = store.repair(plan, f"Restore the knowledge of {loss.names}", body, warn)
    return _outcome(store, proposal, loss.commits[-1], len(loss.items), [])


def _outcome(store: GitStore, proposal: Proposal | None, source: str, items: int, set_aside: list[Commit]) -> Restored:
    done = Restored(scope=store.scope, status="restored", restored_from=source, items=items, set_aside=set_aside)
    if proposal:
        done["status"] = "pr_opened" if proposal["pr_url"] else "branch_pushed"
        done["branch"], done["pr_url"] = proposal["branch"], proposal["pr_url"]
    return done


def _changes_since(store: GitStore, good: str, tip: str) -> list[Commit]:
    """The commits that changed the file, newest first, including those that a bad merge brought in."""
    options = ("--full-history", "--topo-order", "--format=%H%x00%an%x00%as%x00%s")
    lines = store.git("rev-list", *options, f"{good}..{tip}", "--", f":(top){codec.FILE_NAME}").split("\n")
    rows = (line.split("\0") for line in lines if "\0" in line)
    return [Commit(commit=commit, author=author, date=date, subject=subject) for commit, author, date, subject in rows]
