"""A scoped workspace is the view that a limited token gets: only some scopes or projects, or no right to change them.

Nothing is filtered out of a search. What the token may not see is absent from the stores, and so from the catalog, the
index, its word counts and its spelling. A tool that is given such a session has no way to name it.
"""

import threading
from dataclasses import replace
from typing import TYPE_CHECKING

from cambium.base.errors import CambiumError, DamagedStore
from cambium.following.anchored import Anchored
from cambium.following.followed import Followed
from cambium.following.places import digest
from cambium.notes.items import SCOPES, Scope
from cambium.notes.snapshot import Change, Draft, Snapshot, T
from cambium.runtime.other_repos import OtherRepo, OtherRepos
from cambium.runtime.session import Session
from cambium.runtime.workspace import Workspace
from cambium.stores.local import LocalStore
from cambium.stores.syncing import Syncer
from cambium.stores.usage import Journal
from cambium_system.background import Background

if TYPE_CHECKING:
    from cambium.runtime.search import Search

UNREVIEWED = "unreviewed"  # the status of what a read-only token adds; no recall or hook serves it


class _AddOnlyStore(LocalStore):
    """This is local scope for a token that may add to it, such as a need, but may not change what is there."""

    def __init__(self, store: LocalStore, *, is_visible: bool, is_trusted: bool) -> None:
        self._store = store
        self._is_visible = is_visible
        self._is_trusted = is_trusted
        self._empty = Snapshot()

    def snapshot(self) -> Snapshot:
        return self._store.snapshot() if self._is_visible else self._empty

    def apply(self, change: Change[T], message: str = "") -> T:
        result = change(added := Draft(self._empty))

        def add(draft: Draft) -> None:
            for item in filter(None, added.edits.values()):
                if draft.get(item.id):
                    raise CambiumError("The new item's id was taken, and nothing was stored. Try again.")
                draft.put(item if self._is_trusted else item.changed(status=UNREVIEWED))

        try:
            if added.edits:
                self._store.apply(add, message)
        except DamagedStore:  # its message may quote the file
            raise DamagedStore("Nothing was stored, as local scope is damaged. Run `cambium doctor` there.") from None
        return result


class _ReadOnlyJournal(Journal):
    """This shows the clone's recall counts and adds none, since counts choose what hooks show and what is promoted."""

    def record(self, *_: object, **__: object) -> None:
        pass

    judge = record


class ScopedWorkspace(Workspace):
    def __init__(
        self,
        whole: Workspace,
        scopes: frozenset[Scope],
        projects: frozenset[str] | None,
        *,
        writable: bool,
        counted: bool,
    ) -> None:
        """Each part is named, so that one which a workspace gains later is missing here until it has been narrowed."""
        self._whole = whole
        self._scopes = scopes
        self._projects = None if projects is None else {name.casefold() for name in projects}
        self._index_name = _name(scopes, self._projects)
        self.settings, self.clone, self.project, self.agent = whole.settings, whole.clone, whole.project, whole.agent
        self.timeout, self.setup_warnings = whole.timeout, whole.setup_warnings
        self.home = whole.home.for_view(self._index_name, writable=writable)
        # Counts are the clone's, and folding them in must see every store.
        self.journal, self.upkeep = whole.journal if counted else _ReadOnlyJournal(whole.home), whole.upkeep
        self.background, self.fetcher = Background(), whole.fetcher
        sees_local = self._sees("local", whole.project)
        self.local = whole.local
        if not (sees_local and writable):
            self.local = _AddOnlyStore(whole.local, is_visible=sees_local, is_trusted=writable)
        self.shared = {scope: store for scope, store in whole.shared.items() if self._sees(scope, whole.project)}
        self.stores = {"local": self.local, **self.shared}
        # Views that see the same share their index, and all that feeds it.
        self._first = whole.narrowed.setdefault(self._index_name, self) if self._index_name else whole
        if self._first is self:
            self._narrow(whole)
        first = self._first
        self.syncer, self.others = first.syncer, first.others
        self.checkout, self.followed, self.anchored = first.checkout, first.followed, first.anchored
        self._search = None
        self._opening = threading.Lock()

    def _narrow(self, whole: Workspace) -> None:
        self.syncer = Syncer(self.shared.values(), self.settings.sync_seconds, self.background)
        self.syncer.after_fetch = whole.syncer.after_fetch
        self.checkout = whole.remote_checkout if "team" in self.shared else None
        self.followed = Followed(self.checkout, self.settings, self.project, audience=f"-{self._index_name}")
        self.anchored = Anchored(self.checkout, self.project)
        self.others = OtherRepos(self._visible_repos, self.fetcher, self.settings.sync_seconds)

    def _sees(self, scope: Scope, project: str) -> bool:
        """Org scope belongs to no project, so only a limit on scopes hides it."""
        is_named = self._projects is None or project.casefold() in self._projects
        return scope in self._scopes and (scope == "org" or is_named)

    def _visible_repos(self) -> list[OtherRepo]:
        return [repo for repo in self._whole.others.repos if self._sees(repo.origin.scope, repo.origin.project)]

    @property
    def search(self) -> "Search":
        if self._first is not self:
            return self._first.search
        with self._opening:
            if self._search is None:
                from cambium.runtime.search import Search

                loader = self._whole.search.engine.loader
                self._search = Search(self, self.timeout, part=self._index_name, loader=loader)
            return self._search

    def close(self, timeout: float = 0) -> None:
        self.background.close(timeout)


def _name(scopes: frozenset[Scope], projects: set[str] | None) -> str:
    """Return a name for all that a view sees, which is empty if it sees everything."""
    name = "+".join(scope for scope in SCOPES if scope in scopes)
    if projects is not None:
        return f"{name}+{digest(*sorted(projects))}"
    return "" if scopes.issuperset(SCOPES) else name or "nothing"


class ScopedSession(Session):
    def __init__(
        self,
        whole: Session,
        scopes: frozenset[Scope],
        *,
        projects: frozenset[str] | None = None,
        writable: bool = True,
        counted: bool | None = None,
    ) -> None:
        """`whole` must be configured, and stays open when this closes. Recalls are `counted` if it is `writable`,
        unless that is given. A view that lacks a scope or a project reads only what the remotes have.
        """
        super().__init__(whole.folder, overrides=whole.environment, serving=whole.serving)
        state = whole.state()
        assert state.space is not None
        counted = writable if counted is None else counted
        self.space = ScopedWorkspace(state.space, scopes, projects, writable=writable, counted=counted)
        self._state = replace(state, space=self.space)
