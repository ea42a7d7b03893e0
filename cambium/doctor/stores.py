"""Checks of the stores, their remotes, and the writes that are still on their way to them."""

import shlex
from collections.abc import Iterator

from cambium.base import limits
from cambium.base.git_command import GitError
from cambium.base.text import counted, one_line
from cambium.doctor import restoring
from cambium.doctor.finding import Finding, broken, ok, warning
from cambium.notes.snapshot import Snapshot
from cambium.runtime.workspace import Workspace
from cambium.stores import codec, git_plumbing
from cambium.stores.git_store import GitStore

_NEARLY_FULL = 0.8


def check_local(space: Workspace) -> Iterator[Finding]:
    snapshot = space.local.snapshot()
    if snapshot.damage:
        remedy = f"Mend {space.local.path} by hand. Local scope has no history to restore from."
        yield broken("local store", restoring.cause(snapshot), remedy)
    else:
        yield from _contents("local store", snapshot, "in the file")


def check_shared(store: GitStore) -> Iterator[Finding]:
    """The remote's own tip is read, without making it the copy that the clone serves."""
    check, seen, remote = f"{store.scope} remote", store.branch.sighting(), store.branch.remote
    tip = seen.tip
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
            tip = found.tip
            yield from _check_remote(check, store, found)
    yield from _check_file(f"{store.scope} store", store, tip)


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


def _check_remote(check: str, store: GitStore, found: git_plumbing.RemoteBranch) -> Iterator[Finding]:
    seen, remote = store.branch.sighting(), store.branch.remote
    if seen.unpublished:
        yield warning(
            check, "Writes that were made while there was no remote are not on it yet.", "Run `cambium sync`."
        )
    elif seen.tip and seen.has_remote and not found.tip:
        command = shlex.join(["git", "push", remote, f"{seen.tip}:refs/heads/{seen.branch}"])
        remedy = f"If that was a mistake, run `{command}` in {store.git.folder}. If not, run `cambium sync`."
        yield broken(check, f"The branch {seen.branch} has been deleted from {remote}.", remedy)
        return
    if not found.tip:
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
    if (size := sum(len(entry.text) for entry in snapshot.entries)) > _NEARLY_FULL * limits.SHARED_FILE_BYTES:
        detail = f"{codec.FILE_NAME} has {size >> 20} MB, and writes stop at {limits.SHARED_FILE_BYTES >> 20} MB."
        yield warning(check, detail, "Remove deprecated items from it in a commit.")


def _contents(check: str, snapshot: Snapshot, where: str) -> Iterator[Finding]:
    yield ok(check, f"{counted(len(snapshot.items), 'item')}.")
    for line in snapshot.warnings:
        yield warning(check, line, f"Mend or remove the entry {where}.")
