"""The promote tool moves items to the next wider scope."""

import time
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NotRequired

from pydantic import BeforeValidator, Field

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.following import attachments
from cambium.following.catalog import refuse_foreign
from cambium.following.followed import is_followed
from cambium.notes import succession, versions
from cambium.notes.items import SCOPES, Item, Scope, ScopedItem, check_size
from cambium.notes.merging import admitted
from cambium.recall import postfilter
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium.stores.gate import Force
from cambium.tools import gates
from cambium.tools.registry import tool
from cambium.tools.shapes import Proposed, Version, shown
from cambium.writing import editing, promotion

# An empty value in the schema's enum would fail every request of Gemini's.
Target = Annotated[
    Literal["team", "org"], BeforeValidator(lambda given: given or "team"), Field(description="team unless given")
]


class PromoteReply(Proposed):
    status: Literal["promoted", "dry_run", "none_eligible", "pr_opened", "branch_pushed"]
    to: Scope
    items: NotRequired[list[dict[str, Any]]]
    item: NotRequired[dict[str, Any]]
    also_written: NotRequired[list[dict[str, Any]]]  # in a dry run: the other entries that would change
    version: NotRequired[str]  # if one item was named
    refused: NotRequired[list[dict[str, object]]]
    message: NotRequired[str]


@tool("rewrite", pushes=True)
def promote(
    call: Call,
    item_id: Annotated[str, Field(description="If empty, every eligible local item goes to team")] = "",
    to_scope: Target = "team",
    force: Annotated[bool, Field(description="Skip the gates; with an id, the check for secrets too")] = False,
    org_content: Annotated[str, Field(description="For org: the body restated for any project")] = "",
    dry_run: Annotated[bool, Field(description="Only show all that would leave")] = False,
    version: Version = "",
) -> PromoteReply:
    """Share knowledge that has earned it, by pushing it to git. Local to team needs enough recalls or an endorsement.
    Team to org needs an endorsement and a body that names no project, file or test. Returns what moved, or a `status`
    and `message` that say why not."""
    target: Scope = to_scope
    check_size(org_content)
    if target not in call.space.shared:
        setting = "CAMBIUM_ORG_REPO" if target == "org" else "CAMBIUM_REPO"
        raise CambiumError(
            f"The {target} scope is not configured. Call setup, or set {setting}.", code="scope_not_configured"
        )
    if target == "org" and not item_id:
        raise CambiumError("Promotion to org takes one item_id at a time. review_promotions lists the candidates.")
    if target == "team" and org_content.strip():
        raise CambiumError('org_content applies only with to_scope="org".')
    if version and not item_id:
        raise CambiumError("A version belongs to one item. Give its item_id too.")
    began = time.time()
    catalog = call.read(fetch=True)
    if not dry_run:
        call.space.shared[target].give_up_if_silent(began)
    refuse_foreign(catalog, item_id)
    if (held := catalog.get(item_id)) and is_followed(held.item):
        stubs = attachments.promote(call.space, held.item, call.warn, to_team=target == "team", dry_run=dry_run)
        reply = PromoteReply(status="dry_run" if dry_run else "promoted", to="team", items=[shown(held.item, "team")])
        return _with_others(reply, stubs) if dry_run else reply
    if item_id:
        _check_promotable(call, item_id, target, version)
        catalog = call.space.catalog()
    skipped = Force.NONE if not force else Force.ALL if item_id else Force.TRUST  # nobody has read what goes in bulk
    if target == "org":
        reply = _to_org(call, catalog, item_id, org_content.strip(), skipped, dry_run=dry_run)
    else:
        reply = _to_team(call, catalog, item_id, skipped, dry_run=dry_run)
    if item_id and (item := reply.get("item") or next(iter(reply["items"]), None)):
        reply["version"] = versions.version(Item.model_validate(item))
    return reply


def _check_promotable(call: Call, item_id: str, target: Scope, seen: str) -> None:
    scope, item = editing.locate(call.space, item_id)
    source = SCOPES[SCOPES.index(target) - 1]
    if not item.active:
        raise Refusal("not_eligible", f"{item_id} is {item.status}, and cannot be promoted.")
    if all(held.scope != source for held in call.space.catalog().copies(item_id)):
        advice = {"local": " Promote it to team first.", "team": ' To go further, give to_scope="org".', "org": ""}
        raise Refusal(
            "not_eligible",
            f"{item_id} is in {scope} scope.{advice[scope]}",
            code="already_there" if scope == "team" else "",
        )
    versions.require(item, seen)


def _to_team(call: Call, catalog: Catalog, item_id: str, force: Force, *, dry_run: bool) -> PromoteReply:
    space, needed = call.space, call.space.settings.promote_recalls
    if damage := catalog.snapshots["local"].damage:
        raise CambiumError(damage)
    plan = gates.plan_for_team(call, catalog, item_id, force)
    chosen, retired, refused = plan.chosen, plan.retired, [refusal.reply() for refusal in plan.refused]
    call.warn(*map(str, plan.refused))
    for scope, items in {} if dry_run else retired.items():
        promotion.absorb(space, items, "local", scope, call.warn)
    reply = PromoteReply(status="dry_run" if dry_run else "promoted", to="team", items=[])
    if refused:
        reply["refused"] = refused
    written = _preview(call, plan, force) if dry_run else {}
    if not any(chosen.values()):
        reply["status"] = "none_eligible"
        reply["message"] = f"No local item can go to team scope, which needs {needed} recalls or an endorsement."
    elif dry_run:
        going = [ScopedItem("local", space.journal.counted(item)) for item in chosen["team"] + chosen["org"]]
        # One that is merged into an exact copy is not written itself.
        listed = (written.pop(item.id, item.without("history")) for _, item in postfilter.once(going))
        reply["items"] = [_in_full(item, "local") for item in listed]
    else:
        if chosen["team"]:
            reply["items"] = [
                shown(item, "team") for item in promotion.to_team(space, chosen["team"], call.agent, call.warn, force)
            ]
        promotion.absorb(space, chosen["org"], "local", "org", call.warn)
        reply["items"] += [shown(editing.locate(space, item.id).item, "org") for item in chosen["org"]]
    return _with_others(reply, written.values())


def _preview(call: Call, plan: gates.TeamPlan, force: Force) -> dict[str, Item]:
    """Return each entry that carrying out the plan would write to a shared store."""
    space = call.space
    written = space.shared["team"].preview(promotion.landing_in_team(space, plan.chosen["team"]), call.warn, force)
    leftovers: dict[Scope, list[Item]] = {"team": plan.retired["team"], "org": plan.retired["org"] + plan.chosen["org"]}
    for scope, items in leftovers.items():
        written |= (
            space.shared[scope].preview(promotion.handing_over(space, items, scope, {}), call.warn) if items else {}
        )
    return written


def _in_full(item: Item, scope: Scope) -> dict[str, Any]:
    return item.stored() | shown(item, scope)


def _with_others(reply: PromoteReply, written: Iterable[Item]) -> PromoteReply:
    if others := [item.stored() for item in written]:
        reply["also_written"] = others
    return reply


def _to_org(call: Call, catalog: Catalog, item_id: str, statement: str, force: Force, *, dry_run: bool) -> PromoteReply:
    space, org, at = call.space, call.space.shared["org"], clock.now()
    stored = catalog.snapshots["team"].items.get(item_id)
    if stored is None:
        raise Refusal("not_eligible", f"{item_id} has just left team scope.")
    if landed := catalog.snapshots["org"].items.get(item_id):  # an earlier promotion only needs finishing
        if statement and statement != landed.content:
            call.warn(
                f"{item_id} had already reached org scope, so the new wording was not used. Generalize it instead."
            )
        if dry_run:
            written = org.preview(promotion.handing_over(space, [stored], "org", {}), call.warn)
            return {"status": "dry_run", "to": "org", "item": _in_full(written.get(item_id, landed), "org")}
        promotion.absorb(space, [stored], "team", "org", call.warn)
        return {"status": "promoted", "to": "org", "item": shown(editing.locate(space, item_id).item, "org")}

    proposed = str((stored.promotion or {}).get("org_content") or stored.content)
    arriving = promotion.arriving_in_org(space.journal.counted(stored), call.agent, at, statement or proposed)
    if not force:
        succession.refuse_disputed(arriving, catalog.get)
    written = org.preview(
        lambda draft: admitted(draft, None, arriving), call.warn if dry_run else lambda line: None, force
    )
    if not force:
        gates.refuse_twin(catalog, arriving)
    if dry_run:
        reply = PromoteReply(status="dry_run", to="org", item=_in_full(written.pop(item_id), "org"))
        return _with_others(reply, written.values())
    if unsynced := space.shared["team"].branch.remote_state().error:
        raise CambiumError(
            f"The team remote could not be synced, so {item_id} may have changed or been deprecated: {unsynced}. "
            "Nothing was promoted; try again when it is back."
        )
    item, proposal = promotion.to_org(
        space, stored, arriving, call.warn, force, reworded=statement not in ("", proposed)
    )
    if proposal is None:
        return {"status": "promoted", "to": "org", "item": shown(item, "org")}
    reply = PromoteReply(status="pr_opened", to="org", item=shown(item, "org"), via="pr")
    reply["pr_url"], reply["branch"] = proposal["pr_url"], proposal["branch"]
    if not proposal["pr_url"]:
        reply["status"] = "branch_pushed"
        reply["message"] = " ".join(call.warnings)
    return reply
