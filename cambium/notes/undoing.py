"""These functions take back a revision or a retirement. That is itself kept in the history, so nothing is lost."""

from typing import Any

from cambium.base import clock
from cambium.base.errors import CambiumError
from cambium.notes import lifecycle, versions
from cambium.notes.items import Item

Entry = dict[str, Any]
_RETIREMENT = ("status", "deprecated_at", "deprecated_by", "deprecated_reason", "superseded_by")
_RESTORABLE = (*versions.TEXT, "tags", "asks", "files", "anchor")


def restored(item: Item, by: str, at: str) -> Item:
    if item.active:
        return item
    entry = lifecycle.former(item, by, at, [name for name in _RETIREMENT if getattr(item, name)])
    return lifecycle.revived(item.without("pending_successors"), at).changed(history=[*item.history, entry])


def reverted(item: Item, by: str, at: str, number: int, seen: str) -> Item:
    """Bring back what one entry of the history replaced: the entry `number`, from 1, or else the last not undone."""
    # After any change, the last revision may be another than the one that the caller saw.
    versions.require(item, seen, ["status"] if number else versions.FIELDS)
    entry = _numbered(item, number) if number else _last(item)
    former = {name: entry[name] for name in _fields(entry)}
    versions.require(item, seen, former)
    if "asks" in former and isinstance(former["asks"], list):  # those learned since were no part of that revision
        its_own = [*former["asks"], *entry.get("asks_added", ())]
        former["asks"] = former["asks"] + [ask for ask in item.asks if ask not in its_own]
    try:
        valid = Item.model_validate({"id": item.id, "content": item.content} | former)
    except ValueError:
        raise CambiumError(
            f"That entry of {item.id}'s history is malformed. Correct the item with revise.", code="bad_history"
        ) from None
    edits = {name: getattr(valid, name) for name in former}
    undone = lifecycle.revised(item, by, at, edits)
    # An entry even if nothing differs, so that the next undo goes further back.
    record = lifecycle.former(item, by, at, []) if undone is item else undone.history[-1]
    undone = undone.changed(history=[*item.history, record | {"undoes": entry.get("replaced_at")}], updated_at=at)
    if undone.content == item.content:
        return undone
    stamps = [
        stamp.without("outdated") if stamp.at in entry.get("endorsed_at", ()) else stamp
        for stamp in undone.trust.endorsements
    ]
    return undone.changed(trust=undone.trust.changed(endorsements=stamps))


def _numbered(item: Item, number: int) -> Entry:
    if number > len(item.history) or not _fields(item.history[number - 1]):
        raise CambiumError(
            f"Entry {number} of {item.id}'s history is no revision. get_item shows the history.", code="bad_history"
        )
    return item.history[number - 1]


def _last(item: Item) -> Entry:
    undone = [entry["undoes"] for entry in item.history if "undoes" in entry]
    entries = [*_first_generalization(item), *item.history]
    left = [entry for entry in entries if "undoes" not in entry and entry.get("replaced_at") not in undone]
    if revisions := [entry for entry in left if _fields(entry)]:
        return sorted(revisions, key=lambda entry: clock.seconds(str(entry.get("replaced_at"))))[-1]
    raise CambiumError(f"{item.id} has no revision left to undo.")


def _first_generalization(item: Item) -> list[Entry]:
    """Make up the entry for the first generalization, which has none since the example holds the old body."""
    if not item.example:
        return []
    is_latest = all(entry.get("replaced_at") != item.revised_at for entry in item.history)
    at = item.generalized_at or (item.revised_at if is_latest else None)
    earlier = [stamp.at for stamp in item.standing_endorsements if clock.seconds(stamp.at) <= clock.seconds(at)]
    former = {"content": item.example, "example": ""}
    return [{**former, "fields": list(former), "replaced_at": at, "endorsed_at": earlier}]


def _fields(entry: Entry) -> list[str]:
    """Return the fields that an entry can restore. One that names none dates from when only bodies had a history."""
    named = entry.get("fields", ["content", "why"])
    return [name for name in _RESTORABLE if name in entry and isinstance(named, list) and name in named]
