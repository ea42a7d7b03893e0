"""This builds the reply to a recall from what the search found."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict, cast

from cambium.following.followed import is_followed
from cambium.notes import lifecycle, versions
from cambium.notes.items import Scope, ScopedItem
from cambium.recall import excerpts
from cambium.recall.found import Found
from cambium.runtime.call import Call

if TYPE_CHECKING:
    from cambium_index.document import Hit

DEFAULT_HITS = 8
DEFAULT_CHARACTERS = 5_700
_FEWEST_HITS = 3
_USUAL_HITS = 5
_LEAST_SHARE = 0.07  # of the first hit's relevance, for a later one: its id and source take the room of a paragraph
_FAR_CHARACTERS = 300  # for each hit, when none is near
_NOTE_CHARACTERS = 2_000
_SHORT_HASH = 12

Outcome = Literal["answer", "leads", "nothing_near"]

_GUIDANCE: dict[Outcome, str] = {
    "answer": "`results` very likely answer this. get_item has the whole of a truncated text.",
    "leads": "No sure answer, but these leads often hold it: read them. If one does, send feedback with its id.",
    "nothing_near": "Nothing written down is near this. If you work out the answer, capture it.",
}
_JUDGED_LEADS = "The judge found no answer in these leads. If one does answer you, send feedback with its id."


class _Hit(TypedDict):
    id: str
    version: str
    scope: Scope
    relevance: float
    project: str
    source: dict[str, Any]
    content: str
    example: NotRequired[str]
    valid_while: NotRequired[str]
    heading: NotRequired[str]
    truncated: NotRequired[bool]
    may_be_stale: NotRequired[str]
    disputed: NotRequired[bool]
    explanation: NotRequired[dict[str, object]]


class WeakMatch(_Hit):
    why: NotRequired[str]


class Result(_Hit):
    why: str
    type: str
    kind: str
    tags: list[str]
    trust: dict[str, Any]
    quote: NotRequired[str]
    last_verified: NotRequired[str]
    endorsed_as: NotRequired[list[str]]
    files: NotRequired[list[str]]


class RecallReply(TypedDict):
    query: str
    outcome: Outcome
    no_confident_match: bool
    top_relevance: float
    retrieval: Literal["hybrid", "keyword"]
    judged: bool
    results: list[Result]
    weak_matches: list[WeakMatch]
    guidance: str
    threshold: NotRequired[float]


def build(call: Call, found: Found, max_chars: int, *, explain: bool, trim: bool = False) -> RecallReply:
    """Build the reply. With `trim`, for a caller who set no limit, leave out leads that are not worth their room."""
    outcome: Outcome = "answer" if found.is_answered else "leads" if found.is_near else "nothing_near"
    if trim:
        found = replace(found, hits=found.hits[: _worth_showing(found, max_chars)])
    if outcome == "nothing_near":
        max_chars = min(max_chars, _FAR_CHARACTERS * len(found.hits))
    reply = RecallReply(
        query=found.query,
        outcome=outcome,
        no_confident_match=outcome != "answer",
        top_relevance=round(found.hits[0][0].relevance, 3) if found.hits else 0.0,
        retrieval=found.mode,
        judged=found.judged,
        results=[],
        weak_matches=[],
        guidance=_JUDGED_LEADS if found.judged and outcome == "leads" else _GUIDANCE[outcome],
    )
    for (hit, held), excerpt in zip(found.hits, excerpts.select(found, max_chars), strict=True):
        row = _row(call, found, hit, held, excerpt)
        if hit.confident:
            reply["results"].append(cast(Result, {**row, "why": row.get("why", ""), **_of_a_result(call, found, held)}))
        else:
            reply["weak_matches"].append(cast(WeakMatch, row))
    if explain:
        reply["threshold"] = round(found.threshold, 3)
    return reply


def _worth_showing(found: Found, max_chars: int) -> int:
    """Count the hits up to the last that is worth reading, as far as each can have a few sentences of the budget."""
    hits = [hit for hit, _ in found.hits]
    worth = [
        number
        for number, hit in enumerate(hits, 1)
        if hit.near and (number <= _USUAL_HITS or hit.relevance >= _LEAST_SHARE * hits[0].relevance)
    ]
    leads_up_to = min(max([*worth, _FEWEST_HITS]), max_chars // _FAR_CHARACTERS)
    return max(leads_up_to, sum(hit.confident for hit in hits), 1)


def _row(call: Call, found: Found, hit: "Hit", held: ScopedItem, excerpt: excerpts.Excerpt) -> dict[str, Any]:
    """Return the fields that results and weak matches share."""
    scope, item = held
    source = dict(item.source)
    if is_followed(item) and "path" in source:
        source.pop("ref", None)  # it only repeats the path and the heading
        if not hit.confident and "commit" in source:
            source["commit"] = source["commit"][:_SHORT_HASH]
    if excerpt.line:
        source["excerpt_line"] = excerpt.line
    optional = {
        "heading": excerpt.heading,
        "truncated": excerpt.truncated,
        "may_be_stale": call.space.anchored.why_stale(found.catalog, held),
        "disputed": item.id in found.disputed,
        "explanation": hit.explanation,
    }
    return {
        "id": item.id,
        "version": versions.version(item),
        "scope": scope,
        "relevance": round(hit.relevance, 3),
        "project": item.project,
        "source": source,
        **excerpt.fields,
        **{name: value for name, value in optional.items() if value},
    }


def _of_a_result(call: Call, found: Found, held: ScopedItem) -> dict[str, Any]:
    item = (found.catalog.get(held.item.id) or held).item  # read again, to show the recall that it just gained
    endorsements = [{"by": given.by, "at": given.at} for given in lifecycle.endorsers(item)]
    optional = {
        "quote": found.quotes.get(item.id),
        "last_verified": item.last_verified,
        "endorsed_as": [note[:_NOTE_CHARACTERS] for note in item.endorsement_notes],
        "files": call.space.anchored.files_now(found.catalog, held),
    }
    return {
        "type": item.type,
        "kind": item.kind,
        "tags": item.tags,
        "trust": {"recalls": item.trust.recalls, "projects": item.trust.projects, "endorsements": endorsements},
        **{name: value for name, value in optional.items() if value},
    }
