"""These tools read one item whole and put it right: get_item, revise, undo and merge."""

from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import AfterValidator, Field

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.base.text import distinct, split_tags
from cambium.following import anchors
from cambium.following.followed import is_followed
from cambium.notes import lifecycle, undoing, versions
from cambium.notes.items import Item, Scope, check_size, within_limits
from cambium.runtime.call import Call
from cambium.stores import kept_back
from cambium.tools.registry import tool
from cambium.tools.shapes import AskList, ItemId, ItemReply, PathList, TagList, Version, item_reply, shown
from cambium.writing import duplicates, editing


class WholeItem(TypedDict):
    scope: Scope
    version: str
    item: dict[str, Any]
    kept_here: NotRequired[dict[str, Any]]  # its `asks`, `history` and `remarks` that have not left this clone


@tool("read", idempotent=True)
def get_item(call: Call, item_id: ItemId) -> WholeItem:
    """Read one item whole, with its history and endorsements, from any scope, even if deprecated. Counts no
    recall."""
    scope, item = call.read().get(item_id) or editing.locate(call.space, item_id)
    reply = WholeItem(scope=scope, version=versions.version(item), item=shown(item, scope))
    if kept := kept_back.of(call.space.catalog().snapshots, item_id):
        reply["kept_here"] = kept.model_dump(include={"asks", "history", "remarks"})
    return reply


@tool("rewrite", idempotent=True, pushes=True)
def revise(
    call: Call,
    item_id: ItemId,
    content: Annotated[str | None, Field(description="The new body")] = None,
    why: Annotated[str | None, Field(description="The new reason")] = None,
    tags: Annotated[TagList | None, Field(description="Replaces all tags")] = None,
    asks: Annotated[AskList | None, Field(description="Replaces all asks")] = None,
    valid_while: Annotated[str | None, Field(description="The new premise")] = None,
    version: Version = "",
    files: Annotated[PathList | None, Field(description="Replaces the files that it is about")] = None,
    forget: Annotated[bool, Field(description="Also erase its earlier versions")] = False,
) -> ItemReply:
    """Correct an item in any scope. Give only the fields to replace; an empty one is cleared. New content needs
    endorsing afresh. With `version`, others' edits since are kept, and a clash is refused. Returns the item."""
    anchored = {} if files is None else call.space.anchored.fields(files, call.warn)
    given = {
        "content": content,
        "why": why,
        "tags": None if tags is None else split_tags(tags),
        "asks": None if asks is None else distinct(list(asks)),
        "valid_while": valid_while,
        "files": anchored.get("files"),
    }
    edits = {name: value for name, value in given.items() if value is not None}
    if not (edits or forget):
        raise CambiumError(f"Nothing to revise. Give one or more of: {', '.join(given)}.")
    at = clock.now()

    def rule(item: Item) -> Item:
        mine = versions.rebased(item, version, edits)
        _check_limits(item, mine)
        if mine.pop("files", None) not in (None, anchors.files_of(item)):
            item, mine = anchors.with_fields(item), mine | anchored
        revised = lifecycle.revised(item, call.agent, at, mine)
        return revised.without("history", "generated_asks") if forget else revised

    edited = editing.edit(call.space, item_id, rule, "Revise", call.warn)
    scope, item, _ = edited
    if (forget or given["asks"] == []) and (kept := kept_back.of(call.space.catalog().snapshots, item_id)):
        kept_back.erase(call.space.local, kept.id, asks=given["asks"] == [], history=forget)
    if forget and scope != "local" and not is_followed(item):
        call.warn(f"The earlier versions of {item_id} are gone from the file, but git's history still has them.")
    if scope == "team" and item.promotion:
        call.warn("Its open pull request still has the earlier text. Promote it to org again to update that.")
    return item_reply("revised", edited)


def _check_limits(item: Item, edits: dict[str, Any]) -> None:
    """Check the edits and the item's growth only, so that an item stored past a limit can still be corrected."""
    within_limits(Item(id=item.id, content="-").changed(**edits))
    before, after = _texts(item), _texts(item.changed(**edits))
    if sum(map(len, after)) > sum(map(len, before)):
        check_size(*after)


def _texts(item: Item) -> list[str]:
    return [item.content, item.why, item.valid_while, item.example, *item.tags, *item.asks]


@tool("rewrite", pushes=True)
def undo(
    call: Call,
    item_id: ItemId,
    version: Version = "",
    entry: Annotated[int, Field(ge=0, description="Which entry of its history, from 1; else the last")] = 0,
) -> ItemReply:
    """Restore a retired item, which also undoes its merge, or take back an active item's last revision."""
    call.read(fetch=True)
    before, at = editing.locate(call.space, item_id).item, clock.now()
    if not entry and versions.was_retired(version) and before.active:
        raise Refusal(
            "conflict",
            f"{item_id} has been restored already, so nothing was done.",
            id=item_id,
            version=versions.version(before),
        )
    if before.active or entry:

        def revert(item: Item) -> Item:
            return undoing.reverted(item, call.agent, at, entry, version)

        return item_reply("reverted", editing.edit(call.space, item_id, revert, "Undo a revision of", call.warn))
    if before.status == "attached":
        raise CambiumError(f"{item_id} holds the asks of a followed document, and was never retired.")
    edited = editing.restore(call.space, item_id, call.agent, at, call.warn, version)
    if (heir := call.space.catalog().get(before.superseded_by or "")) and heir.item.active:
        call.warn(f"{heir.item.id}, which took its place, is still served. Deprecate it if it is wrong.")
        if item_id in heir.item.merged_recalls:
            duplicates.separate(call.space, edited.item, heir.item, call.warn)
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
    """Retire a duplicate. The item that is kept gains its asks, tags and recalls, and goes to the wider of their
    scopes, whose gate it must pass by itself."""
    if item_id == into:
        raise CambiumError("An item cannot be merged into itself. Give two ids.")
    check_size(reason)
    going, staying = duplicates.Side(item_id, version), duplicates.Side(into, into_version)
    edited = duplicates.merge(call.space, going, staying, call.agent, call.warn, reason.strip())
    if promotion := editing.locate(call.space, item_id).item.promotion:
        call.warn(f"Close the pull request of {item_id} too: {promotion.get('pr') or 'see the org repo'}.")
    return item_reply("merged", edited)
