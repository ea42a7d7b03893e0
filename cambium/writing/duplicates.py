"""Making one item of two.

One write decides it, in the wider of their scopes. So of two people who each keep a different side, one is refused.
"""

from typing import NamedTuple

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.base.text import one_line
from cambium.notes import copies, lifecycle, specificity, succession, versions
from cambium.notes.items import SCOPES, Item, Scope, ScopedItem
from cambium.notes.snapshot import Draft, Warn
from cambium.stores.gate import refuse_private
from cambium.stores.scopes import Scopes
from cambium.writing import editing, promotion


class Side(NamedTuple):
    id: str
    seen: str  # the version that was read, if any


def merge(space: Scopes, going: Side, staying: Side, by: str, warn: Warn, reason: str = "") -> editing.Edited:
    """The item that stays, with the asks, tags, trust and wider scope of both."""
    space.syncer.fetch_now()
    gone, kept = _stored(space, going.id), _stored(space, staying.id)
    scope, at = max(gone.scope, kept.scope, key=SCOPES.index), clock.now()
    reason = reason or f"Merged into {staying.id}"

    def current(draft: Draft, held: ScopedItem) -> Item:
        if (item := draft.get(held.item.id)) is None and held.scope == scope:
            raise CambiumError(f"{held.item.id} has just left {scope} scope, so nothing was merged. Try again.")
        item = item or held.item
        return item if held.scope == "org" else space.journal.counted(item)

    def change(draft: Draft) -> Item:
        other, item, before = current(draft, gone), current(draft, kept), draft.get(staying.id)
        _check_both_stand(other, item, is_arriving=before is None)
        versions.require(other, going.seen)
        versions.require(item, staying.seen)
        whole = copies.combined(item if before else _widened(item, scope, at), other, at)
        if scope != "local":
            refuse_private(whole, before=before)
        arriving = [side for side in (item, other) if not draft.get(side.id)]
        draft.put(whole)
        if there := draft.get(going.id):
            retired = draft.put(lifecycle.deprecated(there, by, at, reason, staying.id))
            if scope != "local":
                refuse_private(retired, before=there)
        for side in arriving:
            succession.retire_replaced(draft, side.changed(updated_at=at), staying.id)
        return whole

    message = f"Merge {one_line(going.id, 60)} into {one_line(staying.id, 60)}"
    whole, proposal = space.stores[scope].write(change, message, warn)
    if kept.scope != scope and not proposal:
        whole = promotion.leave_source(space, [kept.item], [whole], kept.scope, scope, warn)[0]
    if any(copy.scope != scope for copy in space.catalog().copies(going.id)):
        try:
            editing.retire(space, going.id, by, at, reason, warn, successor=staying.id)
        except (CambiumError, Refusal) as error:
            warn(f"{staying.id} has all that both had, but {going.id} is not retired yet; merge them again. {error}")
    return editing.Edited(scope, whole, proposal)


def separate(space: Scopes, restored_id: str, kept_id: str, warn: Warn) -> None:
    """After a merged item is restored, the one that took it in gives back its recalls."""
    at = clock.now()
    try:
        editing.edit(space, kept_id, lambda item: copies.separated(item, restored_id, at), "Unmerge", warn)
    except (CambiumError, Refusal) as error:
        warn(f"{kept_id} still counts the recalls of {restored_id}. {error}")


def _stored(space: Scopes, item_id: str) -> ScopedItem:
    """As its store has it, without the recalls that are in the journal alone."""
    scope = editing.locate(space, item_id).scope
    snapshots = space.catalog().snapshots
    if scope not in snapshots or (item := snapshots[scope].items.get(item_id)) is None:
        raise CambiumError(f"{item_id} is not a stored note, so it cannot be merged. Deprecate the other instead.")
    return ScopedItem(scope, item)


def _check_both_stand(other: Item, kept: Item, *, is_arriving: bool) -> None:
    # The narrower side is retired by a second write, which may be yet to come.
    if is_arriving and kept.id in other.merged_recalls:
        cause = f"{kept.id} has already been merged into {other.id}"
    elif not kept.active:
        cause = f"{kept.id} is {kept.status} ({kept.deprecated_reason or 'no reason given'})"
    elif not other.active and other.superseded_by != kept.id:
        cause = f"{other.id} is {other.status} ({other.deprecated_reason or 'no reason given'})"
    else:
        return
    raise Refusal("conflict", f"{cause}, so nothing was merged.", id=other.id)


def _widened(item: Item, scope: Scope, at: str) -> Item:
    if scope == "org" and (found := specificity.assess(item))["project_local_signals"]:
        message = f"{item.id} would enter org scope, but is tied to its project. Revise it, or keep the other one."
        raise Refusal("not_generalized", message, **found)
    return lifecycle.promoted(item, scope, at)
