"""These functions merge two items in their stores, and undo that.

One write decides it, in the wider of their scopes. So of two people who each keep a different side, one is refused.
"""

from typing import NamedTuple

from cambium.base import clock, limits
from cambium.base.errors import CambiumError, Refusal
from cambium.base.text import one_line
from cambium.following.anchors import files_of
from cambium.following.catalog import refuse_foreign
from cambium.notes import copies, lifecycle, succession, versions
from cambium.notes.items import SCOPES, Item, ScopedItem
from cambium.notes.snapshot import Draft, Warn
from cambium.stores import kept_back
from cambium.stores.scopes import Scopes
from cambium.writing import editing, promotion


class Side(NamedTuple):
    id: str
    seen: str  # the version that was read, if any


def merge(space: Scopes, going: Side, staying: Side, by: str, warn: Warn, reason: str = "") -> editing.Edited:
    """Retire one item into the other, which ends up in the wider of their scopes, and return that one."""
    space.syncer.fetch_now()
    gone, kept = _stored(space, going.id), _stored(space, staying.id)
    scope, at = max(gone.scope, kept.scope, key=SCOPES.index), clock.now()
    reason = reason or f"Merged into {staying.id}"

    details = copies.DETAILS if gone.scope == scope else ()  # a narrower scope's wording has not been shared
    catalog = space.catalog()
    overflow: list[str] = []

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
        arriving = [side for side in (item, other) if not draft.get(side.id)]
        if before is None:  # by itself first, so that the gate judges it by its own trust
            if scope == "org":
                succession.refuse_disputed(item, catalog.get, unless_by=other.id)
            item = draft.put(lifecycle.promoted(item, scope, at))
        whole = copies.combined(item, other, at, details)
        if scope == "local":  # in the other scopes, the gate does this
            overflow[:] = whole.asks[max(limits.ASKS, len(item.asks)) :]
            whole = whole.changed(asks=whole.asks[: -len(overflow)]) if overflow else whole
        whole = draft.put(whole)
        if there := draft.get(going.id):
            draft.put(lifecycle.deprecated(there, by, at, reason, staying.id))
        for side in arriving:
            succession.retire_replaced(draft, side.changed(updated_at=at), staying.id)
        return whole

    message = f"Merge {one_line(going.id, 60)} into {one_line(staying.id, 60)}"
    whole, proposal = space.stores[scope].write(change, message, warn)
    if overflow:
        kept_back.keep(space.local, [kept_back.record(whole, overflow)])
        warn(f"An item has at most {limits.ASKS} asks, so these work in this clone only: {'; '.join(overflow)}")
    _warn_of_what_stays(gone.item, whole, warn)
    if kept.scope != scope and not proposal:
        whole = promotion.leave_source(space, [kept.item], [whole], kept.scope, scope, warn)[0]
    if any(copy.scope != scope for copy in space.catalog().copies(going.id)):
        try:
            editing.retire(space, going.id, by, at, reason, warn, successor=staying.id)
        except (CambiumError, Refusal) as error:
            warn(f"{staying.id} has all that both had, but {going.id} is not retired yet; merge them again. {error}")
    return editing.Edited(scope, whole, proposal)


def separate(space: Scopes, restored: Item, kept: Item, warn: Warn) -> None:
    """After a merged item is restored, the one that took it in gives back what it gained."""
    at = clock.now()
    try:
        if record := kept_back.of(space.catalog().snapshots, kept.id):
            gained = [ask for ask in record.asks if copies.was_gained(kept, restored.id, "asks", ask)]
            space.local.apply(lambda draft: kept_back.take_out(draft, record.id, gained))
        editing.edit(space, kept.id, lambda item: copies.separated(item, restored, at), "Unmerge", warn)
        # Release 0.1.0 did not record what a merge brought.
        in_both = [text for text in restored.asks + restored.tags if text in kept.asks + kept.tags]
        if in_both and restored.id not in kept.extra("merged_parts", dict):
            warn(f"{kept.id} keeps these asks and tags, which {restored.id} has too: {'; '.join(in_both)}")
    except (CambiumError, Refusal) as error:
        warn(f"{kept.id} still has the asks, tags and trust of {restored.id}. {error}")


def _warn_of_what_stays(gone: Item, whole: Item, warn: Warn) -> None:
    labels = {"why": "reason", "valid_while": "premise", "example": "example"}
    left = [label for name, label in labels.items() if getattr(gone, name).strip() not in getattr(whole, name)]
    left += [f"tag {tag}" for tag in gone.tags if tag not in whole.tags]
    left += [f"file {path}" for path in files_of(gone) if path not in files_of(whole)]
    if left:
        warn(f"{gone.id} keeps its {', '.join(left)}, which {whole.id} did not gain. Revise {whole.id} to add that.")
    if gone.standing_endorsements and not whole.standing_endorsements:
        warn(f"The endorsement of {gone.id} was for other words, so {whole.id} needs its own.")


def _stored(space: Scopes, item_id: str) -> ScopedItem:
    """Return an item as its store has it, without the recalls that are in the journal alone."""
    refuse_foreign(space.catalog(), item_id)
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
