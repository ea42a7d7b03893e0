"""The tools capture and record_need add new knowledge to local scope."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import AfterValidator, Field

from cambium.base import limits
from cambium.base.errors import CambiumError, Refusal
from cambium.base.text import distinct, one_line, split_tags
from cambium.following import anchors, attachments
from cambium.following.followed import is_followed
from cambium.notes import copies, fingerprint, versions
from cambium.notes.items import Item, ItemType, Scope, new_id, new_item, within_limits
from cambium.notes.snapshot import Draft
from cambium.recall import gap_log
from cambium.recall.similar import stored_like
from cambium.runtime.call import Call
from cambium.runtime.scoped_workspace import UNREVIEWED
from cambium.tools import capture_failures
from cambium.tools.registry import tool
from cambium.tools.shapes import AskList, PathList, Proposed, TagList, proposed, shown
from cambium.writing import editing, superseding

_MOST_SIMILAR = 3
_SIMILAR_CHARACTERS = 500

Why = Annotated[str, Field(description="The reason or evidence")]
Tags = Annotated[TagList, Field(description="Separated by commas or spaces")]
Asks = Annotated[AskList, Field(description="Two or three ways in which someone would put the symptom or question")]


class Similar(TypedDict):
    id: str
    scope: Scope
    content: str


class Superseded(Proposed):
    id: str
    retired: bool  # false while a shared item waits for its replacement, or if the write failed
    disputed: bool


class CaptureReply(TypedDict):
    status: Literal["captured"]
    version: str
    item: dict[str, Any]
    similar: list[Similar]
    guidance: NotRequired[str]
    superseded: NotRequired[Superseded]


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
    supersedes: Annotated[str, AfterValidator(str.strip), Field(description="The id of an item that it replaces")] = "",
    files: Annotated[PathList, Field(description="The files or folders that it is about")] = (),
    once: Annotated[bool, Field(description="If an exact copy is in local scope, return that")] = False,
    error: Annotated[str, Field(description="The error that it solves, as printed; only a hash is kept")] = "",
) -> CaptureReply:
    """Save something you learned that would spare the next agent time. Always give two or three `asks`, in the
    everyday words of someone who has the problem and does not know the cause: they are how it is found. Adds a local
    item, and returns it with any `similar` ones that it may repeat or contradict."""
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
        **call.space.anchored.fields(files, call.warn),
        supersedes=supersedes,
    )
    if supersedes:
        item = _as_replacement(call, item, supersedes, once=once)
    similar = [
        Similar(id=other.id, scope=scope, content=one_line(other.content, _SIMILAR_CHARACTERS))
        for scope, other in stored_like(call, item)
        if other.id != supersedes
    ]
    item = _add(call, _with_failures(call, item, error), once=once)
    similar = [other for other in similar if other["id"] != item.id]
    reply = CaptureReply(
        status="captured", version=versions.version(item), item=shown(item, "local"), similar=similar[:_MOST_SIMILAR]
    )
    if similar:
        reply["guidance"] = "If the new item repeats a similar one, merge them; if it replaces one, deprecate that."
    if supersedes:
        reply["superseded"] = _supersede(call, supersedes, item)
    return reply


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
    reply = capture(call, content, "need", "need", why, tags, asks=asks)
    if not call.writable:  # no recall serves such a caller's need, so the owner learns of it as a gap
        reply["item"]["status"] = UNREVIEWED
        gap_log.record(call, content[: limits.QUERY_CHARACTERS])
    return reply


def _as_replacement(call: Call, item: Item, old_id: str, *, once: bool) -> Item:
    try:
        if is_followed(old := editing.locate(call.space, old_id).item):
            raise attachments.read_only(old)
    except CambiumError as error:
        raise CambiumError(f"Nothing was stored. {error}") from error
    heir = call.space.catalog().get(old.superseded_by or "")
    if old.superseded_by and not (once and heir and _repeats(item, heir.item)):
        raise CambiumError(f"Nothing was stored. {old_id} was replaced by {old.superseded_by}; supersede that one.")
    also = superseding.inherited(call.space, old)
    return _with_fingerprints(item.changed(also_supersedes=also) if also else item, fingerprint.in_note(old))


def _with_failures(call: Call, item: Item, error: str) -> Item:
    if item.type == "need":  # it solves nothing
        return item
    if not error.strip():  # a token's holder did not meet this clone's failures
        return item if call.acting_as else _with_fingerprints(item, capture_failures.claim(call.space, item))
    if not (found := capture_failures.of_error(call.space, item, error)):
        call.warn("The error has no line that tells it from others, so it will not be recognised.")
    return _with_fingerprints(item, found)


def _with_fingerprints(item: Item, fingerprints: list[str]) -> Item:
    known = distinct(fingerprint.in_note(item) + fingerprints)[-fingerprint.MOST_FOR_A_NOTE :]
    return item.changed(**{fingerprint.FIELD: known}) if known else item


def _supersede(call: Call, old_id: str, new: Item) -> Superseded:
    """Retire the old item. The new one is stored by now, so an error here would only invite a second capture."""
    try:
        scope, old, proposal = superseding.supersede(call.space, old_id, new, call.warn)
    except (CambiumError, Refusal, OSError) as error:
        call.warn(f"{new.id} was stored, but {old_id} was not retired or marked as disputed. {error}")
        return {"id": old_id, "retired": False, "disputed": False}
    if old.active:
        mark = "and will be marked as disputed by the pull request" if proposal else "marked as disputed"
        call.warn(f"{old_id} is still served, {mark}. Promote {new.id} to {scope} scope to retire it.")
    if scope == "team" and old.promotion:
        call.warn(f"Close the pull request of {old_id} too: {old.promotion.get('pr') or 'see the org repo'}.")
    return {"id": old_id, "retired": not (old.active or proposal), "disputed": old.active, **proposed(proposal)}


def _add(call: Call, item: Item, *, once: bool) -> Item:
    catalog = call.space.catalog()

    def add(draft: Draft) -> Item:
        if once and (sent := next((other for other in draft.base.copies_of(item) if _repeats(item, other)), None)):
            return sent if _labels(item) <= _labels(sent) else draft.put(_extended(sent, item))
        fresh = item
        while draft.get(fresh.id) or catalog.get(fresh.id):  # ids have only 32 bits
            fresh = fresh.changed(id=new_id())
        return draft.put(fresh)

    return call.space.local.apply(add)


def _repeats(item: Item, other: Item) -> bool:
    return other.active and (copies.key(other), other.supersedes) == (copies.key(item), item.supersedes)


def _labels(item: Item) -> set[str]:
    return {*item.asks, *item.tags, *anchors.files_of(item), *fingerprint.in_note(item)}


def _extended(sent: Item, again: Item) -> Item:
    lists = {"asks": distinct(sent.asks + again.asks), "tags": distinct(sent.tags + again.tags)}
    if added := [one for one in anchors.anchors_of(again) if one.path not in anchors.files_of(sent)]:
        sent = sent.changed(**anchors.fields(anchors.anchors_of(sent) + added))
    return within_limits(
        _with_fingerprints(sent, fingerprint.in_note(again)).changed(**lists, updated_at=again.created_at)
    )
