"""This lists for the index which items are to be searched now, without parsing them."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cambium.notes.items import SCOPES, Item, Scope, ScopedItem
from cambium.notes.snapshot import Snapshot
from cambium.runtime import documents
from cambium.stores import saved_snapshot
from cambium.stores.catalog import Catalog
from cambium_index.disk.parcel import edition_of
from cambium_index.disk.spans import text_checksum
from cambium_index.document import Document
from cambium_index.serving.follower import Listing


def recipe() -> int:
    """Of the code that turns entries into documents: that module, and those that it imports from."""
    modules = {module for value in vars(documents).values() if (module := inspect.getmodule(value))}
    own = sorted(Path(str(module.__file__)) for module in modules if module.__name__.startswith("cambium"))
    return edition_of(*own, saved_snapshot.edition())


def _sources(catalog: Catalog) -> list[tuple[Scope, Snapshot]]:
    """Of two that hold an id, the first serves it."""
    stored = [(scope, catalog.snapshots[scope]) for scope in reversed(SCOPES) if scope in catalog.snapshots]
    return [*(("team", snapshot) for snapshot in catalog.followed), *stored]


def version(catalog: Catalog) -> tuple[int, ...]:
    return tuple(
        snapshot.version for snapshots in (catalog.followed, catalog.snapshots.values()) for snapshot in snapshots
    )


def listing(catalog: Catalog) -> Listing:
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

    return Listing(version(catalog), np.concatenate(stamps), read)


def _item(snapshot: Snapshot, place: int, *, is_stored: bool) -> Item:
    """A store that was edited under its snapshot raises, and is listed again. What is derived cannot be."""
    if is_stored:
        return snapshot.items.at(place)
    return snapshot.items.found(place) or Item(id=snapshot.items.table.ids[place], content="")
