"""One ranking across the scopes, and an honest answer when nothing fits."""

from functools import partial
from typing import TYPE_CHECKING

from cambium.base import clock, limits
from cambium.base.errors import CambiumError
from cambium.base.text import split_tags
from cambium.notes.items import ScopedItem
from cambium.recall import beside_history, by_path, feedback, gap_log, postfilter, reply
from cambium.recall.found import Found
from cambium.runtime.call import Call

if TYPE_CHECKING:
    from cambium_index.document import Filter

MOST_RESULTS = 25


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
    limit: int | None,
    only: "Filter",
    *,
    explain: bool,
    count: bool,
    guess: str = "",
    false_answer_rate: float | None = None,
    max_chars: int = reply.DEFAULT_CHARACTERS,
    judge: bool = False,
) -> reply.RecallReply:
    """Answer a query. Without `count` it leaves no trace, which is how people browse and how benchmarks ask."""
    limit = reply.DEFAULT_HITS if limit is None else limit
    found = search(call, query, limit, only, guess=guess, explain=explain, rate=false_answer_rate, judge=judge)
    if count:
        _count(call, [held for hit, held in found.hits if hit.confident], query)
        if not found.is_answered:
            gap_log.record(call, query, found.refuted)
            if call.space.settings.gap_log and (queries := call.space.search.engine.queries):
                queries.keep(query)  # so that listing the gaps need not encode it again
    return reply.build(call, found, max_chars, explain=explain)


def search(
    call: Call,
    query: str,
    limit: int,
    only: "Filter",
    *,
    guess: str = "",
    explain: bool = False,
    rate: float | None = None,
    judge: bool = False,
) -> Found:
    limits.checked_query(query)
    limits.checked_guess(guess)
    catalog = call.read(searchable=True)
    space = call.space
    rate = rate or space.settings.false_answer_rate
    limit = max(1, min(limit, MOST_RESULTS))
    asked = limit + postfilter.SPARE_HITS
    search = partial(space.search.engine.search, query, asked, false_answer_rate=rate, guess=guess, explain=explain)
    ranking = beside_history.ranked(catalog, search, only, asked)
    call.warn(*ranking.warnings)
    hits = by_path.named_first(space, catalog, query, only, ranking.hits)
    sifted = postfilter.sift(call, catalog, query, hits, limit)
    return Found(query, catalog, sifted.found, ranking.mode, ranking.threshold, sifted.refuted, sifted.disputed)


def _count(call: Call, recalled: list[ScopedItem], query: str) -> None:
    space = call.space
    mark = f"{call.agent}|{clock.today()}" if space.settings.recall_credit == "daily" else ""
    if ids := [item.id for scope, item in recalled if scope != "org"]:
        try:
            space.journal.record(ids, space.project, mark, feedback.trace(call, query))
        except (OSError, CambiumError) as error:
            call.warn(f"This recall was not counted: {error}")
    space.upkeep.start()
