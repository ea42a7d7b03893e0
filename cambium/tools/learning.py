"""feedback and knowledge_gaps: what the store learns from being asked."""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import AfterValidator, Field

from cambium.base import clock, limits
from cambium.base.errors import CambiumError, Refusal
from cambium.notes import versions
from cambium.notes.items import Item, check_size
from cambium.notes.secret_check import secret_kinds
from cambium.recall import gap_log, gaps, labels
from cambium.recall.feedback import gist, record
from cambium.recall.pipeline import MOST_RESULTS, filters, find
from cambium.runtime.call import Call
from cambium.tools.registry import tool
from cambium.tools.shapes import Proposed, proposed
from cambium.writing import editing

_MOST_GAPS = 100


class FeedbackReply(Proposed):
    status: Literal["recorded"]
    ask_added: bool
    message: NotRequired[str]


class GapsReply(TypedDict):
    gaps: list[gaps.Gap]


@tool("write", idempotent=True, pushes=True)
def feedback(
    call: Call,
    query: Annotated[str, Field(description="As you gave it to recall")],
    item_id: Annotated[str, AfterValidator(str.strip), Field(description="Leave out if nothing answered")] = "",
    helpful: Annotated[bool, Field(description="Whether it answered the query")] = True,
    guess: Annotated[str, Field(description="As you gave it to recall")] = "",
) -> FeedbackReply:
    """Say whether a recall helped, above all when a weak match was the answer: that item gains the query as an ask,
    so the next person gets a confident result. helpful=false stops an item answering that query; give no id if
    nothing helped."""
    limits.checked_query(query)
    if helpful and not item_id:
        raise CambiumError("Give the item_id that helped, or set helpful to false if nothing did.")
    held = editing.locate(call.space, item_id) if item_id else None

    def answers(guess: str) -> tuple[str, ...]:
        found = find(call, query, MOST_RESULTS, filters(call), explain=False, count=False, guess=guess)
        return tuple(result["id"] for result in found["results"])

    shown = answers(guess)
    text = versions.of_text(held.item) if held else ""
    labels.record(call.space.home, labels.Label(query, item_id, helpful, guess, text, clock.now()))
    if held and call.writable:
        try:
            record(call, held, query, helpful=helpful)
        except (OSError, CambiumError) as error:
            call.warn(f"The label was recorded, but the item's trust was not changed. {error}")
    # The next person may have no guess, or a worse one.
    if held and helpful and item_id not in (answers("") if guess else shown):
        return _learn(call, held.item, query)
    # A recall that found nothing has logged itself; one whose answers were all wrong has not.
    if not helpful and shown and (not item_id or shown == (item_id,)):
        gap_log.record(call, query, shown)
    return {"status": "recorded", "ask_added": False}


@tool("read", idempotent=True)
def knowledge_gaps(call: Call, limit: Annotated[int, Field(description="How many, up to 100")] = 10) -> GapsReply:
    """List what people ask that nobody has written down: unanswered queries, grouped by meaning, most asked first.
    Capture an answer to close one. Changes nothing."""
    return {"gaps": gaps.most_asked(call, max(1, min(limit, _MOST_GAPS)))}


def _learn(call: Call, item: Item, query: str) -> FeedbackReply:
    """The label is stored by now, so whatever keeps the ask out is a warning and no failure."""
    ask = gist(query)
    try:
        if not call.writable:
            raise CambiumError("This server is read-only.")
        # A local item is checked too: the secret would keep it from being promoted.
        if kinds := secret_kinds(query):
            raise CambiumError(f"The query appears to hold a secret ({', '.join(sorted(kinds))}).")
        if _has_ask(item, ask):
            return {"status": "recorded", "ask_added": False}
        at = clock.now()
        edited = editing.edit(call.space, item.id, lambda held: _with_ask(held, ask, at), "Add an ask to", call.warn)
    except (CambiumError, Refusal) as error:
        call.warn(f"The label was recorded, but the item did not gain the query as an ask. {error}")
        return {"status": "recorded", "ask_added": False}
    if edited.proposal:
        waits = "The item gains the ask when the pull request merges."
        return {"status": "recorded", "ask_added": False, "message": waits, **proposed(edited.proposal)}
    return {"status": "recorded", "ask_added": True}


def _has_ask(item: Item, ask: str) -> bool:
    return labels.wording(ask) in map(labels.wording, item.asks)


def _with_ask(item: Item, ask: str, at: str) -> Item:
    """It is no revision: what the item says is unchanged, so `since` must not take it for new."""
    if _has_ask(item, ask):
        return item
    if len(item.asks) >= limits.ASKS:
        raise CambiumError(f"It has {len(item.asks)} asks, and the limit is {limits.ASKS}. Replace one with revise.")
    check_size(item.content, item.why, item.valid_while, item.example, *item.tags, *item.asks, ask)
    return item.changed(asks=[*item.asks, ask], updated_at=at)
