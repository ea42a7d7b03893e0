"""What people ask that nobody has written down."""

from collections import defaultdict
from typing import TypedDict

from cambium.base import clock
from cambium.notes.secret_check import secret_kinds
from cambium.recall import gap_log, labels
from cambium.recall.gap_log import Miss
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog

_MOST_WORDINGS = 500  # each costs an embedding, and may cost a search
_EXAMPLES = 3
_RESULTS_CHECKED = 25

Wording = list[Miss]  # each time that one query was asked, oldest first


class Gap(TypedDict):
    query: str
    count: int
    examples: list[str]
    last_asked: str


def most_asked(call: Call, limit: int) -> list[Gap]:
    wordings = _wordings(call)
    if not wordings:
        return []
    from cambium_index.compare.grouping import by_meaning

    catalog = call.read(searchable=True)
    places, why_not = by_meaning(call.space.search.engine, [misses[-1].gist for misses in wordings])
    if why_not:
        call.warn(f"Gaps are grouped and checked by keyword only, because {why_not}.")
    groups = sorted(([wordings[place] for place in group] for group in places), key=_standing, reverse=True)
    kept: list[list[Wording]] = []
    for group in groups:
        # Checking a group can only shrink it, so those that are already too small need no search.
        if len(kept) >= limit and _standing(group) <= _standing(kept[limit - 1]):
            break
        if still_open := [misses for misses in group if _is_open(call, catalog, misses)]:
            kept = sorted([*kept, still_open], key=_standing, reverse=True)
    return [_gap(group) for group in kept[:limit]]


def grouped_with(call: Call, query: str) -> list[str]:
    """Every wording of the gap that a query belongs to."""
    from cambium_index.compare.grouping import by_meaning

    gists = [misses[-1].gist for misses in _wordings(call)]
    wanted = {labels.wording(query), labels.wording(Miss(query, "").gist)}
    if not gists:
        return []
    call.read(searchable=True)
    groups = [[gists[place] for place in group] for group in by_meaning(call.space.search.engine, gists)[0]]
    return [gist for group in groups if wanted & set(map(labels.wording, group)) for gist in group]


def _wordings(call: Call) -> list[Wording]:
    """Most asked first, then most recent."""
    by_wording: defaultdict[str, Wording] = defaultdict(list)
    for miss in gap_log.read(call):
        by_wording[labels.wording(miss.gist)].append(miss)
    return sorted(by_wording.values(), key=lambda misses: _standing([misses]), reverse=True)[:_MOST_WORDINGS]


def _standing(group: list[Wording]) -> tuple[int, str]:
    return sum(map(len, group)), max(misses[-1].at for misses in group)


def _is_open(call: Call, catalog: Catalog, misses: Wording) -> bool:
    query = misses[-1].query
    if secret_kinds(query):
        call.warn("A query that appears to hold a secret was left out.")
        return False
    rejected_at = {item_id: clock.seconds(miss.at) for miss in misses for item_id in miss.rejected}
    rate = call.space.settings.false_answer_rate
    ranking = call.space.search.engine.search(query, _RESULTS_CHECKED, false_answer_rate=rate, as_listed=True)
    answers = [held.item for hit in ranking.hits if hit.confident and (held := catalog.get(hit.key))]
    # A result that was turned down is no answer, until someone revises it.
    return all(item.id in rejected_at and clock.seconds(item.revised_at) < rejected_at[item.id] for item in answers)


def _gap(group: list[Wording]) -> Gap:
    count, last_asked = _standing(group)
    examples = [misses[-1].gist for misses in group[:_EXAMPLES]]
    return Gap(query=examples[0], count=count, examples=examples, last_asked=last_asked)
