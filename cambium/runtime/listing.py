"""Lists for the index which items are to be searched now, without parsing them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from cambium.notes.entries import ID_HASH, SEARCH_HASH, Outdated, hash_of
from cambium.notes.items import SCOPES
from cambium.runtime import documents
from cambium.stores import item_cache, kept_back
from cambium.stores.catalog import Catalog, Layer, Origin
from cambium_index.document import Damaged, Document, Listing


def recipe() -> int:
    return item_cache.FORMAT_VERSION


def version(catalog: Catalog) -> tuple[object, ...]:
    return getattr(catalog.followed, "version", None), *(snapshot.version for snapshot in catalog.snapshots.values())


def listing(catalog: Catalog) -> Listing:
    """The content hashes of the active items that are served, with a way to read their documents."""
    layers = _layers(catalog)
    earlier: dict[str, list[NDArray[np.uint64]]] = defaultdict(list)  # by prefix, the hashes of ids
    hashes, places = [], []
    for origin, snapshot in layers:
        table = snapshot.items.table
        own, ids = (np.asarray(table.column(number), np.uint64) for number in (SEARCH_HASH, ID_HASH))
        served = own != 0
        if len(ids):
            for hiding in earlier[origin.prefix]:
                served &= ~_is_among(ids, hiding)
            earlier[origin.prefix].append(ids)
        served[list(table.skipped)] = False
        hashes.append(own[served] ^ np.uint64(hash_of(origin.scope + origin.prefix)))
        places.append(np.flatnonzero(served))
    owners, all_places = np.repeat(np.arange(len(places)), list(map(len, places))), np.concatenate(places)

    def read(wanted: list[int]) -> Iterator[Document]:
        found = zip(owners[wanted].tolist(), all_places[wanted].tolist(), strict=True)
        try:
            for owner, run in groupby(found, lambda pair: pair[0]):
                origin, snapshot = layers[owner]
                items = snapshot.items.at((place for _, place in run), exactly=True)
                yield from (documents.document(origin.held(item)) for item in items)
        except Outdated as error:  # the index then asks for a new listing
            raise Damaged from error

    return Listing(version(catalog), np.concatenate(hashes), read)


def _layers(catalog: Catalog) -> list[Layer]:
    """Every source of items. Of two that hold an id, the first serves it."""
    stored = [(scope, catalog.snapshots[scope]) for scope in reversed(SCOPES) if scope in catalog.snapshots]
    own = [*kept_back.overlays(catalog.snapshots), *stored]
    return [*catalog.followed, *(Layer(Origin(scope=scope), snapshot) for scope, snapshot in own)]


def _is_among(hashes: NDArray[np.uint64], others: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """It is `np.isin`, after a table of low bits has ruled most hashes out, which spares sorting them."""
    low_bits = np.zeros(1 << 20, np.bool_)
    low_bits[others & np.uint64(len(low_bits) - 1)] = True
    found: NDArray[np.bool_] = low_bits[hashes & np.uint64(len(low_bits) - 1)]
    found[found] = np.isin(hashes[found], others)
    return found
