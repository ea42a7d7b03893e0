"""This finds items that say nearly the same, or the same with another value."""

import logging
from typing import TYPE_CHECKING

from cambium.base.text import encodable
from cambium.notes.items import Item, ScopedItem
from cambium.recall import dismissals
from cambium.runtime.call import Call
from cambium.runtime.workspace import Workspace
from cambium.stores.catalog import Catalog

if TYPE_CHECKING:
    from cambium_index.compare.similarity import Likeness

_log = logging.getLogger(__name__)


def stored_like(call: Call, item: Item) -> list[ScopedItem]:
    """Give the active items like one that is about to be stored, most alike first. It is advice, so it never fails."""
    try:
        return [held for held, likeness in compared_with(call.space, item) if likeness.alike]
    except Exception as error:
        _log.exception("The search for similar items failed")
        call.warn(f"Similar items were not looked for ({type(error).__name__}). Run `cambium doctor`.")
        return []


def compared_with(space: Workspace, item: Item) -> list[tuple[ScopedItem, "Likeness"]]:
    """Give the nearest items, alike or not, among those on this machine: a capture waits for no fetch."""
    from cambium.runtime.documents import document
    from cambium_index.compare.similarity import neighbours

    space.search.engine.start()
    catalog = space.search.follow()
    found = neighbours(
        space.search.engine,
        document(ScopedItem("local", item)),
        lambda key: item.content if key == item.id else _content(catalog, key),
    )
    return [(held, likeness) for likeness in found if (held := catalog.get(likeness.key)) and held.item.active]


def likely_duplicates(call: Call, limit: int, *, dismissed: bool = False) -> list[tuple[ScopedItem, ScopedItem]]:
    """Give pairs of active stored items, the newer first and the most alike pair leading: dismissed ones, or others."""
    from cambium.runtime.documents import STORED
    from cambium_index.compare.duplicates import likeliest

    catalog = call.read(searchable=True)
    known = dismissals.read(call.space.home)
    pairs = likeliest(call.space.search.engine, lambda key: _content(catalog, key), limit + len(known), STORED)
    held = [(newer, older) for one, other in pairs if (newer := catalog.get(one)) and (older := catalog.get(other))]
    return [pair for pair in held if (dismissals.of_items(pair[0].item, pair[1].item) in known) == dismissed][:limit]


def _content(catalog: Catalog, item_id: str) -> str:
    """Another thread may have indexed an item since the catalog was read."""
    held = catalog.get(item_id)
    return str(encodable(held.item.content)) if held else ""
