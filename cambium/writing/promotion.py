"""These functions move items to a wider scope. The new copy lands first, and the old goes only if it is unchanged."""

import hashlib
import json
from collections.abc import Iterable, Mapping

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.base.text import one_line
from cambium.notes import copies, lifecycle, succession
from cambium.notes.items import Item, Scope
from cambium.notes.merging import admitted, merged, substance
from cambium.notes.snapshot import Change, Draft, Proposal, Snapshot, Warn
from cambium.stores.gate import Force, Notice
from cambium.stores.scopes import Scopes

_ROUNDS = 8


def landing_in_team(space: Scopes, stored: list[Item]) -> Change[tuple[dict[str, str], dict[str, Item]]]:
    """Return the change that brings local items into team scope. An exact copy joins the one that got there first.

    The change returns, for each id, that of the team item which holds it; and those team items.
    """
    at = clock.now()

    def land(draft: Draft) -> tuple[dict[str, str], dict[str, Item]]:
        holders: dict[str, str] = {}
        arrived: dict[copies.Key, str] = {}
        for item in stored:
            arriving, key = lifecycle.promoted(space.journal.counted(item), "team", at), copies.key(item)
            twin_ids = [arrived[key]] if key in arrived else [twin.id for twin in draft.base.copies_of(item)]
            twins = (twin for twin in map(draft.get, twin_ids) if twin and twin.active)
            kept, twin = draft.get(item.id), next((twin for twin in twins if twin.id not in item.replaced_ids), None)
            if kept is None and twin:
                succession.retire_replaced(draft, arriving, twin.id)
                holders[item.id] = draft.put(copies.combined(twin, arriving, at)).id
            else:
                holders[item.id] = arrived[key] = admitted(draft, kept, arriving).id
        return holders, {key: holder for key in holders.values() if (holder := draft.get(key))}

    return land


def to_team(space: Scopes, stored: list[Item], by: str, warn: Warn, force: Force) -> list[Item]:
    """Promote local items, given as they are stored, and return the team items that hold them."""

    def retire_repeats(draft: Draft) -> None:
        for item in repeats:
            if (current := draft.get(item.id)) and copies.key(current) == copies.key(item):
                draft.put(copies.retired(current, holders[item.id], by, clock.now()))

    land, message = landing_in_team(space, stored), f"Promote {_names(stored)} to team"
    (holders, landed), _ = space.shared["team"].write(land, message, warn, force=force)
    moved = [item for item in stored if holders[item.id] == item.id]
    if repeats := [item for item in stored if holders[item.id] != item.id]:
        warn(f"Exact copies were merged, so that each is shared once: {_names(repeats)}.")
        try:
            space.local.apply(retire_repeats)
        except CambiumError as error:
            warn(f"The local copies could not be retired. {error}")
    return leave_source(space, moved, list(landed.values()), "local", "team", warn)


def leave_source(
    space: Scopes, stored: list[Item], landed: list[Item], source: Scope, target: Scope, warn: Warn
) -> list[Item]:
    """Remove the copies that have landed in the target, and return what the target now holds."""
    try:
        if _is_shared_as_widely(space, source, target, warn) and (
            edited := _remove_unchanged(space, source, stored, warn)
        ):
            absorb(space, edited, source, target, warn, origins=stored)
            latest = space.stores[target].snapshot().items
            return [latest.get(item.id, item) for item in landed]
    except (CambiumError, Refusal) as error:
        warn(f"The {target} copy has landed, but the {source} copy remains; promote it again to remove that. {error}")
    return landed


def absorb(
    space: Scopes, leftovers: list[Item], source: Scope, target: Scope, warn: Warn, origins: Iterable[Item] = ()
) -> None:
    """Remove copies of items that the target has, first handing over whatever only those copies know.

    `origins` are those copies as they were when the target received them, where that is known.
    """
    received = {item.id: item for item in origins}

    for _ in range(_ROUNDS):
        if not leftovers:
            return
        hand_over = handing_over(space, leftovers, target, received)
        space.stores[target].write(hand_over, f"Merge the {source} copy of {_names(leftovers)}", warn)
        if not _is_shared_as_widely(space, source, target, warn):
            return
        received |= {item.id: item for item in leftovers}
        leftovers = _remove_unchanged(space, source, leftovers, warn)
    if leftovers:
        raise CambiumError(f"{_names(leftovers)} kept changing in {source} scope. Try again.")


def handing_over(space: Scopes, leftovers: list[Item], target: Scope, received: Mapping[str, Item]) -> Change[None]:
    """Return the change that gives the target's items whatever only their narrower copies know."""
    store, at = space.shared[target], clock.now()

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
            if store.gate.new_ties(kept, whole):  # the case was corrected, and the rule that org has stands
                whole = whole.changed(content=kept.content, example=whole.content, updated_at=at)
            if store.is_worth_writing(kept, whole):
                draft.put(whole)

    return hand_over


def is_copy_of(item: Item, wider: Item) -> bool:
    """Say whether a promotion made one from the other. Teammates who distill one record get the same id too."""
    return (item.created_by, item.created_at) == (wider.created_by, wider.created_at)


def to_org(
    space: Scopes, stored: Item, arriving: Item, warn: Warn, force: Force, *, reworded: bool
) -> tuple[Item, Proposal | None]:
    """Promote a team item. If it has to wait for review, the team copy is marked, and stays until that ends.

    `reworded` says that this call brings a wording that was not proposed before.
    """
    repeated = _is_as_proposed(stored)
    item, proposal = space.shared["org"].admit(arriving, warn, force, repeated=repeated and not reworded)
    if proposal is None:
        return leave_source(space, [stored], [item], "team", "org", warn)[0], None
    known_url = (stored.promotion or {}).get("pr") if repeated else None  # gh may be failing only now
    mark = {"pr": proposal["pr_url"] or known_url, "digest": _digest(stored)}
    if arriving.content != stored.content:
        mark["org_content"] = arriving.content

    def mark_pending(draft: Draft) -> None:
        current = draft.get(stored.id)
        if current and {**(current.promotion or {}), "at": ""} != {**mark, "at": ""}:
            draft.put(current.changed(promotion={**mark, "at": clock.now()}))

    try:
        space.shared["team"].write(mark_pending, f"Mark {_names([stored])} as proposed to org", warn, force=force)
    except (CambiumError, Refusal) as error:
        warn(f"The team copy could not be marked as pending; promote again to mark it. {error}")
    return item, proposal


def reconcile(space: Scopes, warn: Warn) -> list[str]:
    """Follow up on promotions to org, and return the ids whose team copies were removed because org has them."""
    org, team = space.shared.get("org"), space.shared.get("team")
    if org is None:
        return []
    said: list[str] = []
    org.propose_unpublished(said.append)
    in_team = team.snapshot() if team else Snapshot()
    if pending := in_team.having("promotion"):
        org.refresh()  # the team's fetch may have set this off before the org's had ended
    in_org = (Snapshot() if org.branch.remote_state().unpublished else org.snapshot()).items
    in_both = (in_team.items[item_id] for item_id in sorted(set(in_team.items).intersection(in_org)))
    landed = [item for item in in_both if item.promotion or is_copy_of(item, in_org[item.id])]
    try:
        absorb(space, landed, "team", "org", said.append if org.branch.remote_state().has_remote else lambda line: None)
    except Refusal as refusal:
        said.append(str(refusal))
    turned_down, failures = org.follow_up([item for item in pending if item.id not in in_org])
    said += failures
    if team and turned_down:
        team.apply(lambda draft: _unmark(draft, turned_down), f"Unmark {_names(turned_down)}, not taken by org")
    for line in said:
        if isinstance(line, Notice):
            warn(line)
    if faults := [line for line in said if not isinstance(line, Notice)]:
        raise CambiumError(" ".join(faults))
    return [item.id for item in landed]


def arriving_in_org(item: Item, by: str, at: str, statement: str) -> Item:
    return lifecycle.promoted(lifecycle.generalized(item, by, at, statement or item.content), "org", at)


def _remove_unchanged(space: Scopes, scope: Scope, copied: list[Item], warn: Warn) -> list[Item]:
    """Remove the copied items, but return the present state of those that someone has edited since."""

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
    """Say whether the source copy may go. Teammates would lose it to an org clone that has no remote."""
    if source == "local" or space.shared[target].branch.remote_state().has_remote:
        return True
    if not space.shared[source].branch.remote_state().has_remote:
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
