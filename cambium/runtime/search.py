"""This keeps the index in step with the stores, whoever changed them."""

from contextlib import suppress

import xxhash

from cambium.runtime import listing
from cambium.stores.catalog import Catalog
from cambium.stores.scopes import Scopes
from cambium_index.serving.engine import Engine
from cambium_index.serving.index_sync import IndexSync
from cambium_index.serving.model_loader import ModelLoader
from cambium_index.storage.folder import IndexFolder


class Search:
    def __init__(self, scopes: Scopes, timeout: float, *, part: str = "", loader: ModelLoader | None = None) -> None:
        """`part` names a view that lacks some scopes, which borrows the whole one's `loader`."""
        home, settings, background = scopes.home, scopes.settings, scopes.background
        with suppress(OSError):  # on a read-only disk, what is not saved yet lives in memory
            home.create()
        self._catalog = scopes.catalog
        view = repr((scopes.clone and scopes.clone.worktree, settings.org_repo, settings.remote, settings.team_branch))
        # A view that lacks some scopes shares no segment with the others, whose words would count in its statistics.
        recipe = listing.recipe(), part, settings.other_repos
        folder = IndexFolder(home.path / "index", xxhash.xxh32_hexdigest(ascii(view).encode()), recipe, home.create)
        sync = IndexSync(folder, lambda: listing.listing(scopes.catalog()), background)
        loader = loader or ModelLoader(settings.model, settings.cache, background)
        self.engine = Engine(sync, loader, home.calibrations, background, timeout=timeout)

    def follow(self) -> Catalog:
        """Bring the index up to the stores' present state, and return that state."""
        catalog = self._catalog()
        if listing.version(catalog) == self.engine.corpus.listing.version:
            return catalog
        self.engine.sync.follow()
        return self._catalog()

    def warm_up(self) -> None:
        self.engine.start()
        self.follow()
        self.engine.embed_in_background()
