"""A checkout is one clone at the commit that is followed, with the disposable caches of what is derived from it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cambium.base.git_command import Git
from cambium.config.home import Clone, Home
from cambium.following.head import Head
from cambium.following.places import digest
from cambium.following.repository import Repository
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores.item_cache import DerivedStore
from cambium.stores.tracked_branch import TrackedBranch

# Raise this whenever the same commit would give other items, so that users' caches are rebuilt. A test guards it.
FORMAT_VERSION = 3


class Checkout:
    """This follows a worktree's HEAD. Its caches are in `home`, which may belong to another clone."""

    def __init__(self, clone: Clone, home: Home, git_timeout: float) -> None:
        self.clone = clone
        self.git = Git(clone.worktree, git_timeout)
        self.head = Head(clone, self.git)
        # This is None if uncommitted files are no concern of the caller's, or must not be shown.
        self.worktree = _worktree(clone)
        self.home = home
        self.remote = ""  # empty unless it is chosen here, and not by the settings
        self._stores: dict[str, DerivedStore] = {}

    def commit(self) -> str:
        """Return the commit that is followed, or an empty string if there is none yet."""
        return self.head.commit()

    def fetched(self) -> str:
        """Return a commit that the remote is known to have, though no ref of git's may say so yet."""
        return ""

    def repository(self) -> Repository:
        return Repository(self.clone, self.git)

    def derived(self, name: str, basis: str, state: str, derive: Callable[[Draft], object]) -> Snapshot:
        """Return a cache. `derive` runs when `state` changes, and builds on its last result unless `basis` did too."""
        basis = digest(str(FORMAT_VERSION), basis)

        def run(draft: Draft) -> None:
            # Values are replaced and never edited, so they need not be copied, which would take longer than the work.
            kept, draft.base = draft.base.other_keys, replace(draft.base, other_keys={})
            if kept.get("basis") != basis:
                kept = {"basis": basis}
                for item_id in draft.base.items:
                    draft.remove(item_id)
            draft.other_keys.update(kept)
            derive(draft)

        if name not in self._stores:
            self._stores.setdefault(name, self._opened(name))
        return self._stores[name].at(digest(basis, state), run)

    def _opened(self, name: str) -> DerivedStore:
        """Worktrees share one .cambium/. A new one starts from the main one's cache, and clears away dead ones'."""
        own, main = (self._file(name, folder) for folder in (self.clone.worktree, self.clone.root))
        with suppress(OSError):
            if own != main and not own.exists():
                listed = self.git.attempt("worktree", "list", "--porcelain").text.splitlines()
                living = {self._file(name, Path(line.removeprefix("worktree "))) for line in listed}
                for file in set(own.parent.glob(self._file(name, None).name)) - living - {main}:
                    file.unlink()
        return DerivedStore(self.home, own.stem, like=main.stem)

    def _file(self, name: str, worktree: Path | None) -> Path:
        return self.home.path / "index" / f"followed-{name}-{digest(str(worktree)) if worktree else '*'}.entries"


class RemoteCheckout(Checkout):
    """This follows the remote's default branch as last fetched. A clone with no remote has only its HEAD to offer."""

    def __init__(self, clone: Clone, home: Home, branch: TrackedBranch) -> None:
        super().__init__(clone, home, branch.git.timeout)
        self.branch = branch
        self.remote = branch.remote
        self.worktree = None

    def commit(self) -> str:
        seen = self.branch.remote_state()
        return seen.last if seen.has_remote else self.head.commit()

    def fetched(self) -> str:
        return self.branch.remote_state().last

    def _opened(self, name: str) -> DerivedStore:
        own = f"remote-{name}-{digest(type(self).__name__, str(self.clone.worktree))}"
        return DerivedStore(self.home, own, like=self._file(name, self.clone.worktree).stem)


class ServerCheckout(RemoteCheckout):
    """This follows the remote's default branch as if someone pulled it, unless HEAD has commits of its own."""

    _chosen = ("", ""), ""

    def commit(self) -> str:
        both, known = (self.head.commit(), super().commit()), self._chosen
        if both != known[0]:
            head, tip = both
            # After a force push, HEAD is no ancestor of the tip, but git's own ref shows that it came from the remote.
            pulled = f"refs/remotes/{self.remote}/{self.branch.remote_state().branch}"
            is_behind = tip and (not head or any(self.repository().continues(one, head) for one in (tip, pulled)))
            known = self._chosen = both, tip if is_behind else head
            self.worktree = _worktree(self.clone) if known[1] == head else None
        return known[1]


def _worktree(clone: Clone) -> Path | None:
    return None if clone.worktree == clone.git_dir else clone.worktree


def default_branch(clone: Clone, remote: str, git_timeout: float) -> TrackedBranch:
    """Track the default branch of this remote, or of whichever remote the clone has in its place."""
    git = Git(clone.root, git_timeout)
    names = git.attempt("remote").text.splitlines()
    chosen = next((name for name in (remote, "origin", *names) if name in names), remote)
    return TrackedBranch(git, clone.git_dir, chosen, None)
