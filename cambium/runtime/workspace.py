"""Everything that one configuration opens: its stores, journal, search and background work."""

import threading
from typing import TYPE_CHECKING

from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.config.config_file import Configuration
from cambium.config.home import Clone, Home
from cambium.notes.items import Scope
from cambium.notes.markdown import org_companions
from cambium.notes.snapshot import Store
from cambium.stores.catalog import Catalog
from cambium.stores.git_store import GitStore
from cambium.stores.local import LocalStore
from cambium.stores.syncing import Syncer
from cambium.stores.tracked_branch import TrackedBranch
from cambium.stores.usage import Journal
from cambium.writing.upkeep import Upkeep

if TYPE_CHECKING:
    from cambium.runtime.search import Search


class Workspace:
    def __init__(self, configuration: Configuration, org: Clone | None, agent: str, patience: float) -> None:
        """`patience` is how many seconds a recall may wait for a model that is loading, or for a few vectors."""
        self.settings = settings = configuration.settings
        self.clone = configuration.clone
        self.agent = agent
        self.patience = patience
        self.shared: dict[Scope, GitStore] = {}
        self.setup_warnings: list[str] = []
        if self.clone:
            self.home = Home.of(self.clone)
            self.shared["team"] = GitStore(
                "team", self._track(self.clone, settings.remote, settings.team_branch), agent
            )
        elif org:  # a bot with no project keeps its own state out of the org repo's worktree
            self.home = Home(org.git_dir / "cambium" / "home", org.root.name.removesuffix(".git"))
        else:
            raise CambiumError("There is neither a project clone nor an org clone.")
        if org:
            self.shared["org"] = GitStore("org", self._track(org, "origin", None), agent, org_companions)
            self.shared["org"].publishes = not settings.org_pr
        elif settings.org_repo:
            self.setup_warnings.append(f"Org scope is off: CAMBIUM_ORG_REPO is {settings.org_repo}, which is no clone.")
        self.project = self.home.project
        self.local = LocalStore(self.home)
        self.stores: dict[Scope, Store] = {"local": self.local, **self.shared}
        self.journal = Journal(self.home)
        self.upkeep = Upkeep(self)
        self.syncer = Syncer(self.shared.values(), settings.sync_seconds, self.upkeep.after_fetch)
        self._search: Search | None = None
        self._opening = threading.Lock()

    def catalog(self) -> Catalog:
        """The latest state on this machine, with no fetch."""
        self.journal.refresh()
        # Narrowest first: a promotion adds before it removes, so no item can slip between two of these reads.
        return Catalog({scope: store.snapshot() for scope, store in self.stores.items()}, self.journal)

    @property
    def search(self) -> "Search":
        """Opened on first use, so that a call which does not search loads no index and no model."""
        with self._opening:
            if self._search is None:
                from cambium.runtime.search import Search

                self._search = Search(self.home, self.settings, self.catalog, self.patience)
            return self._search

    def warm_up(self) -> None:
        """Do now what the first recall would otherwise wait for."""
        self.syncer.start_due()
        self.upkeep.start()  # an earlier process may have left recall counts in the journal
        self.search.warm_up()

    def close(self) -> None:
        if self._search:
            self._search.close()
        self.upkeep.close()

    def _track(self, clone: Clone, remote: str, branch: str | None) -> TrackedBranch:
        return TrackedBranch(Git(clone.root, self.settings.git_timeout), clone.git_dir, remote, branch)
