"""This is one recall from top to bottom, as serving, `eval`, `calibrate` and the benchmarks all run it.

    analyse → retrieve → fuse → drop copies and refuted → [judge] → decide → excerpt → reply

The index does the first three steps on columns. The order and the verdict are set in `_decide`, and nowhere else.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from cambium.base import clock, limits
from cambium.base.errors import CambiumError
from cambium.base.text import split_tags
from cambium.following.generated import generated_asks
from cambium.notes.items import ScopedItem
from cambium.recall import by_path, feedback, gap_log, labels, postfilter, reply
from cambium.recall.found import Found
from cambium.recall.judge import HITS, Judge, Verdict, judge_of
from cambium.recall.postfilter import Candidate
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium_index.document import EVERYTHING, Filter

if TYPE_CHECKING:
    from cambium_index.scoring.ranking import Ranking

MOST_RESULTS = 25
_EVEN_ODDS = 0.5  # no threshold is lower, so a hit that may only be a lead is given no more
_HANDICAP = 3  # among leads, a commit or a symbol goes first only if it is this many times as likely
_WORTH_READING = 0.2  # by the judge's word
_MOST_NAMED = 30


def filters(call: Call, scope: str = "auto", *, tags: str | list[str] = "", since: str = "", **fields: str) -> Filter:
    from cambium.runtime.documents import wanted

    moment = clock.parse(since.strip())
    if since and moment is None:
        raise CambiumError("since must be an ISO date or time, such as 2026-01-31.")
    if scope != "auto" and scope not in call.space.stores:
        call.warn(f"The {scope} scope is not configured; run `cambium status`.")
    fields = {name: value.strip() for name, value in fields.items()} | {"scope": "" if scope == "auto" else scope}
    return wanted(split_tags(tags), moment.timestamp() if moment else None, **fields)


def find(
    call: Call,
    query: str,
    limit: int | None,
    only: Filter,
    *,
    explain: bool,
    count: bool,
    guess: str = "",
    false_answer_rate: float | None = None,
    max_chars: int = reply.DEFAULT_CHARACTERS,
    judge: bool = False,
) -> reply.RecallReply:
    """Answer a query. Without `count` it leaves no trace, which is how people browse and how benchmarks ask."""
    most = reply.DEFAULT_HITS if limit is None else limit
    found = search(call, query, most, only, guess=guess, explain=explain, rate=false_answer_rate, judge=judge)
    if count:
        _count(call, [held for hit, held in found.hits if hit.confident], query)
        if found.is_answered and found.judged:
            answers = tuple(hit.key for hit, _ in found.hits if hit.confident)
            gap_log.record(call, query, answered_by=answers)  # which closes its gap, if it has one
        elif not found.is_answered:
            gap_log.record(call, query, found.refuted + found.read_by_judge)
            if call.space.settings.gap_log and (embedder := call.space.search.engine.embedder):
                embedder.keep(query)
    return reply.build(call, found, max_chars, explain=explain, trim=limit is None)


def search(
    call: Call,
    query: str,
    limit: int,
    only: Filter = EVERYTHING,
    *,
    guess: str = "",
    explain: bool = False,
    rate: float | None = None,
    judge: bool = False,
) -> Found:
    """Find the best hits for a query, and say which of them answer it."""
    from cambium_index.scoring.ranking import Request

    limits.checked_query(query)
    limits.checked_guess(guess)
    limit, rate = max(1, min(limit, MOST_RESULTS)), rate or call.space.settings.false_answer_rate
    call.space.search.engine.start_encoding(query, guess)
    catalog, model = call.read(searchable=True), judge_of(call) if judge else None

    def shortlist(guess: str) -> tuple["Ranking", list[Candidate]]:
        ranking = call.space.search.engine.rank(Request(query, only, rate, guess))
        named = by_path.notes_named(call.space, catalog, query, only)
        return ranking, postfilter.distinct(call, catalog, ranking, named, max(limit, HITS), judged=bool(model))

    ranking, candidates = shortlist(guess)
    found = _decide(call, catalog, ranking, candidates, explain=explain, limit=limit)
    if model and not _is_certain(found, candidates):
        if own_guess := "" if guess.strip() else model.guess(query):
            ranking, candidates = shortlist(own_guess)
        found = _judged(call, catalog, model, ranking, candidates, explain=explain, limit=limit) or found
    call.warn(*ranking.warnings)
    if not found.hits and only != EVERYTHING:
        call.warn(*_unmatched(ranking, only))
    postfilter.mark_disputed(call, found)
    return found


def _is_certain(found: Found, candidates: list[Candidate]) -> bool:
    """Tell whether the query names its first result, or is one of its asks. No judge is needed for that."""
    if not found.is_answered:
        return False
    item = found.hits[0][1].item
    asks = map(labels.wording, (*item.asks, *generated_asks(item)))
    return candidates[0].ranked.part is None or labels.wording(found.query) in asks


def _judged(
    call: Call,
    catalog: Catalog,
    model: Judge,
    ranking: "Ranking",
    candidates: list[Candidate],
    *,
    explain: bool,
    limit: int,
) -> Found | None:
    """Decide by the judge's verdicts, or give None if it has failed. It reads the same hits whatever the limit is."""
    verdicts = model.verdicts(_decide(call, catalog, ranking, candidates[:HITS], explain=False, limit=HITS))
    if verdicts is None:
        return None
    threshold = model.threshold(ranking.request.false_answer_rate)
    return _decide(
        call, catalog, replace(ranking, threshold=threshold), candidates, verdicts, explain=explain, limit=limit
    )


def _decide(
    call: Call,
    catalog: Catalog,
    ranking: "Ranking",
    candidates: list[Candidate],
    verdicts: Mapping[str, Verdict] | None = None,
    *,
    explain: bool,
    limit: int,
) -> Found:
    """Give each candidate its relevance, say whether that is enough, and put them in order."""
    found = Found(ranking.request.query, catalog, [], ranking.mode, ranking.threshold, judged=verdicts is not None)
    found.read_by_judge = tuple(verdicts or ())
    decided = []
    for candidate in candidates:
        ranked, item = candidate.ranked, candidate.held.item
        if verdicts is None:
            relevance, is_enough = ranked.relevance, ranked.relevance > ranking.threshold or ranked.part is None
        else:
            relevance, quote = verdicts.get(item.id, Verdict(0.0, ""))
            is_enough = relevance >= ranking.threshold and bool(quote)
        why_lead = ""
        if candidate.refuted:
            relevance, why_lead = 0.0, "feedback said that it does not answer this query"
            found.refuted += candidate.refuted
        elif relevance > _EVEN_ODDS or is_enough:
            why_lead = _why_lead(call, catalog, ranking, candidate, is_judged=found.judged)
        relevance, confident = min(relevance, _EVEN_ODDS) if why_lead else relevance, is_enough and not why_lead
        tier = 0 if found.judged else ranked.tier
        weight = relevance / _HANDICAP if tier and not confident else relevance
        # Results come first, with code and commits last among them. Between projects, the caller's own wins a tie.
        is_elsewhere = postfilter.is_from_elsewhere(item)
        order = (
            not confident,
            bool(candidate.refuted),
            tier if confident else 0,
            -round(weight, 2),
            is_elsewhere,
            -weight,
        )
        decided.append((order, relevance, confident, why_lead, candidate))

    ceiling = 1.0
    for _, relevance, confident, why_lead, (ranked, held, _) in sorted(decided, key=lambda one: one[0])[:limit]:
        ceiling = min(ceiling, relevance)  # it never rises down the list
        hit = ranking.hit(ranked, ceiling, confident, explain=explain)
        if held.item.id != ranked.key:  # a copy stands in for it, whose passages may lie elsewhere
            hit = replace(hit, key=held.item.id, clues=replace(hit.clues, passages=()))
        if explain and why_lead:
            hit.explanation["only_a_lead"] = why_lead
        if verdicts is not None:
            hit = replace(hit, near=hit.near or relevance >= _WORTH_READING)
            found.quotes |= {held.item.id: verdicts[held.item.id].quote} if confident else {}
        found.hits.append((hit, held))
    return found


def _why_lead(call: Call, catalog: Catalog, ranking: "Ranking", candidate: Candidate, *, is_judged: bool) -> str:
    """Say why a hit may only be a lead, however well it matches, or nothing."""
    if candidate.ranked.part is None:
        return ""
    if ranking.is_question(candidate.ranked):
        return "it is a question, and no answer"
    if (reason := call.space.anchored.why_lead(catalog, candidate.held)) or is_judged:
        return reason
    from cambium.runtime.documents import document

    return ranking.why_weak(candidate.ranked, lambda: document(candidate.held))


def _unmatched(ranking: "Ranking", only: Filter) -> list[str]:
    """Say which part of a filter lets nothing through, and what there is instead."""
    corpus, lines = ranking.corpus, []
    if corpus.pool(only).size:
        return []
    for label in sorted(label for label in only.labels if not corpus.pool(Filter(frozenset([label]))).size):
        name, _, value = label.partition(":")
        lines.append(f"No item has the {name} '{value}'.")
        if name != "tag" and (known := corpus.label_values(f"{name}:", _MOST_NAMED)):
            lines[-1] += f" The {name}s here are: {', '.join(known)}."
    if only.since is not None and not corpus.pool(Filter(since=only.since)).size:
        lines.append("No item was written or revised on or after the date in `since`.")
    if only.any_of and not corpus.pool(Filter(any_of=only.any_of)).size:
        lines.append("No page, commit or note is about that path.")
    return lines or ["No item passes all of these filters together."]


def _count(call: Call, recalled: list[ScopedItem], query: str) -> None:
    space = call.space
    mark = f"{call.agent}|{clock.today()}" if space.settings.recall_credit == "daily" else ""
    if ids := [item.id for scope, item in recalled if scope != "org"]:
        try:
            space.journal.record(ids, space.project, mark, feedback.trace(call, query))
        except (OSError, CambiumError) as error:
            call.warn(f"This recall was not counted: {error}")
    space.upkeep.start()
