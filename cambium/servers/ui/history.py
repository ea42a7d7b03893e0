"""This lists an item's history as its page shows it."""

from contextlib import suppress
from typing import Any, NamedTuple

from cambium.base import clock
from cambium.base.errors import CambiumError
from cambium.notes import undoing
from cambium.notes.items import Item
from cambium.servers.ui.fields import LABELS, as_text


class Step(NamedTuple):
    """This is one change to an item."""

    verb: str
    entry: dict[str, Any]
    former: dict[str, str]  # what it replaced, by field
    undo: int | None  # the entry to give to `undo`, if that would change the item


def steps(item: Item) -> list[Step]:
    """Return the changes, newest first."""
    found = [_step(item, number, entry) for number, entry in enumerate(item.history, 1)]
    if item.example:
        at = item.generalized_at
        place = sum(clock.seconds(as_text(entry.get("replaced_at"))) <= clock.seconds(at) for entry in item.history)
        undo = 0 if _is_generalizing_next_to_undo(item) else None
        found.insert(place, Step("Generalized", {"replaced_at": at}, {"content": item.example}, undo))
    return found[::-1]


def _step(item: Item, number: int, entry: dict[str, Any]) -> Step:
    named = entry.get("fields")
    if not isinstance(named, list):  # written when only the body had a history
        named = [name for name in ("content", "why") if entry.get(name) or getattr(item, name)]
    if "status" in named:
        return Step("Restored", entry, {}, None)
    former = {name: as_text(entry[name], name) for name in LABELS if name in named and name in entry}
    differs = any(text != as_text(getattr(item, name, None), name) for name, text in former.items())
    if "content" not in entry:
        former = former or {"content": as_text(entry)}
    verb = "Undone" if "undoes" in entry else "Replaced"
    return Step(verb, entry, former, number if differs and item.active else None)


def _is_generalizing_next_to_undo(item: Item) -> bool:
    """It has no entry to name, so it can be undone only in its turn."""
    with suppress(CambiumError):
        return item.active and not undoing.reverted(item, "", clock.now(), 0, "").example
    return False
