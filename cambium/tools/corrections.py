"""get_item and revise: read one item whole, and put it right."""

from typing import Annotated, Any, TypedDict

from pydantic import Field

from cambium.base import clock
from cambium.base.errors import CambiumError
from cambium.base.text import distinct, split_tags
from cambium.following import anchors
from cambium.notes import lifecycle, specificity, versions
from cambium.notes.items import Item, Scope, check_size, within_limits
from cambium.runtime.call import Call
from cambium.tools.registry import tool
from cambium.tools.shapes import AskList, ItemId, ItemReply, PathList, TagList, Version, item_reply, shown
from cambium.writing import editing


class WholeItem(TypedDict):
    scope: Scope
    version: str
    item: dict[str, Any]


@tool("read", idempotent=True)
def get_item(call: Call, item_id: ItemId) -> WholeItem:
    """Read one item whole, with its history and endorsements, from any scope, even if deprecated. Counts no
    recall."""
    scope, item = call.read().get(item_id) or editing.locate(call.space, item_id)
    return {"scope": scope, "version": versions.version(item), "item": shown(item, scope)}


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
    if not edits:
        raise CambiumError(f"Nothing to revise. Give one or more of: {', '.join(given)}.")
    at = clock.now()

    def rule(item: Item) -> Item:
        mine = versions.rebased(item, version, edits)
        _check_limits(item, mine)
        if mine.pop("files", None) not in (None, anchors.files_of(item)):
            item, mine = anchors.with_fields(item), mine | anchored
        return lifecycle.revised(item, call.agent, at, mine)

    edited = editing.edit(call.space, item_id, rule, "Revise", call.warn)
    scope, item, _ = edited
    if scope == "org" and content and (signals := specificity.project_signals(content, item.project)):
        call.warn(f"The new body is tied to its project: it {'; it '.join(signals)}.")
    if scope == "team" and item.promotion:
        call.warn("Its open pull request still has the earlier text. Promote it to org again to update that.")
    return item_reply("revised", edited)


def _check_limits(item: Item, edits: dict[str, Any]) -> None:
    """Only what is given is judged, and growth: an item that was stored past a limit can still be corrected."""
    within_limits(Item(id=item.id, content="-").changed(**edits))
    before, after = _texts(item), _texts(item.changed(**edits))
    if sum(map(len, after)) > sum(map(len, before)):
        check_size(*after)


def _texts(item: Item) -> list[str]:
    return [item.content, item.why, item.valid_while, item.example, *item.tags, *item.asks]
