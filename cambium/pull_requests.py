"""Pull-request mode: org changes go to a branch that is built on the default branch's tip, never to that branch."""

import hashlib
import random
import re
import time
from collections.abc import Callable
from typing import Literal, TypedDict

from cambium import github, markdown
from cambium.errors import CambiumError
from cambium.items import Item
from cambium.merging import merged
from cambium.stores import git_plumbing
from cambium.stores.git_command import GitError
from cambium.stores.git_store import GitStore
from cambium.stores.snapshot import Change, Draft, T

EDITS_BRANCH = "cambium/generalize"
_ATTEMPTS = 12


class Proposal(TypedDict):
    via: Literal["pr"]
    pr_url: str | None  # None while the branch is pushed but has no pull request
    branch: str


def promotion_branch(item_id: str) -> str:
    plain = re.fullmatch(r"[A-Za-z0-9_-]{1,80}", item_id)
    return f"cambium/promote-{item_id if plain else hashlib.sha256(item_id.encode(errors='replace')).hexdigest()[:12]}"


def propose_promotion(org: GitStore, item: Item, warn: Callable[[str], None]) -> tuple[Item, Proposal | None]:
    def add(draft: Draft) -> Item:
        # What the team holds now replaces an earlier proposal of the same item.
        return draft.put(merged(draft.base.items.get(item.id), item))

    branch = promotion_branch(item.id)
    title = f"Promote {branch.removeprefix('cambium/promote-')} to org knowledge"
    return _propose(org, branch, add, title, title, "\n".join(markdown.item_lines(item)), warn)


def propose_edit(
    org: GitStore, change: Change[T], message: str, warn: Callable[[str], None], *, rewrite: bool = False
) -> tuple[T, Proposal | None]:
    body = "Edits to org knowledge. Further edits join this pull request while it is open."
    return _propose(org, EDITS_BRANCH, change, message, "Update org knowledge", body, warn, rewrite=rewrite)


def keep_mergeable(org: GitStore, pending_ids: list[str]) -> None:
    """Rebuild the branches that no longer merge cleanly. The others stay as they are, and keep their approvals."""
    with org.writing():
        base = org.refresh()
        for branch in [*map(promotion_branch, pending_ids), EDITS_BRANCH] if base.has_remote and base.tip else []:
            head = git_plumbing.fetch_branch(org.git, org.branch.remote, branch).tip
            conflicts = head and not org.git.attempt("merge-tree", "--write-tree", base.tip, head).ok
            if conflicts and github.find(org, branch).finished_at != head:
                _push_branch(org, branch, lambda draft: None, "Rebuild on the default branch")


def _propose(
    org: GitStore,
    branch: str,
    change: Change[T],
    message: str,
    title: str,
    body: str,
    warn: Callable[[str], None],
    *,
    rewrite: bool = False,
) -> tuple[T, Proposal | None]:
    with org.writing():
        result, base = _push_branch(org, branch, change, message, rewrite=rewrite)
        if not base:
            return result, None
        try:
            url = github.find(org, branch).open_url or github.create(org, base, branch, title, body)
        except CambiumError as error:
            warn(str(error))
            url = None
    return result, Proposal(via="pr", pr_url=url, branch=branch)


def _push_branch(
    org: GitStore, branch: str, change: Change[T], message: str, *, rewrite: bool = False
) -> tuple[T, str]:
    """The change's result and the default branch's name, which is "" if there is nothing to propose."""
    git, remote = org.git, org.branch.remote
    for attempt in range(_ATTEMPTS):
        base = org.refresh()
        if not (base.has_remote and base.tip):
            raise CambiumError(
                "Pull-request mode needs an org remote whose default branch has a commit. Push one, then try again."
            )
        head = git_plumbing.fetch_branch(git, remote, branch).tip
        draft = Draft(org.snapshot_at(base.tip))
        # The edits of a pull request that was closed were turned down, and must not come back with the next one.
        if head and github.find(org, branch).finished_at != head:
            _replay(org, draft, base.tip, head)
        result = change(draft)
        contents = org.contents(draft, base.tip, rewrite=rewrite)
        if not contents:
            return result, ""
        if head and git.contains(head, base.tip) and git_plumbing.holds(git, head, contents):
            return result, base.branch
        commit = git_plumbing.commit_files(git, base.tip, contents, message, org.agent)
        pushed = git_plumbing.push(git, remote, branch, commit, head)
        if pushed.ok or git_plumbing.fetch_branch(git, remote, branch).tip == commit:
            return result, base.branch
        if not git_plumbing.was_contended(pushed):
            raise GitError(f"The org remote did not take the branch {branch}: {git_plumbing.push_reason(pushed)}")
        time.sleep(random.uniform(0, min(1.0, 0.1 * 2**attempt)))
    raise GitError(f"The branch {branch} stayed busy, and nothing was written. Try again.")


def _replay(org: GitStore, draft: Draft, base: str, head: str) -> None:
    """Repeat, item by item, what the branch has changed since it forked."""
    fork = Draft(org.read_at(org.git.attempt("merge-base", base, head).text))
    for item in Draft(org.read_at(head)).base.items.values():
        before, current = fork.get(item.id), draft.get(item.id)
        if item != before and (current or not before):
            draft.put(item if current == before else merged(current, item))
