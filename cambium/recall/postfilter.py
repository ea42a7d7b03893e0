"""What the stores know about hits that the index does not: exact copies, refuted answers and disputed items."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from cambium.notes import copies, succession
from cambium.notes.items import SCOPES, ScopedItem
from cambium.recall import feedback
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog

if TYPE_CHECKING:
    from cambium_index.document import Hit

SPARE_HITS = 25  # to ask the index for, beyond the limit

Found = tuple["Hit", ScopedItem]


@dataclass
class Sifted:
    found: list[Found] = field(default_factory=list)
    refuted: tuple[str, ...] = ()
    disputed: set[str] = field(default_factory=set)


def sift(call: Call, catalog: Catalog, query: str, hits: Iterable["Hit"], limit: int) -> Sifted:
    """The best `limit` hits that are to be served. A refuted one goes last, and is no longer confident."""
    sifted = Sifted()
    groups: dict[copies.Key, list[Found]] = {}
    refuted: dict[copies.Key, bool] = {}
    for hit in hits:
        # Another thread may have moved the index on since the catalog was read.
        held = catalog.get(hit.key)
        if not held or not held.item.active or succession.arrived(held, catalog.get):
            continue
        key = copies.key(held.item)
        if key not in groups and len(groups) - sum(refuted.values()) >= limit:
            break
        groups.setdefault(key, []).append((hit, held))
        if hit.confident and hit.key != query.strip() and not refuted.get(key):
            refuted[key] = feedback.is_refuted(call, held.item, query)

    for key in sorted(groups, key=lambda key: refuted.get(key, False)):
        best, held = groups[key][0][0], _served(query, [held for _, held in groups[key]])
        hit = replace(best, key=held.item.id)
        if refuted.get(key):
            hit = replace(hit, relevance=0.0, confident=False)
            sifted.refuted += tuple(copy.key for copy, _ in groups[key])
        sifted.found.append((hit, held))
    del sifted.found[limit:]
    _mark_disputed(call, catalog, sifted)
    return sifted


def once(listed: Iterable[ScopedItem]) -> list[ScopedItem]:
    """In the same order, with exact copies given once."""
    groups: dict[copies.Key, list[ScopedItem]] = {}
    for held in listed:
        groups.setdefault(copies.key(held.item), []).append(held)
    return [_served("", group) for group in groups.values()]


def warn_of_disputes(call: Call, item_ids: list[str]) -> None:
    catalog = call.space.catalog()
    for held in filter(None, map(catalog.get, item_ids)):
        for dispute in succession.open_disputes(held.item, catalog.get)[-1:]:
            call.warn(_dispute_warning(held, dispute.by, dispute.id))


def _served(query: str, group: list[ScopedItem]) -> ScopedItem:
    if len(group) == 1:
        return group[0]

    def order(held: ScopedItem) -> tuple[object, ...]:
        is_replaced = any(held.item.id in other.item.replaced_ids for other in group)
        return held.item.id not in query, is_replaced, -SCOPES.index(held.scope), *copies.best_first(held.item)

    return min(group, key=order)


def _mark_disputed(call: Call, catalog: Catalog, sifted: Sifted) -> None:
    # The mark itself may have been refused by the remote, or wait in a pull request.
    heirs = {old: held.item for _, held in sifted.found for old in held.item.replaced_ids if held.item.id != old}
    for hit, held in sifted.found:
        item = held.item
        disputes = [(dispute.by, dispute.id) for dispute in succession.open_disputes(item, catalog.get)]
        if (heir := heirs.get(item.id)) and not succession.was_upheld(item, heir):
            disputes.append((heir.created_by, heir.id))
        if disputes:
            sifted.disputed.add(item.id)
        if disputes and hit.confident:
            call.warn(_dispute_warning(held, *disputes[-1]))


def _dispute_warning(held: ScopedItem, by: str, heir_id: str) -> str:
    return f"{held.item.id} is disputed: {by or 'someone'} has a replacement, {heir_id}, not yet in {held.scope} scope."
