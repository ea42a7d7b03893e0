"""Everything that one configuration opens: its scopes, and the search and background work on top of them."""

import threading
from typing import TYPE_CHECKING

from cambium.config.config_file import Configuration
from cambium.config.home import Clone
from cambium.following.anchored import Anchored
from cambium.following.catalog import following
from cambium.following.checkout import Checkout
from cambium.following.followed import Followed
from cambium.stores.catalog import Catalog
from cambium.stores.scopes import Scopes
from cambium.writing.upkeep import Upkeep
from cambium_system.background import Background

if TYPE_CHECKING:
    from cambium.runtime.search import Search


class Workspace(Scopes):
    def __init__(self, configuration: Configuration, org: Clone | None, agent: str, timeout: float) -> None:
        """`timeout` is how many seconds a recall may wait for a model that is loading, or for a few vectors."""
        super().__init__(configuration.settings, configuration.clone, org, agent, Background())
        self.timeout = timeout
        self.checkout = Checkout(self.clone, self.home, self.settings.git_timeout) if self.clone else None
        self.followed = Followed(self.checkout, self.settings, self.project)
        self.anchored = Anchored(self.checkout, self.project)
        self.upkeep = Upkeep(self)
        self.syncer.after_fetch = self.upkeep.after_fetch
        self._search: Search | None = None
        self._opening = threading.Lock()

    def catalog(self) -> Catalog:
        return following(super().catalog(), self.followed.view)

    @property
    def search(self) -> "Search":
        """Opened on first use, so that a call which does not search loads no index and no model."""
        with self._opening:
            if self._search is None:
                from cambium.runtime.search import Search

                self._search = Search(self, self.timeout)
            return self._search

    def warm_up(self) -> None:
        """Do now what the first recall would otherwise wait for."""
        self.syncer.start_due()
        self.upkeep.start()  # an earlier process may have left recall counts in the journal
        self.search.warm_up()

    def close(self, timeout: float = 0) -> None:
        """Once it returns, nothing writes to the clone. `timeout` gives unfinished work that many seconds more."""
        self.syncer.put_off_slow_fetches()
        self.background.close(timeout)
