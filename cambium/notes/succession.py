"""A shared item that a newer one is to replace is disputed, until the newer one arrives in its scope."""

from collections.abc import Callable

from cambium.base import clock
from cambium.base.errors import Refusal
from cambium.notes import lifecycle
from cambium.notes.items import Dispute, Item, ScopedItem
from cambium.notes.snapshot import Draft

Lookup = Callable[[str], ScopedItem | None]


def disputed(item: Item, successor_id: str, by: str, at: str) -> Item:
    if any(dispute.id == successor_id for dispute in item.pending_successors):
        return item
    disputes = [*item.pending_successors, Dispute(id=successor_id, by=by, at=at)]
    return item.changed(pending_successors=disputes, updated_at=at)


def retire_replaced(draft: Draft, arriving: Item, heir_id: str = "") -> None:
    """Retire what an item replaces, in the change that first brings it into the same store."""
    heir_id = heir_id or arriving.id  # another, if it is being merged into that one
    for old in filter(None, map(draft.get, arriving.replaced_ids)):
        if old.active and old.id != heir_id and not _was_restored(old, arriving):
            reason = f"Superseded by {heir_id}"
            draft.put(lifecycle.deprecated(old, arriving.created_by, arriving.updated_at, reason, heir_id))


def was_upheld(old: Item, heir: Item) -> bool:
    """Say whether someone has stood by an item since its replacement was written."""
    return _was_restored(old, heir) or clock.seconds(lifecycle.checked_at(old)) > clock.seconds(heir.created_at)


def _was_restored(old: Item, heir: Item) -> bool:
    return any(entry.get("superseded_by") == heir.id for entry in old.history)


def challenger(dispute: Dispute, lookup: Lookup) -> ScopedItem | None:
    """Return the item that now carries the dispute, or None if it is in someone else's clone."""
    held, passed = lookup(dispute.id), {dispute.id}
    while held and not held.item.active and (heir := held.item.superseded_by) and heir not in passed:
        passed.add(heir)
        held = lookup(heir)
    return held


def open_disputes(item: Item, lookup: Lookup) -> list[Dispute]:
    """Return an item's disputes, except those whose replacement was itself retired or merged into the item."""
    return [
        dispute
        for dispute in item.pending_successors
        if (held := challenger(dispute, lookup)) is None or (held.item.active and held.item.id != item.id)
    ]


def refuse_disputed(item: Item, lookup: Lookup, unless_by: str = "") -> None:
    """Refuse an item for org scope while a replacement is on its way."""
    if heirs := [dispute.id for dispute in open_disputes(item, lookup) if dispute.id != unless_by]:
        raise Refusal("not_eligible", f"{item.id} is to be replaced by {heirs[-1]}. Verify it if it still holds.")


def arrived(held: ScopedItem, lookup: Lookup) -> Item | None:
    """Return the replacement if it is shared as widely already, as a teammate's older release may have done."""
    for dispute in open_disputes(held.item, lookup):
        if (heir := challenger(dispute, lookup)) and heir.scope in (held.scope, "org"):
            return heir.item
    return None
