"""One worktree, and the disposable caches of what is worked out from it."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from cambium.base.git_command import Git
from cambium.config.home import Clone, Home
from cambium.following.head import Head
from cambium.following.places import digest
from cambium.following.repository import Repository
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores.derived import DerivedStore


class Checkout:
    def __init__(self, clone: Clone, home: Home, git_timeout: float) -> None:
        self.clone = clone
        self.git = Git(clone.worktree, git_timeout)
        self.head = Head(clone, self.git)
        self._home = home
        self._stores: dict[str, DerivedStore] = {}

    def repository(self) -> Repository:
        return Repository(self.clone, self.git)

    def derived(self, name: str, basis: str, state: str, derive: Callable[[Draft], object]) -> Snapshot:
        """`derive` runs when `state` changes. It builds on its last result, unless `basis` has changed too."""
        basis = digest(_code(), basis)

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
                own.hardlink_to(main)  # it is only ever replaced
        return DerivedStore(self._home, own.stem)

    def _file(self, name: str, worktree: Path | None) -> Path:
        return self._home.path / "index" / f"followed-{name}-{digest(str(worktree)) if worktree else '*'}.entries"


@cache
def _code() -> str:
    """What another version of these modules has cached may not be what this one would find."""
    package = Path(__file__).parent.parent
    modules = sorted([*package.glob("following/*.py"), *package.glob("parsers/*.py")])
    return str(zlib.crc32(b"".join(module.read_bytes() for module in modules)))
