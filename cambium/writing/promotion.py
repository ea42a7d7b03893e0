"""Moving items to a wider scope. The new copy lands first, and the old one goes only if it is unchanged since."""

import hashlib
import json
from collections.abc import Iterable

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.base.text import one_line
from cambium.notes import copies, lifecycle, succession
from cambium.notes.items import Item, Scope
from cambium.notes.merging import admitted, merged, substance
from cambium.notes.snapshot import Draft, Proposal, Warn
from cambium.stores.gate import refuse_private
from cambium.stores.scopes import Scopes

_ROUNDS = 8


def to_team(space: Scopes, stored: list[Item], by: str, warn: Warn) -> list[Item]:
    """Promote local items, given as they are stored. An exact copy is merged into the one that got there first."""
    at = clock.now()

    def land(draft: Draft) -> dict[str, str]:
        """For each id, that of the team item which now holds it."""
        twins = {copies.key(item): item.id for item in draft.base.items.values() if item.active}
        holders = {}
        for item in stored:
            arriving = lifecycle.promoted(space.journal.counted(item), "team", at)
            kept, twin = draft.get(item.id), draft.get(twins.get(copies.key(item), item.id))
            if kept is None and twin and twin.active and twin.id not in item.replaced_ids:
                succession.retire_replaced(draft, arriving, twin.id)
                holders[item.id] = draft.put(copies.combined(twin, arriving, at)).id
            else:
                holders[item.id] = twins[copies.key(item)] = admitted(draft, kept, arriving).id
        landed.update({key: holder for key in holders.values() if (holder := draft.get(key))})
        return holders

    def retire_repeats(draft: Draft) -> None:
        for item in repeats:
            if (current := draft.get(item.id)) and copies.key(current) == copies.key(item):
                draft.put(copies.retired(current, holders[item.id], by, at))

    landed: dict[str, Item] = {}
    holders, _ = space.stores["team"].write(land, f"Promote {_names(stored)} to team", warn)
    moved = [item for item in stored if holders[item.id] == item.id]
    if repeats := [item for item in stored if holders[item.id] != item.id]:
        warn(f"Exact copies were merged, so that each is shared once: {_names(repeats)}.")
        try:
            space.local.apply(retire_repeats)
        except CambiumError as error:
            warn(f"The local copies could not be retired. {error}")
    return leave_source(space, moved, [landed[key] for key in dict.fromkeys(holders.values())], "local", "team", warn)


def leave_source(
    space: Scopes, stored: list[Item], landed: list[Item], source: Scope, target: Scope, warn: Warn
) -> list[Item]:
    """Remove the copies that have landed in the target. Returns what the target now holds."""
    try:
        if _is_shared_as_widely(space, source, target, warn) and (
            edited := _remove_unchanged(space, source, stored, warn)
        ):
            absorb(space, edited, source, target, warn, origins=stored)
            latest = space.stores[target].snapshot().items
            return [latest.get(item.id, item) for item in landed]
    except (CambiumError, Refusal) as error:
        warn(f"The {target} copy has landed, but the {source} copy remains; promote again to remove it. {error}")
    return landed


def absorb(
    space: Scopes, leftovers: list[Item], source: Scope, target: Scope, warn: Warn, origins: Iterable[Item] = ()
) -> None:
    """Remove copies of items that the target has, first handing over whatever only those copies know.

    `origins` are those copies as they were when the target received them, where that is known.
    """
    received = {item.id: item for item in origins}

    def hand_over(draft: Draft) -> None:
        for item in leftovers:
            kept = draft.get(item.id)
            if kept is None:
                raise CambiumError(f"{item.id} has left {target} scope meanwhile.")
            arriving = space.journal.counted(item)
            if _is_as_proposed(item):
                continue  # whatever differs is the reviewers' doing
            if target == "org" and not is_copy_of(item, kept):
                arriving = arriving.without("revised_at")  # its wording has not passed the org's gates
            whole = merged(kept, arriving, received.get(item.id))
            if space.shared[target].is_worth_writing(kept, whole):
                refuse_private(whole, before=kept)
                draft.put(whole)

    for _ in range(_ROUNDS):
        if not leftovers:
            return
        space.stores[target].write(hand_over, f"Merge the {source} copy of {_names(leftovers)}", warn)
        if not _is_shared_as_widely(space, source, target, warn):
            return
        received |= {item.id: item for item in leftovers}
        leftovers = _remove_unchanged(space, source, leftovers, warn)
    if leftovers:
        raise CambiumError(f"{_names(leftovers)} kept changing in {source} scope. Try again.")


def is_copy_of(item: Item, wider: Item) -> bool:
    """Whether a promotion made one from the other. Teammates who distill one record get the same id without that."""
    return (item.created_by, item.created_at) == (wider.created_by, wider.created_at)


def to_org(space: Scopes, stored: Item, arriving: Item, warn: Warn) -> tuple[Item, Proposal | None]:
    """Promote a team item. If it has to wait for review, the team copy is marked, and stays until that ends."""
    repeated = _is_as_proposed(stored)
    item, proposal = space.shared["org"].admit(arriving, warn, repeated=repeated)
    if proposal is None:
        return leave_source(space, [stored], [item], "team", "org", warn)[0], None
    known_url = (stored.promotion or {}).get("pr") if repeated else None  # gh may be failing only now
    mark = {"pr": proposal["pr_url"] or known_url, "digest": _digest(stored)}

    def mark_pending(draft: Draft) -> None:
        current = draft.get(stored.id)
        if current and not mark.items() <= (current.promotion or {}).items():
            draft.put(current.changed(promotion={**mark, "at": clock.now()}))

    try:
        space.stores["team"].write(mark_pending, f"Mark {_names([stored])} as proposed to org", warn)
    except CambiumError as error:
        warn(f"The team copy could not be marked as pending; promote again to mark it. {error}")
    return item, proposal


def reconcile(space: Scopes) -> list[str]:
    """Follow up on promotions to org. Returns the ids that the org has and whose team copies were therefore removed."""
    org, team = space.shared.get("org"), space.shared.get("team")
    if org is None:
        return []
    faults: list[str] = []
    org.propose_unpublished(faults.append)
    in_team = list(team.snapshot().items.values()) if team else []
    if any(item.promotion for item in in_team):
        org.refresh()  # the team's fetch may have set this off before the org's had ended
    in_org = {} if org.branch.sighting().unpublished else org.snapshot().items
    landed = [item for item in in_team if item.id in in_org and (item.promotion or is_copy_of(item, in_org[item.id]))]
    try:
        absorb(space, landed, "team", "org", faults.append if org.branch.sighting().has_remote else lambda line: None)
    except Refusal as refusal:
        faults.append(str(refusal))
    turned_down, failures = org.follow_up([item for item in in_team if item.promotion and item.id not in in_org])
    faults += failures
    if team and turned_down:
        team.apply(lambda draft: _unmark(draft, turned_down), f"Unmark {_names(turned_down)}, not taken by org")
    if faults:
        raise CambiumError(" ".join(faults))
    return [item.id for item in landed]


def arriving_in_org(item: Item, by: str, at: str, statement: str) -> Item:
    return lifecycle.promoted(lifecycle.generalized(item, by, at, statement or item.content), "org", at)


def _remove_unchanged(space: Scopes, scope: Scope, copied: list[Item], warn: Warn) -> list[Item]:
    """Returns the present state of those that someone edited after they were copied."""

    def remove(draft: Draft) -> list[Item]:
        edited = []
        for item in copied:
            current = draft.get(item.id)
            if current == item:
                draft.remove(item.id)
            elif current:
                edited.append(current)
        return edited

    return space.stores[scope].write(remove, f"Remove {_names(copied)}, now in a wider scope", warn)[0]


def _is_shared_as_widely(space: Scopes, source: Scope, target: Scope, warn: Warn) -> bool:
    """Teammates would lose an item that left their remote for an org clone that has none."""
    if source == "local" or space.shared[target].branch.sighting().has_remote:
        return True
    if not space.shared[source].branch.sighting().has_remote:
        return True
    warn(f"The {source} copy stays until {target} scope is published; `cambium sync` then removes it.")
    return False


def _unmark(draft: Draft, items: list[Item]) -> None:
    for item in items:
        current = draft.get(item.id)
        if current and current.promotion == item.promotion:  # or it has been proposed again
            draft.put(current.without("promotion"))


def _digest(item: Item) -> str:
    return hashlib.sha256(json.dumps(substance(item), sort_keys=True).encode()).hexdigest()[:12]


def _is_as_proposed(item: Item) -> bool:
    return bool(item.promotion and item.promotion.get("digest") == _digest(item))


def _names(items: Iterable[Item]) -> str:
    ids = [item.id for item in items]
    return one_line(ids[0], 60) if len(ids) == 1 else f"{len(ids)} items"
