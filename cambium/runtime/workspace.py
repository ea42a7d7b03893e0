"""A workspace is everything that one configuration opens: its scopes, what it follows, and the search over them."""

import threading
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from cambium.config.config_file import Configuration
from cambium.config.home import Clone, Home
from cambium.following.anchored import Anchored
from cambium.following.catalog import following
from cambium.following.checkout import Checkout, RemoteCheckout, ServerCheckout, default_branch
from cambium.following.followed import Followed
from cambium.runtime.other_repos import OtherRepos, configured
from cambium.stores.catalog import Catalog
from cambium.stores.scopes import Scopes
from cambium.stores.syncing import Fetcher
from cambium.stores.tracked_branch import TrackedBranch
from cambium.writing.upkeep import Upkeep
from cambium_system.background import Background

if TYPE_CHECKING:
    from cambium.runtime.search import Search


class Workspace(Scopes):
    def __init__(
        self,
        configuration: Configuration,
        org: Clone | None,
        home: Home,
        agent: str,
        timeout: float,
        *,
        follows_remote: bool = False,
    ) -> None:
        """`timeout` is how many seconds a recall may wait for a model that is loading, or for a few vectors.

        With `follows_remote`, the project's docs and history move on with its remote's default branch.
        """
        super().__init__(configuration.settings, configuration.clone, org, home, agent, Background())
        self.timeout = timeout
        self.narrowed: dict[str, Workspace] = {}  # the first limited view of each set of scopes and projects
        self._default_branch: TrackedBranch | None = None  # of the project's own remote, once it is followed
        self._index_name = "server" if follows_remote else ""
        self.checkout: Checkout | None = None
        if self.clone and follows_remote:
            self.checkout = ServerCheckout(self.clone, self.home, self._tracked(self.clone))
        elif self.clone:
            self.checkout = Checkout(self.clone, self.home, self.settings.git_timeout)
        self.followed = Followed(self.checkout, self.settings, self.project)
        self.anchored = Anchored(self.checkout, self.project)
        self.fetcher = Fetcher(self._followed_branches, self.settings.sync_seconds, self.background)
        self.others = OtherRepos(lambda: configured(self, org), self.fetcher, self.settings.sync_seconds)
        self.upkeep = Upkeep(self)
        self.syncer.after_fetch = self.upkeep.after_fetch
        self._search: Search | None = None
        self._opening = threading.Lock()

    def catalog(self) -> Catalog:
        return following(super().catalog(), self.followed.view, self.others.now)

    def published(self, item_ids: Collection[str]) -> set[str]:
        return self.followed.published(item_ids)

    @property
    def projects(self) -> list[str]:
        """These are the names of the repositories that are served, the own one first."""
        return [*[self.project] * ("team" in self.stores), *(repo.origin.project for repo in self.others.repos)]

    @cached_property
    def remote_checkout(self) -> RemoteCheckout | None:
        """This is the project as its remote has it, for callers who must not see unpushed work."""
        return RemoteCheckout(self.clone, self.home, self._tracked(self.clone)) if self.clone else None

    def _tracked(self, clone: Clone) -> TrackedBranch:
        if self._default_branch is None:
            self._default_branch = default_branch(clone, self.settings.remote, self.settings.git_timeout)
        return self._default_branch

    def _followed_branches(self) -> list[TrackedBranch]:
        return [*filter(None, [self._default_branch]), *(one for repo in self.others.repos for one in repo.branches)]

    @property
    def search(self) -> "Search":
        """This is opened on first use, so that a call which does not search loads no index and no model."""
        with self._opening:
            if self._search is None:
                from cambium.runtime.search import Search

                self._search = Search(self, self.timeout, part=self._index_name)
            return self._search

    def warm_up(self) -> None:
        """Do now what the first recall would otherwise wait for."""
        self.syncer.start_due()
        self.fetcher.start_due()
        self.upkeep.start()  # an earlier process may have left recall counts in the journal
        self.search.warm_up()

    def close(self, timeout: float = 0) -> None:
        """Once it returns, nothing writes to the clone. `timeout` gives unfinished work that many seconds more."""
        self.syncer.put_off_slow_fetches()
        self.fetcher.put_off_slow_fetches()
        self.background.close(timeout)
        self.home.close()
