"""This is the one write path for an item, whichever scope holds it."""

import time
from collections.abc import Callable
from typing import NamedTuple

from cambium.base.errors import CambiumError, NotFound, Refusal
from cambium.base.text import one_line
from cambium.following import attachments
from cambium.following.catalog import refuse_foreign
from cambium.following.followed import is_followed
from cambium.notes import lifecycle, undoing, versions
from cambium.notes.items import Item, Scope, ScopedItem
from cambium.notes.snapshot import Draft, Proposal, Warn
from cambium.stores.scopes import Scopes

_ATTEMPTS = 3  # an item can move twice


class Edited(NamedTuple):
    scope: Scope
    item: Item
    proposal: Proposal | None = None  # set if the edit waits in a pull request


class _Moved(Exception):
    """The item left the scope between the look-up and the write."""


def locate(space: Scopes, item_id: str) -> ScopedItem:
    """Return an item, fetching first if this machine has not seen it."""
    if held := space.catalog().get(item_id):
        return held
    space.syncer.fetch_now()
    catalog = space.catalog()
    if held := catalog.get(item_id):
        return held
    doubts = " ".join(space.syncer.warnings() + catalog.warnings)
    raise NotFound(f"No item has the id {one_line(item_id, 80)!r}. Find its id with recall. {doubts}".strip())


def edit(space: Scopes, item_id: str, rule: Callable[[Item], Item], verb: str, warn: Warn) -> Edited:
    """Apply a rule to the active item wherever it is served from, following it if it is promoted meanwhile."""

    def to_active(item: Item) -> Item:
        if not item.active:
            raise CambiumError(
                f"{item_id} is {item.status}, so it cannot be changed. Restore it with undo first.", code="retired"
            )
        return rule(item)

    refuse_foreign(space.catalog(), item_id)
    for _ in range(_ATTEMPTS):
        try:
            scope, item = locate(space, item_id)
            if is_followed(item):
                return Edited(scope, attachments.edit(space, item, rule, warn))
            return _edit_copy(space, scope, item_id, to_active, verb, warn)
        except _Moved:
            space.syncer.fetch_now()
    raise CambiumError(f"{item_id} kept moving between scopes, and was not changed. Try again.")


def retire(
    space: Scopes, item_id: str, by: str, at: str, reason: str, warn: Warn, successor: str = "", seen: str = ""
) -> Edited:
    """Deprecate every copy. `seen` is the version that was read."""

    def rule(item: Item) -> Item:
        return lifecycle.deprecated(item, by, at, reason, successor)

    return _edit_every_copy(space, item_id, rule, "Deprecate", warn, seen)


def restore(space: Scopes, item_id: str, by: str, at: str, warn: Warn, seen: str = "") -> Edited:
    return _edit_every_copy(space, item_id, lambda item: undoing.restored(item, by, at), "Restore", warn, seen)


def _edit_every_copy(
    space: Scopes, item_id: str, rule: Callable[[Item], Item], verb: str, warn: Warn, seen: str
) -> Edited:
    """Apply a rule to every copy, and return the widest. That goes first, so a later failure is a warning."""

    def if_as_seen(item: Item) -> Item:
        if (after := rule(item)) != item:
            versions.require(item, seen, [*versions.TEXT, "status"])
        return after

    refuse_foreign(space.catalog(), item_id)
    began = time.time()
    space.syncer.fetch_now()  # a teammate may have promoted a copy
    for line in space.syncer.warnings() + space.catalog().warnings:
        warn(line)
    for _ in range(_ATTEMPTS):
        if is_followed(item := locate(space, item_id).item):
            raise attachments.read_only(item)
        scopes = [held.scope for held in space.catalog().copies(item_id)]
        for scope in space.shared.keys() & scopes:
            space.shared[scope].give_up_if_silent(began)
        try:
            if not scopes:
                raise _Moved
            widest = _edit_copy(space, scopes[0], item_id, if_as_seen, verb, warn)
            for scope in scopes[1:]:
                try:
                    _edit_copy(space, scope, item_id, rule, verb, warn)
                except (CambiumError, Refusal) as error:
                    warn(f"It is done in {widest.scope} scope, but a {scope} copy is left as it was. {error}")
        except _Moved:
            space.syncer.fetch_now()
        else:
            return widest
    raise CambiumError(f"{item_id} kept moving between scopes, and may be unchanged in one. Try again.")


def _edit_copy(
    space: Scopes, scope: Scope, item_id: str, rule: Callable[[Item], Item], verb: str, warn: Warn
) -> Edited:
    def change(draft: Draft) -> Item:
        before = draft.get(item_id)
        if before is None:
            raise _Moved
        return draft.put(rule(before))

    item, proposal = space.stores[scope].write(change, f"{verb} {one_line(item_id, 60)}", warn)
    return Edited(scope, item if scope == "org" else space.journal.counted(item), proposal)
