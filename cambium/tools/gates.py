"""These functions choose what a promotion sends to the gate. They serve the review lists too, so both agree."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations

from cambium.base.errors import Refusal
from cambium.notes import copies, lifecycle, succession
from cambium.notes.items import ATTACHED, Item, Scope, ScopedItem
from cambium.recall import feedback
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium.stores.gate import Force, refuse_private, too_few_recalls
from cambium.writing import promotion


@dataclass
class TeamPlan:
    """This holds local items as they are stored, by the scope that will serve them."""

    chosen: dict[Scope, list[Item]] = field(default_factory=lambda: {"team": [], "org": []})
    retired: dict[Scope, list[Item]] = field(default_factory=lambda: {"team": [], "org": []})
    refused: list[Refusal] = field(default_factory=list)


def plan_for_team(call: Call, catalog: Catalog, item_id: str = "", force: Force = Force.NONE) -> TeamPlan:
    """Choose one item, or with no id all that may go. Exact copies of a chosen item follow it, to be merged into it."""
    local, needed = catalog.snapshots["local"], call.space.settings.promote_recalls
    unhelpful = () if item_id else feedback.unhelpful(call, catalog)
    doubted = {copies.key(local.items[key]) for key in unhelpful if key in local.items}
    plan = TeamPlan()
    if item_id:
        ids = {item_id}
    elif force or not needed:
        ids = set(local.items)
    else:  # nearly all of a large store is ruled out here, before any item is parsed
        ids = catalog.used("local").union(*(set(catalog.snapshots[scope].items) for scope in call.space.shared))
    named = (item for item in map(local.items.get, sorted(ids)) if item and item.status != ATTACHED)
    for stored in sorted(named, key=lambda item: copies.best_first(catalog.journal.counted(item))):
        scope, served = next(catalog.copies(stored.id))
        # A copy that an interrupted promotion left behind passed the gate then.
        left_behind = scope != "local" and promotion.is_copy_of(stored, served)
        counted = catalog.journal.counted(stored)
        if not (stored.active and served.active):
            if left_behind:  # it may hold a deprecation that the wider copy still lacks
                plan.retired[scope].append(stored)
        elif force or left_behind or lifecycle.earned_team(counted, needed):
            try:  # here, so that one item does not hold up the others
                if force < Force.ALL:
                    refuse_private(stored, served if scope != "local" else None)
                    if scope == "local":
                        _refuse_doubted(stored, doubted)
                        refuse_twin(catalog, stored)
                plan.chosen["org" if scope == "org" else "team"].append(stored)
            except Refusal as refusal:
                plan.refused.append(refusal)
        elif item_id:
            raise too_few_recalls(counted, needed)
    if item_id and plan.refused:
        raise plan.refused[0]
    going = {item.id for item in plan.chosen["team"]}
    twins = {twin.id: twin for item in plan.chosen["team"] for twin in local.copies_of(item) if twin.id not in going}
    for twin in twins.values():
        with suppress(Refusal):
            refuse_private(twin)
            if twin.active and not twin.replaced_ids and next(catalog.copies(twin.id)).scope == "local":
                plan.chosen["team"].append(twin)
    return plan


def ready_for_team(call: Call, catalog: Catalog) -> set[str]:
    chosen = plan_for_team(call, catalog).chosen["team"]
    return set({copies.key(item): item.id for item in reversed(chosen)}.values())


def ready_for_org(catalog: Catalog, candidates: list[Item]) -> list[Item]:
    """Return those endorsed items that pass, or would with general wording, which a promotion can bring along."""
    ready = []
    for item in candidates:
        with suppress(Refusal):
            refuse_private(item)
            succession.refuse_disputed(item, catalog.get)
            refuse_twin(catalog, item)
            ready.append(item)
    return ready


def refuse_twin(catalog: Catalog, item: Item) -> None:
    """Refuse an exact copy of an org item. Merging would change that item, which a promotion must not do unasked."""
    for twin in catalog.snapshots["org"].copies_of(item) if "org" in catalog.snapshots else ():
        if twin.active and twin.id not in (item.id, *item.replaced_ids):
            message = f"Org scope already says this, as {twin.id}. Merge {item.id} into it."
            raise Refusal("not_eligible", message, id=item.id, copy_of=twin.id)


def left_behind(catalog: Catalog) -> list[tuple[ScopedItem, ScopedItem]]:
    """Return the active copies that a promotion or a deprecation has yet to clear, each with the one served."""
    found = []
    pairs = combinations((set(snapshot.items) for snapshot in catalog.snapshots.values()), 2)
    for item_id in sorted({item_id for one, other in pairs for item_id in one & other}):
        served, *narrower = catalog.copies(item_id)
        found += [
            (copy, served) for copy in narrower if copy.item.active and promotion.is_copy_of(copy.item, served.item)
        ]
    return found


def _refuse_doubted(item: Item, doubted: set[copies.Key]) -> None:
    if copies.key(item) in doubted:
        message = f"{item.id} was held back, since feedback said it did not help. Revise it, verify it, or name its id."
        raise Refusal("not_eligible", message, id=item.id)
