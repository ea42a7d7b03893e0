"""One ranking across the scopes, and an honest answer when nothing fits."""

from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from cambium.base import clock, limits
from cambium.base.errors import CambiumError
from cambium.base.text import split_tags
from cambium.notes import lifecycle, versions
from cambium.notes.items import Scope, ScopedItem
from cambium.recall import beside_history, by_path, excerpts, feedback, gap_log, postfilter
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog

if TYPE_CHECKING:
    from cambium_index.document import Filter, Hit

MOST_RESULTS = 25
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


def filters(call: Call, scope: str = "auto", *, tags: str | list[str] = "", since: str = "", **fields: str) -> "Filter":
    from cambium.runtime.documents import wanted

    moment = clock.parse(since.strip())
    if since and moment is None:
        raise CambiumError("since must be an ISO date or time, such as 2026-01-31.")
    if scope != "auto" and scope not in call.space.stores:
        call.warn(f"The {scope} scope is not configured; see status.")
    fields = {name: value.strip() for name, value in fields.items()} | {"scope": "" if scope == "auto" else scope}
    return wanted(split_tags(tags), moment.timestamp() if moment else None, **fields)


def find(
    call: Call,
    query: str,
    limit: int,
    only: "Filter",
    *,
    explain: bool,
    count: bool,
    guess: str = "",
    false_answer_rate: float | None = None,
) -> RecallReply:
    """A recall. Without `count` it leaves no trace, which is how people browse and how benchmarks ask."""
    limits.checked_query(query)
    limits.checked_guess(guess)
    catalog = call.read(searchable=True)
    space = call.space
    rate = false_answer_rate or space.settings.false_answer_rate
    limit = max(1, min(limit, MOST_RESULTS))
    asked = limit + postfilter.SPARE_HITS
    search = partial(space.search.engine.search, query, asked, false_answer_rate=rate, guess=guess, explain=explain)
    ranking = beside_history.ranked(catalog, search, only, asked)
    call.warn(*ranking.warnings)
    sifted = postfilter.sift(
        call, catalog, query, by_path.named_first(space, catalog, query, only, ranking.hits), limit
    )
    found = sifted.found
    if count:
        _count(call, [held for hit, held in found if hit.confident], query)
    results = [_result(call, catalog, hit) for hit, _ in found if hit.confident]
    reply = RecallReply(
        query=query,
        no_confident_match=not results,
        top_relevance=_rounded(found[0][0]) if found else 0.0,
        retrieval=ranking.mode,
        results=results,
        weak_matches=[_weak_match(call, catalog, hit, held) for hit, held in found if not hit.confident],
    )
    for row in (*results, *reply["weak_matches"]):
        if row["id"] in sifted.disputed:
            row["disputed"] = True
    if not results:
        reply["guidance"] = _GUIDANCE
        if count:
            gap_log.record(call, query, sifted.refuted)
            if space.settings.gap_log and (queries := space.search.engine.queries):
                queries.keep(query)  # so that listing the gaps need not encode it again
    excerpts.shorten(reply, found)
    if explain:
        reply["threshold"] = round(ranking.threshold, 3)
    return reply


def _count(call: Call, recalled: list[ScopedItem], query: str) -> None:
    space = call.space
    mark = f"{call.agent}|{clock.today()}" if space.settings.recall_credit == "daily" else ""
    if ids := [item.id for scope, item in recalled if scope != "org"]:
        try:
            space.journal.record(ids, space.project, mark, feedback.trace(call, query))
        except (OSError, CambiumError) as error:
            call.warn(f"This recall was not counted: {error}")
    space.upkeep.start()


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
