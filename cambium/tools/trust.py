"""Tools that stamp, retire or restate one item, in whichever scope holds it."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from cambium.base import clock
from cambium.base.errors import CambiumError
from cambium.notes import lifecycle, specificity
from cambium.notes.items import Item, Scope, check_size, within_limits
from cambium.runtime.call import Call
from cambium.tools.registry import tool
from cambium.tools.shapes import ItemId, ItemReply, Proposed, item_reply, proposed
from cambium.writing import editing


class VerifyReply(ItemReply):
    last_verified: str


class GeneralizeReply(Proposed):
    status: Literal["generalized"]
    scope: Scope
    id: str
    content: str
    example: str


@tool("write")
def endorse(
    call: Call,
    item_id: ItemId,
    note: Annotated[str, Field(description="Best put as the general rule; it is offered as the org wording")] = "",
) -> ItemReply:
    """Vouch for an item, when a person says that it is right. One endorsement earns team scope, and org scope needs
    one. Adds a stamp each time, and returns the item."""
    check_size(note)
    at = clock.now()
    edited = _edit(call, item_id, lambda item: lifecycle.endorsed(item, call.agent, at, note), "Endorse")
    return item_reply("endorsed", edited)


@tool("write")
def verify_entry(
    call: Call, item_id: ItemId, note: Annotated[str, Field(description="What you checked")] = ""
) -> VerifyReply:
    """Record that you checked an item and it still holds. Sets `last_verified`, adds no trust, and returns the
    item."""
    check_size(note)
    at = clock.now()
    edited = _edit(call, item_id, lambda item: lifecycle.verified(item, at, note), "Verify")
    return {**item_reply("verified", edited), "last_verified": at}


@tool("rewrite", idempotent=True)
def deprecate(
    call: Call, item_id: ItemId, reason: Annotated[str, Field(description="Why it no longer holds")] = ""
) -> ItemReply:
    """Retire an item that is wrong or out of date, in every scope. It stays stored, but is no longer recalled or
    promoted. Returns the item."""
    check_size(reason)
    edited = editing.retire(call.space, item_id, call.agent, clock.now(), reason, call.warn)
    call.warn(*call.space.catalog().warnings)  # an unreadable store may hold another copy
    if edited.scope == "team" and edited.item.promotion:
        call.warn(f"Close its pull request too: {edited.item.promotion.get('pr') or 'see the org repo'}.")
    return item_reply("deprecated", edited)


@tool("rewrite", idempotent=True)
def generalize(
    call: Call,
    item_id: ItemId,
    org_content: Annotated[str, Field(description="The rule; if empty, the newest endorsement note")] = "",
    note: Annotated[str, Field(description="What you checked")] = "",
) -> GeneralizeReply:
    """Restate a team or org item as a rule that holds in any project. The first body is kept as its `example`.
    Returns both."""
    check_size(note)
    at = clock.now()
    call.read(fetch=True)
    if editing.locate(call.space, item_id).scope == "local":
        raise CambiumError(f"{item_id} is local. Change it with revise, or promote it to team first.")

    def restate(item: Item) -> Item:
        statement = org_content.strip() or lifecycle.newest_endorsement_note(item)
        if not org_content.strip() and not lifecycle.states_a_rule(statement):
            raise CambiumError(f"{item_id} has no endorsement note that states a rule. Give the rule as org_content.")
        restated = lifecycle.generalized(item, call.agent, at, statement)
        if restated is not item:
            within_limits(restated.changed(example=""))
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
        **proposed(proposal),
    }


def _edit(call: Call, item_id: str, rule: Callable[[Item], Item], verb: str) -> editing.Edited:
    edited = editing.edit(call.space, item_id, rule, verb, call.warn)
    call.warn(*call.space.catalog().warnings)
    return edited
