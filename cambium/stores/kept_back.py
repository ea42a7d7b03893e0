"""What may not, or not yet, leave this clone is kept in records of the local store.

A record is an item with the status "attached", which every release keeps and none serves. It holds a note's asks,
earlier versions and earlier endorsers' remarks, or the asks and tags of a followed section.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from cambium.base import clock
from cambium.base.text import distinct
from cambium.notes.items import ATTACHED, SCOPES, Item, Scope
from cambium.notes.snapshot import Draft, Snapshot, Store
from cambium.stores import codec

NOTE = "kept_for"  # the field that names a record's note


def record(
    item: Item, asks: Collection[str] = (), history: Collection[dict[str, Any]] = (), remarks: Collection[str] = ()
) -> Item:
    """Return a record that holds these parts of a note. An attachment, being a record already, keeps its address."""
    if item.status == ATTACHED:
        return item.without("tags", "generated_asks").changed(asks=list(asks))
    about = f"Asks and earlier versions of {item.id}, kept in this clone"
    made = Item(id=f"a-{item.id}", kind="attachment", status=ATTACHED, content=about, created_at=clock.now())
    made = made.changed(**{NOTE: item.id}, asks=list(asks), history=list(history))
    return made.changed(remarks=list(remarks)) if remarks else made


def of(snapshots: Mapping[Scope, Snapshot], item_id: str) -> Item | None:
    """Return the record that is kept for a note."""
    found = snapshots["local"].items.get(f"a-{item_id}")
    return found if found and found.status == ATTACHED else None


def keep(local: Store, records: Iterable[Item]) -> None:
    """Store records, adding to those of the same ids."""

    def change(draft: Draft) -> None:
        for new in records:
            old = draft.get(new.id)
            draft.put(joined(old, new) if old and old.status == ATTACHED else new.changed(scope="local"))

    local.apply(change, "Keep back")


def joined(old: Item, new: Item) -> Item:
    """Return one record with all that two hold. The newer one's address and generated asks win."""
    history = [*old.history, *(entry for entry in new.history if entry not in old.history)]
    lists = {"asks": distinct(old.asks + new.asks), "tags": distinct(old.tags + new.tags), "history": history}
    lists["remarks"] = distinct(old.extra("remarks", list) + new.extra("remarks", list))
    whole = old.changed(**(new.model_extra or {}) | {name: value for name, value in lists.items() if value})
    return old if whole == old else whole.changed(updated_at=clock.now())


def take_out(draft: Draft, record_id: str, asks: Collection[str], tags: Collection[str] = ()) -> None:
    """Remove asks and tags from a record, and the record itself if that leaves it empty."""
    if (old := draft.get(record_id)) is None or old.status != ATTACHED:
        return
    left = {"asks": [ask for ask in old.asks if ask not in asks], "tags": [tag for tag in old.tags if tag not in tags]}
    new = old.changed(**{name: value for name, value in left.items() if value != getattr(old, name)})
    if is_empty(new):
        draft.remove(record_id)
    else:
        draft.put(new)


def erase(local: Store, record_id: str, *, asks: bool, history: bool) -> None:
    """Remove all asks of a record, or its history and remarks, or both."""

    def change(draft: Draft) -> None:
        if old := draft.get(record_id):
            draft.put(old.without("history", "remarks") if history else old)
            take_out(draft, record_id, old.asks if asks else ())

    local.apply(change, "Erase")


def is_empty(kept: Item) -> bool:
    return not any(
        (kept.asks, kept.tags, kept.history, kept.extra("remarks", list), kept.extra("generated_asks", dict))
    )


def asks_by_note(snapshots: Mapping[Scope, Snapshot]) -> dict[str, list[str]]:
    records = snapshots["local"].where(lambda facet: facet.status == ATTACHED and {NOTE, "asks"} <= set(facet.fields))
    return {each.extra(NOTE, str): each.asks for each in records}


def overlays(snapshots: Mapping[Scope, Snapshot]) -> list[tuple[Scope, Snapshot]]:
    """Return the notes that have asks here, with those asks, for the index to read in place of the stored notes."""
    drafts: dict[Scope, Draft] = {}
    for item_id, asks in asks_by_note(snapshots).items():
        for scope in reversed(SCOPES):
            if scope in snapshots and (item := snapshots[scope].items.get(item_id)):
                drafts.setdefault(scope, Draft(Snapshot())).put(item.changed(asks=distinct(item.asks + asks)))
                break
    return [(scope, codec.encode(draft, "The notes with asks of this clone's")[1]) for scope, draft in drafts.items()]
