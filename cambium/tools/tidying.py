"""undo, merge and dismiss: clearing up after edits and reports."""

from typing import Annotated, Literal, TypedDict

from pydantic import AfterValidator, Field

from cambium.base import clock, limits
from cambium.base.errors import CambiumError
from cambium.base.text import distinct
from cambium.notes import specificity, undoing
from cambium.notes.items import Item, check_size
from cambium.recall import dismissals, gaps
from cambium.runtime.call import Call
from cambium.tools.registry import tool
from cambium.tools.shapes import AskList, ItemId, ItemReply, Version, item_reply
from cambium.writing import duplicates, editing


class DismissReply(TypedDict):
    status: Literal["dismissed"]


@tool("rewrite", pushes=True)
def undo(
    call: Call,
    item_id: ItemId,
    version: Version = "",
    entry: Annotated[int, Field(ge=0, description="Which entry of its history, from 1; else the last")] = 0,
) -> ItemReply:
    """Restore a retired item, or take back an active item's last revision."""
    call.read(fetch=True)
    before, at = editing.locate(call.space, item_id).item, clock.now()
    if before.active or entry:

        def revert(item: Item) -> Item:
            return undoing.reverted(item, call.agent, at, entry, version)

        edited = editing.edit(call.space, item_id, revert, "Undo a revision of", call.warn)
        if edited.scope == "org" and (signals := specificity.project_signals(edited.item.content, before.project)):
            call.warn(f"The body is tied to its project: it {'; it '.join(signals)}.")
        return item_reply("reverted", edited)
    if before.status == "attached":
        raise CambiumError(f"{item_id} holds the asks of a followed document, and was never retired.")
    edited = editing.restore(call.space, item_id, call.agent, at, call.warn, version)
    if (heir := call.space.catalog().get(before.superseded_by or "")) and heir.item.active:
        call.warn(f"{heir.item.id}, which took its place, is still served. Deprecate it if it is wrong.")
        if item_id in heir.item.merged_recalls:
            duplicates.separate(call.space, item_id, heir.item.id, call.warn)
    return item_reply("restored", edited)


@tool("rewrite", idempotent=True, pushes=True)
def merge(
    call: Call,
    item_id: Annotated[str, Field(description="The duplicate to retire")],
    into: Annotated[str, AfterValidator(str.strip), Field(description="The id of the item to keep")],
    version: Version = "",
    into_version: Version = "",
    reason: Annotated[str, Field(description="Why it is the one to go")] = "",
) -> ItemReply:
    """Retire a duplicate. The item that is kept gains its asks, tags and trust, and the wider of their scopes."""
    if item_id == into:
        raise CambiumError("An item cannot be merged into itself. Give two ids.")
    check_size(reason)
    going, staying = duplicates.Side(item_id, version), duplicates.Side(into, into_version)
    edited = duplicates.merge(call.space, going, staying, call.agent, call.warn, reason.strip())
    if promotion := editing.locate(call.space, item_id).item.promotion:
        call.warn(f"Close the pull request of {item_id} too: {promotion.get('pr') or 'see the org repo'}.")
    return item_reply("merged", edited)


@tool("write", idempotent=True)
def dismiss(
    call: Call,
    query: Annotated[str, Field(description="A gap's query")] = "",
    ids: Annotated[AskList, Field(description="Two items that are no duplicates, or one listed as unhelpful")] = (),
) -> DismissReply:
    """Take a row off this clone's review lists. Changes no item."""
    named = distinct(list(ids))
    if bool(query) == bool(named) or len(named) > 2:
        raise CambiumError("Give either a gap's query, or one or two ids.")
    if named:
        keys = [dismissals.of_items(*(editing.locate(call.space, item_id).item for item_id in named))]
    elif not (keys := list(map(dismissals.of_query, gaps.grouped_with(call, limits.checked_query(query))))):
        call.warn("No gap has that query; it may have been dismissed already.")
    if keys:
        dismissals.record(call.space.home, keys)
    return {"status": "dismissed"}
