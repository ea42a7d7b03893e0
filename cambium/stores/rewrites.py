"""These functions find what a shared store lost when its branch was deleted, rewound or rewritten."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.base.text import counted
from cambium.notes.items import Item
from cambium.notes.merging import replay, substance
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores import codec, git_plumbing

ReadAt = Callable[[str], Snapshot]


@dataclass(frozen=True)
class Loss:
    commits: tuple[str, ...]  # the former tips that hold it, oldest first
    items: Mapping[str, Item]  # as they would be without it
    deleted: bool  # there is no branch at all

    def describe(self, scope: str, branch: str, remote: str) -> str:
        happened = "has been deleted from" if self.deleted else "has been rewound or rewritten on"
        return (
            f"The {scope} branch {branch} {happened} {remote}, which took away {counted(len(self.items), 'item')} or "
            f"changes to them. This clone keeps serving them from commit {self.names}."
        )

    @property
    def names(self) -> str:
        return ", ".join(commit[:10] for commit in self.commits)


class WithholdingDraft(Draft):
    """This draft refuses lost items, since an edit to the remote's copy would not build on what its author saw."""

    withheld: Mapping[str, Item] = {}
    reason = ""

    def get(self, item_id: str) -> Item | None:
        if item_id in self.withheld:
            raise CambiumError(f"{item_id} cannot be changed for now. {self.reason}")
        return super().get(item_id)


def find_loss(git: Git, read_at: ReadAt, tip: str, dropped: tuple[str, ...]) -> Loss | None:
    """Return what the dropped commits said and the branch no longer does. Counts and removals are not missed."""
    commits: list[str] = []
    lost: dict[str, Item] = {}
    whole = Draft(present := read_at(tip))
    for commit in dropped:
        if not git.resolve(f"{commit}^{{commit}}") or _was_carried_over(git, commit, tip):
            continue
        repeat(git, read_at, alone := Draft(present), tip, commit)
        if missed := [item_id for item_id, item in alone.edits.items() if _differs(item, present.items.get(item_id))]:
            commits.append(commit)
            repeat(git, read_at, whole, tip, commit)
            lost |= {item_id: item for item_id in [*lost, *missed] if (item := whole.get(item_id))}
    return Loss(tuple(commits), lost, deleted=not tip) if commits else None


def repeat(git: Git, read_at: ReadAt, draft: Draft, tip: str, commit: str) -> None:
    """Do again, on a draft of `tip`, what `commit` has and `tip` lacks."""
    fork = next(good_versions(git, read_at, git.fork_point(tip, commit)), "")
    head = read_at(next(good_versions(git, read_at, commit), ""))
    replay(draft, read_at(fork), head, keep_edits=True)
    draft.other_keys.update({**head.other_keys, **draft.other_keys})


def good_versions(git: Git, read_at: ReadAt, tip: str) -> Iterator[str]:
    """Yield the commits of the first-parent history that wrote a readable file, newest first."""
    for commit in git("rev-list", "--first-parent", tip, "--", f":(top){codec.FILE_NAME}").split() if tip else ():
        if git_plumbing.blob_id(git, commit, codec.FILE_NAME) and not read_at(commit).damage:
            yield commit


def _was_carried_over(git: Git, commit: str, tip: str) -> bool:
    """Say whether the commit's file is in the new history too, as it is after a squash or a rebase."""
    if not (tip and (blob := git_plumbing.blob_id(git, commit, codec.FILE_NAME))):
        return False
    newer = git("rev-list", f"{commit}..{tip}").split()
    files = "".join(f"{later}:{codec.FILE_NAME}\n" for later in newer).encode()
    return blob in git("cat-file", "--batch-check=%(objectname)", stdin=files).split()


def _differs(item: Item | None, present: Item | None) -> bool:
    return item is not None and (present is None or substance(item) != substance(present))
