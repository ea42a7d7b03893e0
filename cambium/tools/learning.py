"""These tools let the store learn from being asked: feedback and knowledge_gaps."""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import AfterValidator, Field

from cambium.base import clock, limits
from cambium.base.errors import CambiumError, Refusal
from cambium.notes import versions
from cambium.notes.items import Item, ScopedItem
from cambium.notes.secret_check import redacted
from cambium.recall import gap_log, gaps, labels
from cambium.recall.feedback import gist, record
from cambium.recall.pipeline import MOST_RESULTS, filters, find
from cambium.runtime.call import Call
from cambium.tools.registry import tool
from cambium.tools.shapes import Proposed, proposed
from cambium.writing import asks, editing

_MOST_GAPS = 100


class FeedbackReply(Proposed):
    status: Literal["recorded"]
    ask_added: bool  # whether it works now, in this clone at least
    shared: bool  # whether the ask went to the item's team or org store
    ask_removed: NotRequired[bool]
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
    so the next person gets a confident result. On a team or org item this shares the query. helpful=false stops an
    item answering that query, and takes such an ask back; give no id if nothing helped."""
    limits.checked_query(query)
    if helpful and not item_id:
        raise CambiumError("Give the item_id that helped, or set helpful to false if nothing did.")
    held = editing.locate(call.space, item_id) if item_id else None

    def answers(guess: str) -> tuple[str, ...]:
        found = find(call, query, MOST_RESULTS, filters(call), explain=False, count=False, guess=guess, judge=False)
        return tuple(result["id"] for result in found["results"])

    shown = () if helpful else answers(guess)
    text = versions.of_text(held.item) if held else ""
    labels.record(call.space.home, labels.Label(query, item_id, helpful, guess, text, clock.now()))
    if held and call.writable:
        try:
            record(call, held, query, helpful=helpful)
        except (OSError, CambiumError) as error:
            call.warn(f"The label was recorded, but the item's trust was not changed. {error}")
    # The next person may have no guess, or a worse one, and no judge.
    if held and helpful:
        if item_id not in answers(""):  # asked anew, since this label lifts an earlier "not helpful"
            return _learn(call, held, query)
        if call.writable:  # the gap log still has that earlier verdict
            gap_log.record(call, query, answered_by=(item_id,))
        return _no_ask(f"{item_id} is a confident result for this query already.")
    # A recall that found nothing has logged itself; one whose answers were all wrong has not.
    if shown and (not item_id or shown == (item_id,)):
        gap_log.record(call, query, shown)
    if held and call.writable and _take_back(call, held.item, query):
        return {**_no_ask(f"{item_id} no longer has this query as an ask."), "ask_removed": True}
    return {"status": "recorded", "ask_added": False, "shared": False}


@tool("read", idempotent=True)
def knowledge_gaps(call: Call, limit: Annotated[int, Field(description="How many, up to 100")] = 10) -> GapsReply:
    """List what people ask that nobody has written down: unanswered queries, grouped by meaning, most asked first.
    Capture an answer to close one. Changes nothing."""
    return {"gaps": gaps.most_asked(call, max(1, min(limit, _MOST_GAPS)))}


def _learn(call: Call, held: ScopedItem, query: str) -> FeedbackReply:
    """Add the query as an ask. The label is stored by now, so whatever keeps the ask out is no failure."""
    ask, item = _as_ask(query), held.item
    if labels.wording(ask) in map(labels.wording, item.asks):
        return _no_ask(f"{item.id} has this ask already.")
    try:
        if not call.writable:
            raise CambiumError("This server is read-only.")
        reason, proposal = asks.add(call.space, held, ask, call.warn)
    except (CambiumError, Refusal) as error:
        call.warn(message := f"The label was recorded, but the item did not gain the query as an ask. {error}")
        return _no_ask(message)
    if proposal:
        return {**_no_ask("The item gains the ask when the pull request merges."), **proposed(proposal)}
    reply = FeedbackReply(status="recorded", ask_added=True, shared=held.scope != "local" and not reason)
    if reason:
        reply["message"] = f"The ask works in this clone, but stays here, because {reason}."
        call.warn(reply["message"])
    return reply


def _take_back(call: Call, item: Item, query: str) -> bool:
    wording = labels.wording(_as_ask(query))
    try:
        return asks.take_back(call.space, item, lambda ask: labels.wording(ask) == wording, call.warn)
    except (CambiumError, Refusal) as error:
        call.warn(f"The label was recorded, but the item still has the query as an ask. {error}")
        return False


def _as_ask(query: str) -> str:
    # Before it is shortened, which could part a password from the name that gives it away.
    return gist(redacted(query))


def _no_ask(message: str) -> FeedbackReply:
    return {"status": "recorded", "ask_added": False, "shared": False, "message": message}
