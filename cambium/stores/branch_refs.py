"""The private refs that keep a tracked branch's commits from garbage collection."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from cambium.base.git_command import Git

SEEN = "seen"
UNPUBLISHED = "unpublished"
_DROPPED = "dropped/"


class BranchRefs:
    """The refs of one tracked branch. Whoever changes one holds a lock of ours."""

    def __init__(self, git: Git, git_dir: Path, key: str) -> None:
        self._git = git
        self._git_dir = git_dir
        self.prefix = f"refs/cambium/{key}/"

    def read(self) -> dict[str, str]:
        rows = self._git("for-each-ref", "--format=%(refname:lstrip=3) %(objectname)", self.prefix).splitlines()
        return dict(row.split() for row in rows)

    def update(self, commits: Mapping[str, str]) -> None:
        """Point each ref at its commit, or delete it if that is empty."""
        if not commits:
            return
        for name in commits:  # git's lock on our ref can only be a killed process's
            (self._git_dir / f"{self.prefix}{name}.lock").unlink(missing_ok=True)
        orders = (f"{'update' if new else 'delete'} {self.prefix}{name} {new}".strip() for name, new in commits.items())
        self._git("update-ref", "--stdin", stdin="".join(f"{order}\n" for order in orders).encode())

    def hold(self, tip: str, dropped: Iterable[str]) -> None:
        self.update({_DROPPED + commit: commit for commit in dropped})  # first, since a kill may come between the two
        if tip:
            self.update({SEEN: tip})

    def let_go(self, tip: str, dropped: Iterable[str]) -> None:
        """Delete every ref but those that hold these commits and any unpublished writes."""
        wanted = {UNPUBLISHED, *([SEEN] if tip else ()), *(_DROPPED + commit for commit in dropped)}
        self.update({name: "" for name in self.read() if name not in wanted})


def dropped_in(refs: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(commit for name, commit in refs.items() if name.startswith(_DROPPED))
