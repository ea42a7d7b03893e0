"""Pull-request mode: org changes go to a branch that is built on the default branch's tip, never to that branch."""

import hashlib
import re

from cambium.base.errors import CambiumError
from cambium.base.git_command import GitTimeoutError
from cambium.notes.items import Item
from cambium.notes.merging import admitted
from cambium.notes.snapshot import Change, Draft, Proposal, T, Warn
from cambium.stores import github
from cambium.stores.git_store import GitStore, Repair
from cambium.stores.proposal_branch import ProposalBranch, Updated

EDITS_BRANCH = "cambium/generalize"
RESTORE_BRANCH = "cambium/restore"
_EDITS_BODY = "Edits to org knowledge. Further edits join this pull request while it is open."


def promotion_branch(item_id: str) -> str:
    plain = re.fullmatch(r"[A-Za-z0-9_-]{1,80}", item_id)
    return f"cambium/promote-{item_id if plain else hashlib.sha256(item_id.encode(errors='replace')).hexdigest()[:12]}"


def propose_promotion(org: GitStore, item: Item, warn: Warn, *, repeated: bool = False) -> tuple[Item, Proposal | None]:
    """`repeated` says that the team copy is as it was when it was last proposed."""

    def add(draft: Draft) -> Item:
        earlier = draft.get(item.id)
        if repeated and earlier and earlier.content == item.content:
            return earlier  # new time stamps alone would cost it its approvals
        # What the team holds now replaces an earlier proposal of the same item.
        return admitted(draft, draft.base.items.get(item.id), item)

    branch = promotion_branch(item.id)
    title = f"Promote {branch.removeprefix('cambium/promote-')} to org knowledge"
    updated = ProposalBranch(org, branch).update(add, title)
    return updated.result, _request(org, branch, updated, title, github.promotion_body(updated.result), warn)


def propose_edit(
    org: GitStore, change: Change[T], message: str, warn: Warn, *, rewrite: bool = False
) -> tuple[T, Proposal | None]:
    updated = ProposalBranch(org, EDITS_BRANCH).update(change, message, rewrite=rewrite)
    return updated.result, _request(org, EDITS_BRANCH, updated, "Update org knowledge", _EDITS_BODY, warn)


def propose_repair(org: GitStore, plan: Repair, title: str, body: str, warn: Warn) -> Proposal | None:
    updated = ProposalBranch(org, RESTORE_BRANCH).replace(plan, f"{title}\n\n{body}")
    return _request(org, RESTORE_BRANCH, updated, title, body, warn)


def propose_unpublished(org: GitStore, warn: Warn) -> None:
    """Send what was written to the org clone while it had no remote, and before this mode was on, for review."""
    if org.branch.unpublished_tip() and (base := org.refresh()).has_remote:
        propose_edit(org, lambda draft: org.replay_unpublished(draft, base), "Publish one clone's knowledge", warn)
        with org.writing():
            org.branch.forget_unpublished()
        org.refresh()


def follow_up(org: GitStore, pending: list[Item]) -> tuple[list[Item], list[str]]:
    """Rebuild the branches that no longer merge cleanly; the others stay as they are, and keep their approvals.

    Returns the pending items whose pull requests ended without them, and the reason for each branch that failed.
    """
    base = org.refresh()
    if not (base.has_remote and base.tip):
        return [], []
    ended, faults = [], []
    for name, item in ({promotion_branch(item.id): item for item in pending} | {EDITS_BRANCH: None}).items():
        branch = ProposalBranch(org, name)
        try:
            head = branch.head()
            if item and _has_ended(github.find(org, name), item, head):
                ended.append(item)
            elif head and branch.conflicts(base.tip, head):
                branch.update(lambda draft: None, "Rebuild on the default branch", rebuild=True)
        except GitTimeoutError:
            raise
        except CambiumError as error:  # one bad branch must not hold up the others
            faults.append(str(error))
    merged_since = Draft(org.snapshot_at(org.refresh().tip)).base.items if ended else {}
    return [item for item in ended if item.id not in merged_since], faults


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
