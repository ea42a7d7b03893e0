"""This builds the reply to a recall from what the search found."""

from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from cambium.notes import lifecycle, versions
from cambium.notes.items import Scope, ScopedItem
from cambium.recall import excerpts
from cambium.recall.found import Found
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog

if TYPE_CHECKING:
    from cambium_index.document import Hit

DEFAULT_HITS = 5
DEFAULT_CHARACTERS = 6_000
_NOTE_CHARACTERS = 2_000
_GUIDANCE = (
    "No match is sure enough to be a result, but the answer is often among the weak matches. Read them: they are "
    "leads to check, not facts, and get_item has the whole text. If one answers you, send feedback with its id; "
    "if you work out the answer, capture it."
)


class Result(TypedDict):
    id: str
    version: str
    scope: Scope
    relevance: float
    type: str
    kind: str
    content: str
    why: str
    tags: list[str]
    project: str
    source: dict[str, Any]
    trust: dict[str, Any]
    example: NotRequired[str]
    valid_while: NotRequired[str]
    last_verified: NotRequired[str]
    endorsed_as: NotRequired[list[str]]
    files: NotRequired[list[str]]
    may_be_stale: NotRequired[str]
    truncated: NotRequired[bool]
    disputed: NotRequired[bool]
    explanation: NotRequired[dict[str, object]]


class WeakMatch(TypedDict):
    id: str
    version: str
    scope: Scope
    relevance: float
    content: str
    source: dict[str, Any]
    why: NotRequired[str]
    heading: NotRequired[str]
    truncated: NotRequired[bool]
    may_be_stale: NotRequired[str]
    disputed: NotRequired[bool]
    explanation: NotRequired[dict[str, object]]


class RecallReply(TypedDict):
    query: str
    no_confident_match: bool
    top_relevance: float
    retrieval: Literal["hybrid", "keyword"]
    results: list[Result]
    weak_matches: list[WeakMatch]
    guidance: NotRequired[str]
    threshold: NotRequired[float]


def build(call: Call, found: Found, max_chars: int, *, explain: bool) -> RecallReply:
    catalog, hits = found.catalog, found.hits
    results = [_result(call, catalog, hit) for hit, _ in hits if hit.confident]
    reply = RecallReply(
        query=found.query,
        no_confident_match=not results,
        top_relevance=_rounded(hits[0][0]) if hits else 0.0,
        retrieval=found.mode,
        results=results,
        weak_matches=[_weak_match(call, catalog, hit, held) for hit, held in hits if not hit.confident],
    )
    for row in (*results, *reply["weak_matches"]):
        if row["id"] in found.disputed:
            row["disputed"] = True
    if not results:
        reply["guidance"] = _GUIDANCE
    excerpts.shorten(reply, hits)
    if explain:
        reply["threshold"] = round(found.threshold, 3)
    return reply


def _result(call: Call, catalog: Catalog, hit: "Hit") -> Result:
    held = catalog.get(hit.key)  # read again, to show the recall that it just gained
    assert held is not None
    scope, item = held
    trust: dict[str, Any] = {"recalls": item.trust.recalls, "projects": item.trust.projects}
    trust["endorsements"] = [{"by": given.by, "at": given.at} for given in lifecycle.endorsers(item)]
    result = Result(
        id=item.id,
        version=versions.version(item),
        scope=scope,
        relevance=_rounded(hit),
        type=item.type,
        kind=item.kind,
        content=item.content,
        why=item.why,
        tags=item.tags,
        project=item.project,
        source=item.source,
        trust=trust,
    )
    if item.example:
        result["example"] = item.example
    if item.valid_while:
        result["valid_while"] = item.valid_while
    if item.last_verified:
        result["last_verified"] = item.last_verified
    if notes := item.endorsement_notes:
        result["endorsed_as"] = [note[:_NOTE_CHARACTERS] for note in notes]
    if files := call.space.anchored.files_now(catalog, held):
        result["files"] = files
    if reason := call.space.anchored.why_stale(catalog, held):
        result["may_be_stale"] = reason
    if hit.explanation:
        result["explanation"] = hit.explanation
    return result


def _weak_match(call: Call, catalog: Catalog, hit: "Hit", held: ScopedItem) -> WeakMatch:
    match = WeakMatch(
        id=hit.key,
        version=versions.version(held.item),
        scope=held.scope,
        relevance=_rounded(hit),
        content=held.item.content,
        source=held.item.source,
    )
    if reason := call.space.anchored.why_stale(catalog, held):
        match["may_be_stale"] = reason
    if hit.explanation:
        match["explanation"] = hit.explanation
    return match


def _rounded(hit: "Hit") -> float:
    return round(hit.relevance, 3)
