"""This lists for the index which items are to be searched now, without parsing them."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cambium.notes.items import SCOPES, Item
from cambium.notes.snapshot import Snapshot
from cambium.runtime import documents
from cambium.stores import saved_snapshot
from cambium.stores.catalog import Catalog, Layer, Origin
from cambium_index.disk.parcel import edition_of
from cambium_index.disk.spans import text_checksum
from cambium_index.document import Document
from cambium_index.serving.follower import Listing


def recipe() -> int:
    """Of the code that turns entries into documents: that module, and those that it imports from."""
    modules = {module for value in vars(documents).values() if (module := inspect.getmodule(value))}
    own = sorted(Path(str(module.__file__)) for module in modules if module.__name__.startswith("cambium"))
    return edition_of(*own, saved_snapshot.edition())


def _layers(catalog: Catalog) -> list[Layer]:
    """Every source of items. Of two that hold an id, the first serves it."""
    stored = (
        Layer(Origin(scope=scope), catalog.snapshots[scope]) for scope in reversed(SCOPES) if scope in catalog.snapshots
    )
    return [*catalog.layers, *stored]


def version(catalog: Catalog) -> tuple[object, ...]:
    followed = getattr(catalog.followed, "version", None) or tuple(
        (origin, snapshot.version) for origin, snapshot in catalog.layers
    )
    return followed, *(snapshot.version for snapshot in catalog.snapshots.values())


def listing(catalog: Catalog) -> Listing:
    """The stamps of the active items that are served. It parses none of them."""
    layers = _layers(catalog)
    earlier: dict[str, list[NDArray[np.uint64]]] = defaultdict(list)  # by prefix, the hashes of ids
    stamps, places = [], []
    for origin, snapshot in layers:
        table = snapshot.items.table
        _, own, keys, _ = np.frombuffer(table.rows, np.uint64).reshape(-1, 4).T
        served = own != 0
        for hiding in earlier[origin.prefix] if len(keys) else ():
            served &= ~_is_among(keys, hiding)
        served[list(table.skipped)] = False
        earlier[origin.prefix] += [keys] if len(keys) else []
        stamps.append(own[served] ^ np.uint64(text_checksum(origin.scope + origin.prefix)))
        places.append(np.flatnonzero(served))
    owners, all_places = np.repeat(np.arange(len(places)), list(map(len, places))), np.concatenate(places)

    def read(wanted: list[int]) -> Iterator[Document]:
        for owner, place in zip(owners[wanted].tolist(), all_places[wanted].tolist(), strict=True):
            origin, snapshot = layers[owner]
            yield documents.document(origin.held(_item(snapshot, place, is_stored=owner >= len(catalog.followed))))

    return Listing(version(catalog), np.concatenate(stamps), read)


def _is_among(hashes: NDArray[np.uint64], others: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """It is `np.isin`, after a table of low bits has ruled most hashes out, which spares sorting them."""
    low_bits = np.zeros(1 << 20, np.bool_)
    low_bits[others & np.uint64(len(low_bits) - 1)] = True
    found: NDArray[np.bool_] = low_bits[hashes & np.uint64(len(low_bits) - 1)]
    found[found] = np.isin(hashes[found], others)
    return found


def _item(snapshot: Snapshot, place: int, *, is_stored: bool) -> Item:
    """A store that was edited under its snapshot raises, and is listed again. What is derived cannot be."""
    if is_stored:
        return snapshot.items.at(place)
    return snapshot.items.found(place) or Item(id=snapshot.items.table.ids[place], content="")
