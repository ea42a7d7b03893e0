"""A workspace that holds only some scopes, for a caller who must not see the others.

Nothing is filtered out of a search: the other scopes are absent from the stores, and so from the catalog, the index,
its word counts and its spelling. A tool that is given such a session has no way to name them.
"""

import threading
from dataclasses import replace
from typing import TYPE_CHECKING

from cambium.base.errors import CambiumError, DamagedStore
from cambium.config.home import Home
from cambium.config.kept_file import Join, KeptFile, joined_lines
from cambium.following.anchored import Anchored
from cambium.following.checkout import Checkout
from cambium.following.followed import Followed
from cambium.notes.items import SCOPES, Scope
from cambium.notes.snapshot import Change, Draft, Snapshot, T
from cambium.runtime.session import Session
from cambium.runtime.workspace import Workspace
from cambium.stores.local import LocalStore
from cambium.stores.syncing import Syncer
from cambium_system.background import Background

if TYPE_CHECKING:
    from cambium.runtime.search import Search


class _DropBox(LocalStore):
    """Local scope for one who may add to it, such as a need, but always finds it empty."""

    def __init__(self, store: LocalStore) -> None:
        self._store = store
        self._empty = Snapshot()

    def snapshot(self) -> Snapshot:
        return self._empty

    def apply(self, change: Change[T], message: str = "") -> T:
        result = change(added := Draft(self._empty))

        def add(draft: Draft) -> None:
            for item in filter(None, added.edits.values()):
                if draft.get(item.id):
                    raise CambiumError("The new item's id was taken, and nothing was stored. Try again.")
                draft.put(item)

        try:
            if added.edits:
                self._store.apply(add, message)
        except DamagedStore:  # its message may quote the file
            raise DamagedStore("Nothing was stored, as local scope is damaged. Run `cambium doctor` there.") from None
        return result


class _OwnLogs(Home):
    """Other callers' queries may quote what they can see, so this view reads back only its own."""

    wider: Home

    def __init__(self, home: Home, name: str) -> None:
        vars(self).update(vars(home))
        self.wider = home
        self._name = name

    def kept(self, name: str, join: Join = joined_lines) -> KeptFile:
        return self.wider.kept(f"{self._name}.{name}", join)

    def take_warnings(self) -> list[str]:
        return []


class ScopedWorkspace(Workspace):
    def __init__(self, whole: Workspace, scopes: frozenset[Scope]) -> None:
        """Each part is named, so that one which a workspace gains later is missing here until it has been narrowed."""
        self._whole = whole
        self._name = "+".join(scope for scope in SCOPES if scope in scopes)
        self.settings, self.clone, self.project, self.agent = whole.settings, whole.clone, whole.project, whole.agent
        self.timeout, self.setup_warnings = whole.timeout, whole.setup_warnings
        # Counts are the clone's, and folding them in must see every store.
        self.journal, self.upkeep = whole.journal, whole.upkeep
        self.background = Background()
        self.home = _OwnLogs(whole.home, self._name)
        self.local = whole.local if "local" in scopes else _DropBox(whole.local)
        self.shared = {scope: store for scope, store in whole.shared.items() if scope in scopes}
        self.stores = {"local": self.local, **self.shared}
        self.syncer = Syncer(self.shared.values(), self.settings.sync_seconds, self.background)
        self.syncer.after_fetch = whole.syncer.after_fetch
        self.checkout = Checkout(self.clone, whole.home, self.settings.git_timeout) if self.clone else None
        self.followed = Followed(self.checkout if "team" in scopes else None, self.settings, self.project)
        self.anchored = Anchored(self.checkout, self.project)
        self._search = None
        self._opening = threading.Lock()

    @property
    def search(self) -> "Search":
        with self._opening:
            if self._search is None:
                from cambium.runtime.search import Search

                self._search = Search(self, self.timeout, part=self._name, loader=self._whole.search.engine.loader)
            return self._search


class ScopedSession(Session):
    def __init__(
        self, whole: Session, scopes: frozenset[Scope], *, projects: frozenset[str] | None = None, writable: bool = True
    ) -> None:
        """`whole` must be configured. Closing this one leaves it open."""
        super().__init__(whole.folder, overrides=whole.environment, serving=whole.serving)
        state = whole.state()
        assert state.space is not None
        self.space = ScopedWorkspace(state.space, scopes)
        self._state = replace(state, space=self.space)
