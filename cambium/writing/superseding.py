"""These functions replace an item. A local one is retired at once, and a shared one is first disputed."""

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.notes import succession
from cambium.notes.items import Item
from cambium.notes.snapshot import Warn
from cambium.stores.scopes import Scopes
from cambium.writing import editing


def supersede(space: Scopes, old_id: str, new: Item, warn: Warn) -> editing.Edited:
    space.syncer.fetch_now()  # a teammate may have promoted a copy
    scope, old = editing.locate(space, old_id)
    by, at = new.created_by, clock.now()
    if scope == "local" or not old.active:
        return editing.retire(space, old_id, by, at, f"Superseded by {new.id}", warn, successor=new.id)
    return editing.edit(space, old_id, lambda item: succession.disputed(item, new.id, by, at), "Dispute", warn)


def inherited(space: Scopes, old: Item) -> list[str]:
    """Return the items that `old` was still to replace, which its own replacement takes on."""
    catalog = space.catalog()
    return [held.item.id for held in map(catalog.get, old.replaced_ids) if held and held.item.active]


def withdraw(space: Scopes, retired: Item, warn: Warn) -> None:
    """Lift the disputes that a retired item stood for, since teammates cannot see that it is gone."""

    def settled(item: Item) -> Item:
        still_open = succession.open_disputes(item, space.catalog().get)
        return item if still_open == item.pending_successors else item.changed(pending_successors=still_open)

    for old_id in inherited(space, retired):
        try:
            editing.edit(space, old_id, settled, "Lift the dispute of", warn)
        except (CambiumError, Refusal) as error:
            warn(f"{old_id} is still marked as disputed; verify it to lift that. {error}")


def overtaken(space: Scopes) -> list[tuple[Item, Item]]:
    """Return each disputed item whose replacement a teammate's older release has shared, with that replacement."""
    catalog = space.catalog()
    disputed = (item.id for scope in space.shared for item in catalog.snapshots[scope].having("pending_successors"))
    served = (held for held in map(catalog.get, disputed) if held and held.item.active)
    return [(held.item, heir) for held in served if (heir := succession.arrived(held, catalog.get))]


def finish(space: Scopes, warn: Warn) -> None:
    for old, heir in overtaken(space):
        editing.retire(space, old.id, heir.created_by, clock.now(), f"Superseded by {heir.id}", warn, heir.id)
