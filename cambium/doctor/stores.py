"""Checks of the stores, their remotes, and the writes that are still on their way to them."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.base.git_command import OLDEST_GIT, Git, GitError
from cambium.base.text import counted, one_line
from cambium.doctor import restoring
from cambium.doctor.finding import Finding, broken, ok, warning
from cambium.notes.entries import SIZE
from cambium.notes.snapshot import Snapshot
from cambium.runtime.workspace import Workspace
from cambium.stores import codec, git_plumbing
from cambium.stores.gate import holds_private_past
from cambium.stores.git_push import clash_remedy
from cambium.stores.git_store import GitStore
from cambium.stores.remote_state import RemoteState
from cambium.stores.rewrites import Loss

_NEARLY_FULL = 0.8
_VERSION_SECONDS = 25


def check_git() -> Iterator[Finding]:
    """Check git's version. This needs no clone, since a git that is too old finds none."""
    oldest = ".".join(map(str, OLDEST_GIT))
    try:
        said = Git(Path("/"), _VERSION_SECONDS).attempt("version")
    except GitError as error:
        yield broken("git", str(error), f"Cambium needs git {oldest} or later.")
        return
    version = re.search(r"(\d+)\.(\d+)\S*", said.text)
    if version and (int(version[1]), int(version[2])) >= OLDEST_GIT:
        yield ok("git", f"This is git {version[0]}; the oldest that Cambium supports is {oldest}.")
    else:
        found = f"This is git {version[0]}" if version else f"git gave no version ({said.reason})"
        yield broken("git", f"{found}, and Cambium needs {oldest} or later.", "Put a newer git on PATH.")


def check_local(space: Workspace) -> Iterator[Finding]:
    snapshot = space.local.snapshot()
    if snapshot.damage:
        remedy = f"Mend {space.local.path} by hand. Local scope has no history to restore from."
        yield broken("local store", restoring.cause(snapshot), remedy)
    else:
        yield from _contents("local store", snapshot, "in the file")
    if not space.local.file.is_settled and not _settles(space):
        detail = f"No copy can be kept in {space.home.copies}, so `git clean -x` would delete the local items."
        yield warning("local store", detail, "Make that folder writable.")


def _settles(space: Workspace) -> bool:
    """Whether the copy is up to date once any write that is under way has ended."""
    with space.local.file.locked():
        return space.local.file.is_settled


def check_shared(store: GitStore) -> Iterator[Finding]:
    """Check the remote and the file at its tip, without making that the copy that the clone serves."""
    check, seen, remote = f"{store.scope} remote", store.branch.remote_state(), store.branch.remote
    if not git_plumbing.has_remote(store.git, remote):
        detail = f"{store.git.folder} has no remote named {remote}, so {store.scope} scope is in this clone alone."
        yield warning(check, detail, f"Run `git remote add {remote} URL` there, then `cambium sync`.")
    else:
        try:
            found = git_plumbing.fetch_branch(store.git, remote, store.branch.name)
        except GitError as error:
            remedy = f"Check the network and your access, with `git ls-remote {remote}` in {store.git.folder}."
            yield broken(check, f"It cannot be reached, so writes fail and the last copy is served: {error}", remedy)
        else:
            dropped = store.branch.dropped_by(found.tip, seen)
            seen = seen.model_copy(update={"branch": found.name, "tip": found.tip, "dropped": dropped})
            if not store.loss(seen):
                yield from _check_remote(check, store, found)
    if loss := store.loss(seen):
        yield broken(check, loss.describe(store.scope, seen.branch, remote), _loss_remedy(store, seen, loss))
    yield from _check_file(f"{store.scope} store", store, seen.tip)


def _loss_remedy(store: GitStore, seen: RemoteState, loss: Loss) -> str:
    ways = "`cambium doctor --restore`"
    if loss.deleted and len(loss.commits) == 1:
        command = shlex.join(["git", "push", store.branch.remote, f"{loss.commits[0]}:refs/heads/{seen.branch}"])
        ways = f"`{command}` in {store.git.folder}, or {ways}"
    return (
        f"If that was a mistake, run {ways}. If it was meant, as when a secret was purged, run "
        "`cambium doctor --accept-rewrite` in each clone."
    )


def check_promotions(space: Workspace) -> Iterator[Finding]:
    catalog = space.catalog()
    held_twice = [held.item.id for held in catalog.active("team", "org") if len(list(catalog.copies(held.item.id))) > 1]
    if held_twice:
        yield warning(
            "promotions",
            f"A narrower scope still has a copy of {counted(len(held_twice), 'item')}: "
            f"{one_line(', '.join(held_twice), 120)}.",
            "Run `cambium sync`, then `cambium promote ID` for each that remains, to merge the copies.",
        )


def check_counts(space: Workspace) -> Iterator[Finding]:
    waiting = f"The counts of {counted(space.upkeep.owed('team'), 'team item')} are waiting to be pushed."
    if fault := space.upkeep.count_fault:
        yield warning("recall counts", f"{waiting} {fault}", "Run `cambium sync`. They are kept until it works.")
    else:
        yield ok("recall counts", waiting if space.upkeep.owed("team") else "None is waiting to be pushed.")


def retry_counts(space: Workspace) -> None:
    """Push the waiting counts, so that the report does not blame the fault that was just mended."""
    if space.upkeep.count_fault:
        with suppress(CambiumError):  # check_counts gives the new reason
            space.upkeep.fold("team")


def _check_remote(check: str, store: GitStore, found: git_plumbing.RemoteBranch) -> Iterator[Finding]:
    seen, remote = store.branch.remote_state(), store.branch.remote
    if seen.unpublished:
        yield warning(
            check, "Writes that were made while there was no remote are not on it yet.", "Run `cambium sync`."
        )
    if not found.tip:
        if clash := git_plumbing.name_clash(store.git, remote, found.name):
            yield broken(check, f"Nothing can be promoted: {clash}.", clash_remedy(store.scope))
        else:
            yield ok(check, f"{remote} answers. The first promotion creates the branch {found.name}.")
        return
    # A dry run signs in for writing, and sends nothing.
    refspec = f"{found.tip}:refs/heads/cambium-doctor"
    pushed = store.git.attempt("push", "--dry-run", "--no-verify", "--no-follow-tags", "--", remote, refspec)
    if pushed.ok:
        yield ok(check, f"{remote} answers, and {found.name} is at {found.tip[:10]}.")
    else:
        remedy = "Get push rights, unless this clone is only meant to read."
        yield warning(check, f"{remote} can be read, but not pushed to: {pushed.reason}", remedy)


def _check_file(check: str, store: GitStore, tip: str) -> Iterator[Finding]:
    if breakage := restoring.diagnose(store, tip):
        yield broken(check, breakage.cause, breakage.remedy)
        return
    snapshot = store.read_at(tip)
    yield from _contents(check, snapshot, "in a commit")
    if leaked := [item.id for item in snapshot.items.values() if holds_private_past(item)]:
        yield warning(
            check,
            f"The asks or history of {counted(len(leaked), 'item')} appear to hold a secret or a personal address, "
            f"as release 0.1.0 could share: {one_line(', '.join(leaked), 120)}.",
            "Run `cambium revise ID --forget`, with `--ask` for each ask to keep. Replace any secret, as git keeps it.",
        )
    if (size := sum(snapshot.items.table.column(SIZE))) > _NEARLY_FULL * limits.SHARED_FILE_BYTES:
        detail = f"{codec.FILE_NAME} has {size >> 20} MB, and writes stop at {limits.SHARED_FILE_BYTES >> 20} MB."
        yield warning(check, detail, "Remove deprecated items from it in a commit.")


def _contents(check: str, snapshot: Snapshot, where: str) -> Iterator[Finding]:
    yield ok(check, f"{counted(len(snapshot.items), 'item')}.")
    for line in snapshot.warnings:
        yield warning(check, line, f"Mend or remove the entry {where}.")
