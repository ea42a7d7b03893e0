"""promote: the gates between the scopes."""

import time
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.notes import lifecycle, specificity
from cambium.notes.items import SCOPES, Item, Scope, check_size
from cambium.notes.secret_check import refuse_secrets
from cambium.notes.snapshot import Draft
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium.tools.registry import tool
from cambium.tools.shapes import Proposed, shown
from cambium.writing import editing, promotion


class PromoteReply(Proposed):
    status: Literal["promoted", "dry_run", "none_eligible", "pr_opened", "branch_pushed"]
    to: Scope
    items: NotRequired[list[dict[str, Any]]]
    item: NotRequired[dict[str, Any]]
    refused: NotRequired[list[dict[str, object]]]
    message: NotRequired[str]


@tool("write")
def promote(
    call: Call,
    item_id: Annotated[str, Field(description="If empty, every eligible local item goes to team")] = "",
    to_scope: Annotated[Literal["", "team", "org"], Field(description="team unless given")] = "",
    force: Annotated[bool, Field(description="Skip the gates and the check for secrets")] = False,
    org_content: Annotated[str, Field(description="For org: the body restated for any project")] = "",
    dry_run: Annotated[bool, Field(description="Only show what would happen")] = False,
) -> PromoteReply:
    """Share knowledge that has earned it, by pushing it to git. Local to team needs enough recalls or an endorsement.
    Team to org needs an endorsement and a body that names no project, file or test. Returns what moved, or a `status`
    and `message` that say why not."""
    target: Scope = to_scope or "team"
    check_size(org_content)
    if target not in call.space.shared:
        setting = "CAMBIUM_ORG_REPO" if target == "org" else "CAMBIUM_REPO"
        raise CambiumError(f"The {target} scope is not configured. Call setup, or set {setting}.")
    if target == "org" and not item_id:
        raise CambiumError("Promotion to org takes one item_id at a time. review_promotions lists the candidates.")
    if target == "team" and org_content.strip():
        raise CambiumError('org_content applies only with to_scope="org".')
    began = time.time()
    catalog = call.read(fetch=True)
    if not dry_run:
        call.space.shared[target].give_up_if_silent(began)
    if item_id:
        _check_promotable(call, item_id, target)
        catalog = call.space.catalog()
    if target == "org":
        return _to_org(call, catalog, item_id, org_content.strip(), force=force, dry_run=dry_run)
    return _to_team(call, catalog, item_id, force=force, dry_run=dry_run)


def _check_promotable(call: Call, item_id: str, target: Scope) -> None:
    scope, item = editing.locate(call.space, item_id)
    source = SCOPES[SCOPES.index(target) - 1]
    if not item.active:
        raise Refusal("not_eligible", f"{item_id} is {item.status}, and cannot be promoted.")
    if all(held.scope != source for held in call.space.catalog().copies(item_id)):
        advice = {"local": " Promote it to team first.", "team": ' To go further, give to_scope="org".', "org": ""}
        raise Refusal("not_eligible", f"{item_id} is in {scope} scope.{advice[scope]}")


def _to_team(call: Call, catalog: Catalog, item_id: str, *, force: bool, dry_run: bool) -> PromoteReply:
    space, needed = call.space, call.space.settings.promote_recalls
    local = Draft(catalog.snapshots["local"]).base.items
    chosen: dict[Scope, list[Item]] = {"team": [], "org": []}  # by the scope that will serve them
    retired: dict[Scope, list[Item]] = {"team": [], "org": []}
    refused = []
    for stored in [local[item_id]] if item_id in local else [] if item_id else local.values():
        scope, served = next(catalog.copies(stored.id))
        # A copy that an interrupted promotion left behind passed the gate then.
        left_behind = scope != "local" and promotion.is_copy_of(stored, served)
        counted = space.journal.counted(stored)
        if not (stored.active and served.active):
            if left_behind:  # it may hold a deprecation that the wider copy still lacks
                retired[scope].append(stored)
        elif force or left_behind or lifecycle.earned_team(counted, needed):
            try:
                if not force:
                    refuse_secrets(stored, already_shared=served if scope != "local" else None)
                chosen["org" if scope == "org" else "team"].append(stored)
            except Refusal as refusal:
                if item_id:
                    raise
                refused.append(refusal.reply())
                call.warn(str(refusal))
        elif item_id:
            raise Refusal(
                "not_eligible",
                f"{item_id} has {counted.trust.recalls} of the {needed} recalls that team scope needs, "
                "and no endorsement. Endorse it, or use force.",
            )

    for scope, items in {} if dry_run else retired.items():
        promotion.absorb(space, items, "local", scope, call.warn)
    reply = PromoteReply(status="dry_run" if dry_run else "promoted", to="team", items=[])
    if refused:
        reply["refused"] = refused
    if not any(chosen.values()):
        reply["status"] = "none_eligible"
        reply["message"] = f"No local item can go to team scope, which needs {needed} recalls or an endorsement."
    elif dry_run:
        reply["items"] = [shown(space.journal.counted(item), "local") for item in chosen["team"] + chosen["org"]]
    else:
        at = clock.now()
        if chosen["team"]:
            landed = promotion.move(
                space, chosen["team"], "local", "team", lambda item: lifecycle.promoted(item, "team", at), call.warn
            )
            reply["items"] = [shown(item, "team") for item in landed]
        promotion.absorb(space, chosen["org"], "local", "org", call.warn)
        reply["items"] += [shown(editing.locate(space, item.id).item, "org") for item in chosen["org"]]
    return reply


def _to_org(call: Call, catalog: Catalog, item_id: str, statement: str, *, force: bool, dry_run: bool) -> PromoteReply:
    space, at = call.space, clock.now()
    stored = catalog.snapshots["team"].items.get(item_id)
    if stored is None:
        raise Refusal("not_eligible", f"{item_id} has just left team scope.")
    if landed := catalog.snapshots["org"].items.get(item_id):  # an earlier promotion only needs finishing
        if statement and statement != landed.content:
            call.warn(f"{item_id} had already reached org scope, so org_content was not used. Give it to generalize.")
        if not dry_run:
            promotion.absorb(space, [stored], "team", "org", call.warn)
            landed = editing.locate(space, item_id).item
        return {"status": "dry_run" if dry_run else "promoted", "to": "org", "item": shown(landed, "org")}

    arriving = promotion.arriving_in_org(space.journal.counted(stored), call.agent, at, statement)
    if not force:
        _check_org_gates(arriving)
    if dry_run:
        return {"status": "dry_run", "to": "org", "item": shown(arriving, "org")}
    if unsynced := space.shared["team"].branch.sighting().error:
        raise CambiumError(
            f"The team remote could not be synced, so {item_id} may have changed or been deprecated: {unsynced}. "
            "Nothing was promoted; try again when it is back."
        )
    item, proposal = promotion.to_org(space, stored, arriving, call.warn)
    if proposal is None:
        return {"status": "promoted", "to": "org", "item": shown(item, "org")}
    reply = PromoteReply(status="pr_opened", to="org", item=shown(item, "org"), via="pr")
    reply["pr_url"], reply["branch"] = proposal["pr_url"], proposal["branch"]
    if not proposal["pr_url"]:
        reply["status"] = "branch_pushed"
        reply["message"] = " ".join(call.warnings)
    return reply


def _check_org_gates(item: Item) -> None:
    if not lifecycle.earned_org(item):
        raise Refusal("not_eligible", f"Org scope needs an endorsement of {item.id}'s present body. Endorse it first.")
    refuse_secrets(item)
    found = specificity.assess(item)
    if found["project_local_signals"]:
        raise Refusal(
            "not_generalized",
            f"{item.id} is tied to its project. Promote it with org_content that states the general rule.",
            **found,
        )
