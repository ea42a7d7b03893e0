"""These tools stamp, retire or restate one item, in whichever scope holds it."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.following import anchors
from cambium.notes import lifecycle, specificity, versions
from cambium.notes.items import Item, Scope, check_size, within_limits
from cambium.runtime.call import Call
from cambium.tools.registry import tool
from cambium.tools.shapes import ItemId, ItemReply, Proposed, Version, item_reply, proposed
from cambium.writing import editing, superseding


class VerifyReply(ItemReply):
    last_verified: str


class GeneralizeReply(Proposed):
    status: Literal["generalized"]
    scope: Scope
    id: str
    content: str
    example: str
    version: str
    detail: str


@tool("write", pushes=True)
def endorse(
    call: Call,
    item_id: ItemId,
    note: Annotated[str, Field(description="Best put as the general rule; it is offered as the org wording")] = "",
    version: Version = "",
) -> ItemReply:
    """Vouch for an item, when a person says that it is right. One endorsement earns team scope, and org scope needs
    one. Each person counts once. Returns the item."""
    check_size(note)
    at = clock.now()
    edited = _judge(call, item_id, version, lambda item: lifecycle.endorsed(item, call.agent, at, note), "Endorse")
    return item_reply("endorsed", edited)


@tool("write", pushes=True)
def verify_entry(
    call: Call, item_id: ItemId, note: Annotated[str, Field(description="What you checked")] = "", version: Version = ""
) -> VerifyReply:
    """Record that you checked an item and it still holds. Sets `last_verified`, adds no trust, and returns the
    item."""
    check_size(note)
    at = clock.now()

    held = editing.locate(call.space, item_id)
    renewed = call.space.anchored.renewed(call.space.catalog(), held)

    def upheld(item: Item) -> Item:
        if anchors.files_of(item) == anchors.files_of(held.item):
            item = item.changed(**renewed)
        return lifecycle.verified(item.changed(pending_successors=[]) if item.pending_successors else item, at, note)

    edited = _judge(call, item_id, version, upheld, "Verify")
    return {**item_reply("verified", edited), "last_verified": at}


@tool("rewrite", idempotent=True, pushes=True)
def deprecate(
    call: Call,
    item_id: ItemId,
    reason: Annotated[str, Field(description="Why it no longer holds")] = "",
    version: Version = "",
) -> ItemReply:
    """Retire an item that is wrong or out of date, in every scope. It stays stored, but is no longer recalled or
    promoted. Returns the item."""
    check_size(reason)
    edited = editing.retire(call.space, item_id, call.agent, clock.now(), reason, call.warn, seen=version)
    superseding.withdraw(call.space, edited.item, call.warn)
    catalog = call.space.catalog()
    twins = (catalog.get(twin.id) for held in catalog.snapshots.values() for twin in held.copies_of(edited.item))
    if twin := next((held.item for held in twins if held and held.item.active and held.item.id != item_id), None):
        call.warn(f"An exact copy, {twin.id}, is still served. If the fact is wrong, deprecate that too.")
    call.warn(*call.space.catalog().warnings)  # an unreadable store may hold another copy
    if edited.scope == "team" and edited.item.promotion:
        call.warn(f"Close its pull request too: {edited.item.promotion.get('pr') or 'see the org repo'}.")
    return item_reply("deprecated", edited)


@tool("rewrite", idempotent=True, pushes=True)
def generalize(
    call: Call,
    item_id: ItemId,
    org_content: Annotated[str, Field(description="The rule; if empty, the newest endorsement note")] = "",
    note: Annotated[str, Field(description="What you checked")] = "",
    version: Version = "",
) -> GeneralizeReply:
    """Restate a team or org item as a rule that holds in any project. The first body is kept as its `example`.
    Returns both."""
    check_size(note)
    if org_content.isspace():
        raise CambiumError("The rule is blank. Give it as org_content.", code="no_rule")
    at = clock.now()
    call.read(fetch=True)
    if editing.locate(call.space, item_id).scope == "local":
        raise CambiumError(f"{item_id} is local. Change it with revise, or promote it to team first.", code="is_local")

    def restate(item: Item) -> Item:
        statement = org_content.strip() or lifecycle.newest_endorsement_note(item)
        if not org_content.strip() and not lifecycle.states_a_rule(statement):
            raise CambiumError(
                f"{item_id} has no endorsement note that states a rule. Give the rule as org_content.", code="no_rule"
            )
        restated = lifecycle.generalized(item, call.agent, at, statement)
        # A call that is only repeated finds its rule in place, and has no version or an older one.
        if restated is item and not note and (not item.example or version == versions.version(item)):
            raise Refusal(
                "unchanged", f"{item_id} already says exactly this. Give the rule in other words.", id=item_id
            )
        if restated is not item:
            versions.require(item, version)
            within_limits(Item(id=item.id, content=statement, why=item.why, valid_while=item.valid_while))
        is_new_stamp = note and (restated is not item or note != item.last_verified_note)
        return lifecycle.verified(restated, at, note) if is_new_stamp else restated

    scope, item, proposal = _edit(call, item_id, restate, "Generalize")
    if signals := specificity.project_signals(item.content, item.project):
        call.warn(f"The new body is still tied to its project: it {'; it '.join(signals)}.")
    return {
        "status": "generalized",
        "scope": scope,
        "id": item.id,
        "content": item.content,
        "example": item.example,
        "version": versions.version(item),
        "detail": "The rule waits in a pull request." if proposal else f"The {scope} item states this rule.",
        **proposed(proposal),
    }


def _judge(call: Call, item_id: str, seen: str, rule: Callable[[Item], Item], verb: str) -> editing.Edited:
    """Stamp the text that was read. If no version names that, it is the text that the first try found."""

    def on_that_text(item: Item) -> Item:
        nonlocal seen
        versions.require(item, seen)
        seen = seen or versions.version(item)
        return rule(item)

    return _edit(call, item_id, on_that_text, verb)


def _edit(call: Call, item_id: str, rule: Callable[[Item], Item], verb: str) -> editing.Edited:
    edited = editing.edit(call.space, item_id, rule, verb, call.warn)
    call.warn(*call.space.catalog().warnings)
    return edited
