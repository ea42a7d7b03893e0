"""capture and record_need: new knowledge, in local scope."""

from typing import Annotated, Any, Literal, TypedDict

from pydantic import Field

from cambium.items import Item, ItemType, new_id, new_item
from cambium.stores.snapshot import Draft
from cambium.text import distinct, split_tags
from cambium.tools.registry import Call, tool
from cambium.tools.shapes import AskList, TagList, shown

Why = Annotated[str, Field(description="The reason or evidence")]
Tags = Annotated[TagList, Field(description="Separated by commas or spaces")]
Asks = Annotated[AskList, Field(description="Two or three ways in which someone would put the symptom or question")]


class CaptureReply(TypedDict):
    status: Literal["captured"]
    item: dict[str, Any]


@tool("write")
def capture(
    call: Call,
    content: Annotated[str, Field(description="One fact, rule or procedure that stands by itself")],
    type: Annotated[ItemType, Field(description="A skill is a procedure; a need is something missing")] = "memory",
    kind: Annotated[str, Field(description="Such as note, gotcha, decision, constraint or runbook")] = "note",
    why: Why = "",
    tags: Tags = "",
    valid_while: Annotated[str, Field(description="The premise that it depends on")] = "",
    asks: Asks = (),
) -> CaptureReply:
    """Save something you learned that would spare the next agent time. Always give two or three `asks`, in the
    everyday words of someone who has the problem and does not know the cause: they are how it is found. Adds a local
    item and returns it."""
    item = new_item(
        content,
        agent=call.agent,
        project=call.space.project,
        type=type,
        kind=kind.strip(),
        why=why,
        tags=split_tags(tags),
        valid_while=valid_while,
        asks=distinct(list(asks)),
    )
    return {"status": "captured", "item": shown(_add(call, item), "local")}


@tool("write")
def record_need(
    call: Call,
    content: Annotated[str, Field(description="What is missing")],
    why: Why = "",
    tags: Tags = "",
    asks: Asks = (),
) -> CaptureReply:
    """Note something that is missing or wanted, such as a tool, a document or an answer. Adds a local item of type
    need and returns it."""
    return capture(call, content, "need", "need", why, tags, asks=asks)


def _add(call: Call, item: Item) -> Item:
    catalog = call.space.catalog()
    call.space.preload(item)

    def add(draft: Draft) -> Item:
        fresh = item
        while draft.get(fresh.id) or catalog.get(fresh.id):  # ids have only 32 bits
            fresh = fresh.changed(id=new_id())
        return draft.put(fresh)

    return call.space.local.apply(add)
