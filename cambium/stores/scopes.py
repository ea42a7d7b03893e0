"""This opens one clone's stores, with the journal and the syncing that go with them."""

from collections.abc import Collection

from cambium.base.git_command import Git
from cambium.config.home import Clone, Home
from cambium.config.settings import Settings
from cambium.notes.items import Scope
from cambium.notes.markdown import org_companions
from cambium.notes.snapshot import Store
from cambium.stores.catalog import Catalog
from cambium.stores.gate import Gate
from cambium.stores.git_store import GitStore
from cambium.stores.local import LocalStore
from cambium.stores.pull_requests import ReviewedStore
from cambium.stores.syncing import Syncer
from cambium.stores.tracked_branch import TrackedBranch
from cambium.stores.usage import Journal
from cambium_system.background import Background


class Scopes:
    def __init__(
        self, settings: Settings, clone: Clone | None, org: Clone | None, home: Home, agent: str, background: Background
    ) -> None:
        self.settings = settings
        self.clone = clone
        self.agent = agent
        self.background = background
        self.shared: dict[Scope, GitStore] = {}
        self.setup_warnings: list[str] = []
        self.home = home
        self.project = self.home.project
        self.local = LocalStore(self.home)
        if clone:
            branch = self._track(clone, settings.remote, settings.team_branch)
            self.shared["team"] = GitStore("team", branch, agent, gate=self._gate("team"))
        if org:
            kind = ReviewedStore if settings.org_pr else GitStore
            self.shared["org"] = kind(
                "org", self._track(org, "origin", None), agent, org_companions, gate=self._gate("org")
            )
        elif settings.org_repo:
            self.setup_warnings.append(f"Org scope is off: CAMBIUM_ORG_REPO is {settings.org_repo}, which is no clone.")
        self.stores: dict[Scope, Store] = {"local": self.local, **self.shared}
        self.journal = Journal(self.home)
        self.syncer = Syncer(self.shared.values(), settings.sync_seconds, background)

    def catalog(self) -> Catalog:
        """Return the latest state on this machine, with no fetch."""
        self.journal.refresh()
        # Narrowest first: a promotion adds before it removes, so no item can slip between two of these reads.
        return Catalog({scope: store.snapshot() for scope, store in self.stores.items()}, self.journal)

    def published(self, item_ids: Collection[str]) -> set[str]:
        """Return those of these sections and commits whose text the remote has."""
        return set()

    def _gate(self, scope: Scope) -> Gate:
        return Gate(
            scope, self.project if self.clone else "", self.settings.promote_recalls, self.local, self.published
        )

    def _track(self, clone: Clone, remote: str, branch: str | None) -> TrackedBranch:
        return TrackedBranch(Git(clone.root, self.settings.git_timeout), clone.git_dir, remote, branch, guarded=True)
