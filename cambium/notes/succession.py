"""A shared item that a newer one is to replace is disputed, until the newer one arrives in its scope."""

from collections.abc import Callable

from cambium.notes import lifecycle
from cambium.notes.items import Dispute, Held, Item
from cambium.notes.snapshot import Draft

Lookup = Callable[[str], Held | None]


def disputed(item: Item, successor_id: str, by: str, at: str) -> Item:
    if any(dispute.id == successor_id for dispute in item.disputes):
        return item
    return item.changed(disputes=[*item.disputes, Dispute(id=successor_id, by=by, at=at)], updated_at=at)


def superseded(item: Item, successor_id: str, by: str, at: str) -> Item:
    settled = item.changed(disputes=[]) if item.disputes else item
    return lifecycle.deprecated(settled, by, at, f"Superseded by {successor_id}", successor_id)


def retire_replaced(draft: Draft, arriving: Item) -> None:
    """Retire what an item replaces, in the change that first brings it into the same store."""
    for old in filter(None, map(draft.get, arriving.replaced_ids)):
        if old.active and old.id != arriving.id:
            draft.put(superseded(old, arriving.id, arriving.created_by, arriving.updated_at))


def challenger(dispute: Dispute, lookup: Lookup) -> Held | None:
    """The item that now carries the dispute. None if it is in someone else's clone."""
    held, passed = lookup(dispute.id), {dispute.id}
    while held and not held.item.active and (heir := held.item.superseded_by) and heir not in passed:
        passed.add(heir)
        held = lookup(heir)
    return held


def open_disputes(item: Item, lookup: Lookup) -> list[Dispute]:
    """Without those whose replacement was itself retired, or merged into the item."""
    return [
        dispute
        for dispute in item.disputes
        if (held := challenger(dispute, lookup)) is None or (held.item.active and held.item.id != item.id)
    ]


def arrived(held: Held, lookup: Lookup) -> Item | None:
    """The replacement, if it is shared as widely already: a release that knows no disputes may have promoted it."""
    for dispute in open_disputes(held.item, lookup):
        if (heir := challenger(dispute, lookup)) and heir.scope in (held.scope, "org"):
            return heir.item
    return None
