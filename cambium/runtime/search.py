"""Keeps the index in step with the stores, whoever changed them."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from cambium.notes.items import SCOPES, Item, Scope, ScopedItem
from cambium.notes.snapshot import Snapshot
from cambium.runtime import documents
from cambium.stores import saved_snapshot
from cambium.stores.catalog import Catalog
from cambium.stores.scopes import Scopes
from cambium_index.disk.parcel import edition_of
from cambium_index.disk.spans import text_checksum
from cambium_index.document import Document
from cambium_index.serving.engine import Engine
from cambium_index.serving.follower import Follower, Listing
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
        folder = SegmentFolder(home.path / "index", f"{text_checksum(view + part):016x}", _recipe(), home.create)
        follower = Follower(folder, lambda: _listing(scopes.catalog()), background)
        loader = loader or ModelLoader(settings.model, settings.cache, background)
        self.engine = Engine(follower, loader, home.path / "calibrations", background, timeout=timeout)

    def follow(self) -> Catalog:
        """Bring the index up to the stores' present state, and return that state."""
        catalog = self._catalog()
        if _version(catalog) == self.engine.follower.version:
            return catalog
        self.engine.follower.follow()
        return self._catalog()

    def warm_up(self) -> None:
        self.engine.start()
        self.follow()
        self.engine.embed_in_background()


def _recipe() -> int:
    """Of the code that turns entries into documents: that module, and those that it imports from."""
    modules = {module for value in vars(documents).values() if (module := inspect.getmodule(value))}
    own = sorted(Path(str(module.__file__)) for module in modules if module.__name__.startswith("cambium"))
    return edition_of(*own, saved_snapshot.edition())


def _sources(catalog: Catalog) -> list[tuple[Scope, Snapshot]]:
    """Of two that hold an id, the first serves it."""
    stored = [(scope, catalog.snapshots[scope]) for scope in reversed(SCOPES) if scope in catalog.snapshots]
    return [*(("team", snapshot) for snapshot in catalog.followed), *stored]


def _version(catalog: Catalog) -> tuple[int, ...]:
    return tuple(
        snapshot.version for snapshots in (catalog.followed, catalog.snapshots.values()) for snapshot in snapshots
    )


def _listing(catalog: Catalog) -> Listing:
    """The stamps of the active items that are served. It parses none of them."""
    sources = _sources(catalog)
    hidden = np.empty(0, dtype=np.uint64)
    stamps, places = [], []
    for scope, snapshot in sources:
        table = snapshot.items.table
        _, own, keys, _ = np.frombuffer(table.rows, np.uint64).reshape(-1, 4).T
        served = own != 0
        if len(hidden):  # sorted, so that the search is quick
            order = np.argsort(keys)
            served[order[hidden[hidden.searchsorted(keys[order]) % len(hidden)] == keys[order]]] = False
        served[list(table.skipped)] = False
        hidden = np.sort(np.concatenate([hidden, keys]))
        stamps.append(own[served] ^ np.uint64(text_checksum(scope)))
        places.append(np.flatnonzero(served))
    owners, all_places = np.repeat(np.arange(len(places)), list(map(len, places))), np.concatenate(places)

    def read(wanted: list[int]) -> Iterator[Document]:
        for owner, place in zip(owners[wanted].tolist(), all_places[wanted].tolist(), strict=True):
            scope, snapshot = sources[owner]
            yield documents.document(
                ScopedItem(scope, _item(snapshot, place, is_stored=owner >= len(catalog.followed)))
            )

    return Listing(_version(catalog), np.concatenate(stamps), read)


def _item(snapshot: Snapshot, place: int, *, is_stored: bool) -> Item:
    """A store that was edited under its snapshot raises, and is listed again. What is derived cannot be."""
    if is_stored:
        return snapshot.items.at(place)
    return snapshot.items.found(place) or Item(id=snapshot.items.table.ids[place], content="")
