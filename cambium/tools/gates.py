"""Who may enter team and org scope. `promote` and the review lists ask the same functions, so they agree."""

from dataclasses import dataclass, field
from itertools import combinations

from cambium.base.errors import Refusal
from cambium.notes import copies, lifecycle, specificity, succession
from cambium.notes.items import Item, Scope, ScopedItem
from cambium.notes.secret_check import holds_secret
from cambium.recall import feedback
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium.stores.gate import refuse_private
from cambium.writing import promotion

Twins = dict[copies.Key, str]


@dataclass
class TeamPlan:
    """Local items as they are stored, by the scope that will serve them."""

    chosen: dict[Scope, list[Item]] = field(default_factory=lambda: {"team": [], "org": []})
    retired: dict[Scope, list[Item]] = field(default_factory=lambda: {"team": [], "org": []})
    refused: list[Refusal] = field(default_factory=list)


def plan_for_team(call: Call, catalog: Catalog, item_id: str = "", *, force: bool = False) -> TeamPlan:
    """For one item, or with no id for all. Exact copies of a chosen item come after it, to be merged into it."""
    local, needed = catalog.snapshots["local"].items, call.space.settings.promote_recalls
    doubted = {copies.key(local[key]) for key in feedback.unhelpful(call, catalog) if key in local and not item_id}
    plan, in_org = TeamPlan(), org_twins(catalog)
    candidates = [local[item_id]] if item_id in local else [] if item_id else local.values()
    for stored in sorted(candidates, key=lambda item: copies.best_first(catalog.journal.counted(item))):
        scope, served = next(catalog.copies(stored.id))
        # A copy that an interrupted promotion left behind passed the gate then.
        left_behind = scope != "local" and promotion.is_copy_of(stored, served)
        counted = catalog.journal.counted(stored)
        if not (stored.active and served.active):
            if left_behind:  # it may hold a deprecation that the wider copy still lacks
                plan.retired[scope].append(stored)
        elif force or left_behind or lifecycle.earned_team(counted, needed):
            try:
                if not (force and item_id):  # nobody has looked at what goes in bulk
                    refuse_private(stored, before=served if scope != "local" else None)
                    if scope == "local":
                        _refuse_doubted(stored, doubted)
                        refuse_twin(stored, in_org)
                plan.chosen["org" if scope == "org" else "team"].append(stored)
            except Refusal as refusal:
                plan.refused.append(refusal)
        elif item_id:
            raise Refusal(
                "not_eligible",
                f"{item_id} has {lifecycle.credit(counted)} of the {needed} recalls that team scope needs, "
                "and no endorsement. Endorse it, or use force.",
                code="too_few_recalls",
            )
    if item_id and plan.refused:
        raise plan.refused[0]
    keys, going = set(map(copies.key, plan.chosen["team"])), {item.id for item in plan.chosen["team"]}
    plan.chosen["team"] += [
        item
        for item in (local.values() if keys else ())
        if item.active and item.id not in going and copies.key(item) in keys
        if next(catalog.copies(item.id)).scope == "local" and not holds_secret(item.stored())
    ]
    return plan


def ready_for_team(call: Call, catalog: Catalog) -> set[str]:
    chosen = plan_for_team(call, catalog).chosen["team"]
    return set({copies.key(item): item.id for item in reversed(chosen)}.values())


def ready_for_org(catalog: Catalog, candidates: list[Item]) -> list[Item]:
    """Those that pass, or would with general wording, which a promotion can bring along."""
    in_org, ready = org_twins(catalog) if candidates else {}, []
    for item in candidates:
        try:
            check_for_org(catalog, item)
            refuse_twin(item, in_org)
        except Refusal as refusal:
            if refusal.status != "not_generalized":
                continue
        ready.append(item)
    return ready


def check_for_org(catalog: Catalog, item: Item) -> None:
    if not lifecycle.earned_org(item):
        raise Refusal("not_eligible", f"Org scope needs an endorsement of {item.id}'s present body. Endorse it first.")
    if disputes := succession.open_disputes(item, catalog.get):
        raise Refusal("not_eligible", f"{item.id} is to be replaced by {disputes[-1].id}. Verify it if it still holds.")
    refuse_private(item)
    found = specificity.assess(item)
    if found["project_local_signals"]:
        raise Refusal(
            "not_generalized",
            f"{item.id} is tied to its project. Promote it with org_content that states the general rule.",
            **found,
        )


def org_twins(catalog: Catalog) -> Twins:
    return {copies.key(item): item.id for item in catalog.stored_in("org") if item.active}


def refuse_twin(item: Item, in_org: Twins) -> None:
    """Merging would change an org item, which a promotion must not do unasked."""
    twin = in_org.get(copies.key(item))
    if twin is not None and twin not in (item.id, *item.replaced_ids):
        message = f"Org scope already says this, as {twin}. Merge {item.id} into it."
        raise Refusal("not_eligible", message, id=item.id, copy_of=twin)


def left_behind(catalog: Catalog) -> list[tuple[ScopedItem, ScopedItem]]:
    """Active copies that a promotion or a deprecation has yet to clear away, each with the copy that is served."""
    found = []
    pairs = combinations((snapshot.items.keys() for snapshot in catalog.snapshots.values()), 2)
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
