"""Keeps the index in step with the stores, whoever changed them."""

from contextlib import suppress

from cambium.runtime import listing
from cambium.stores.catalog import Catalog
from cambium.stores.scopes import Scopes
from cambium_index.disk.spans import text_checksum
from cambium_index.serving.engine import Engine
from cambium_index.serving.follower import Follower
from cambium_index.serving.model_loader import ModelLoader
from cambium_index.storage.folder import SegmentFolder


class Search:
    def __init__(self, scopes: Scopes, timeout: float, *, part: str = "", loader: ModelLoader | None = None) -> None:
        """`part` names a view that lacks some scopes, which borrows the whole one's `loader`."""
        home, settings, background = scopes.home, scopes.settings, scopes.background
        with suppress(OSError):  # on a read-only disk, what is not saved yet lives in memory
            home.create()
        self._catalog = scopes.catalog
        view = repr((scopes.clone and scopes.clone.worktree, settings.org_repo, settings.remote, settings.team_branch))
        folder = SegmentFolder(home.path / "index", f"{text_checksum(view + part):016x}", listing.recipe(), home.create)
        follower = Follower(folder, lambda: listing.listing(scopes.catalog()), background)
        loader = loader or ModelLoader(settings.model, settings.cache, background)
        self.engine = Engine(follower, loader, home.path / "calibrations", background, timeout=timeout)

    def follow(self) -> Catalog:
        """Bring the index up to the stores' present state, and return that state."""
        catalog = self._catalog()
        if listing.version(catalog) == self.engine.follower.version:
            return catalog
        self.engine.follower.follow()
        return self._catalog()

    def warm_up(self) -> None:
        self.engine.start()
        self.follow()
        self.engine.embed_in_background()
