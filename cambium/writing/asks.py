"""Feedback adds asks to items and takes them back. An ask that cannot be shared at once waits in this clone."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from cambium.base import clock, limits
from cambium.base.errors import CambiumError, Refusal
from cambium.following import attachments
from cambium.following.catalog import is_foreign, refuse_foreign
from cambium.following.followed import is_followed
from cambium.notes.asks import learned, with_learned
from cambium.notes.items import Item, Scope, ScopedItem, check_size
from cambium.notes.snapshot import Draft, Proposal, Warn
from cambium.stores import kept_back
from cambium.stores.gate import not_written, unfit_asks
from cambium.stores.scopes import Scopes
from cambium.writing import editing


class Added(NamedTuple):
    stays_because: str = ""  # empty if the item itself has the ask now
    proposal: Proposal | None = None


def add(space: Scopes, held: ScopedItem, ask: str, warn: Warn) -> Added:
    """Give an item an ask, in its own store if it may and can go there, or else in this clone."""
    scope, item = held
    refuse_foreign(space.catalog(), item.id)
    if not item.active:
        raise CambiumError(f"{item.id} is {item.status}.")
    if is_followed(item):
        return Added(attachments.add(space, item, [ask], [], warn))
    check_size(item.content, item.why, item.valid_while, item.example, *item.tags, *item.asks, ask)
    if not (reason := _unfit(space, held, [ask]).get(ask)):
        try:
            edited = editing.edit(
                space, item.id, partial(with_learned, asks=[ask], at=clock.now()), "Add an ask to", warn
            )
        except CambiumError as error:
            if scope == "local":
                raise
            reason = not_written(scope, error)
        else:  # the gate keeps it back if a teammate has just taken the last place
            return Added("" if ask in edited.item.asks else "the item has no room for it", edited.proposal)
    kept_back.keep(space.local if scope == "local" else space.shared[scope].gate.local, [kept_back.record(item, [ask])])
    return Added(reason)


def take_back(space: Scopes, item: Item, matches: Callable[[str], bool], warn: Warn) -> bool:
    """Remove the matching asks that feedback added or that wait here, and say whether there were any."""
    if is_foreign(space.catalog(), item.id):
        return False
    if is_followed(item):
        had = list(filter(matches, item.asks))
        attachments.remove(space, item.id, had, (), warn)
        return bool(had) and editing.locate(space, item.id).item.asks != item.asks

    def without(current: Item) -> Item:
        unwanted = set(filter(matches, learned(current)))
        return current.changed(asks=[ask for ask in current.asks if ask not in unwanted], updated_at=clock.now())

    were_here = forget(space, item.id, matches)
    if not (item.active and any(map(matches, learned(item)))):
        return were_here
    if proposal := editing.edit(space, item.id, without, "Take back an ask of", warn).proposal:
        warn(f"The ask goes once {proposal['pr_url'] or proposal['branch']} is merged.")
    return not proposal


def forget(space: Scopes, item_id: str, matches: Callable[[str], bool]) -> bool:
    """Remove the matching asks that this clone keeps for a note, and say whether there were any."""
    record = kept_back.of(space.catalog().snapshots, item_id)
    if not (record and (asks := list(filter(matches, record.asks)))):
        return False
    space.local.apply(lambda draft: kept_back.take_out(draft, record.id, asks))
    return True


def are_waiting(space: Scopes) -> bool:
    """Say whether this clone holds asks or tags that may be shared by now."""
    return bool(_due(space) or attachments.waiting(space))


def share_waiting(space: Scopes, warn: Warn) -> None:
    """Give items the asks that waited for the remote, for room, or for their page to be pushed."""
    writes = [partial(_give, space, scope, asks, warn) for scope, asks in _due(space).items()]
    faults = []
    for write in (*writes, partial(attachments.share, space, attachments.waiting(space), warn)):
        try:
            write()
        except (CambiumError, Refusal) as error:  # one store must not hold up the others
            faults.append(str(error))
    if faults:
        raise CambiumError(f"Some asks still wait in this clone. {' '.join(dict.fromkeys(faults))}")


def _give(space: Scopes, scope: Scope, asks: dict[str, list[str]], warn: Warn) -> None:
    at = clock.now()

    def change(draft: Draft) -> list[Item]:
        return [draft.put(with_learned(item, asks[item.id], at)) for item in map(draft.get, asks) if item]

    for item in space.stores[scope].write(change, "Add asks that waited", warn)[0]:
        forget(space, item.id, item.asks.__contains__)


def _due(space: Scopes) -> dict[Scope, dict[str, list[str]]]:
    catalog = space.catalog()
    due: dict[Scope, dict[str, list[str]]] = {}
    for item_id, asks in kept_back.asks_by_note(catalog.snapshots).items():
        if (held := catalog.get(item_id)) and held.item.active:
            unfit = _unfit(space, held, [ask for ask in asks if ask not in held.item.asks])
            if fit := [ask for ask in asks if ask not in unfit]:
                due.setdefault(held.scope, {})[item_id] = fit
    return due


def _unfit(space: Scopes, held: ScopedItem, asks: list[str]) -> dict[str, str]:
    scope, item = held
    room = limits.ASKS - len(item.asks)
    return unfit_asks(asks, room) if scope == "local" else space.shared[scope].gate.withheld(item, asks, room)
