"""A gap is a question that was asked and got no answer. This groups the gap log's queries, and drops the answered."""

from collections import defaultdict
from typing import Literal, NamedTuple, TypedDict

from cambium.base import clock
from cambium.notes.items import Item
from cambium.notes.secret_check import secret_kinds
from cambium.recall import dismissals, gap_log, labels, pipeline
from cambium.recall.feedback import gist
from cambium.recall.gap_log import Miss
from cambium.recall.reply import DEFAULT_HITS
from cambium.runtime.call import Call

_MOST_WORDINGS = 500  # each costs an embedding, and may cost a search
_EXAMPLES = 3
_LEADS = 3


class Gap(TypedDict):
    query: str
    status: Literal["not_sure", "not_written_down"]
    count: int
    examples: list[str]
    leads: list[str]  # the ids of what may answer it; with none, it is not written down
    last_asked: str


class _Wording(NamedTuple):
    """A wording is one query, with what the log holds of it, oldest first."""

    misses: list[Miss]
    judged_answers: list[Miss]
    leads: tuple[str, ...] = ()

    @property
    def gist(self) -> str:
        return self.misses[-1].gist


def most_asked(call: Call, limit: int) -> list[Gap]:
    return _unanswered(call, _groups(call, dismissed=False), limit)


def dismissed(call: Call, limit: int) -> list[Gap]:
    """Return the gaps that were dismissed and are still unanswered."""
    return _unanswered(call, _groups(call, dismissed=True), limit)


def grouped_with(call: Call, query: str, *, dismissed: bool = False) -> list[str]:
    """Return every wording of the gap that a query belongs to."""
    wanted = {labels.wording(query), labels.wording(gist(query))}
    groups = ([wording.gist for wording in group] for group in _groups(call, dismissed=dismissed))
    return [text for group in groups if wanted & set(map(labels.wording, group)) for text in group]


def restore(call: Call, query: str) -> bool:
    """Undo the dismissal of the gap that a query belongs to, and tell whether there was one."""
    if wordings := grouped_with(call, query, dismissed=True):
        dismissals.withdraw(call.space.home, map(dismissals.of_query, wordings))
    return bool(wordings)


def _groups(call: Call, *, dismissed: bool) -> list[list[_Wording]]:
    """Group the logged wordings by meaning. The most asked come first, and then the most recent."""
    logged: defaultdict[str, _Wording] = defaultdict(lambda: _Wording([], []))
    for entry in gap_log.read(call, dismissed=dismissed):
        wording = logged[labels.wording(entry.gist)]
        (wording.judged_answers if entry.answered_by else wording.misses).append(entry)
    wordings = [wording for wording in logged.values() if wording.misses]
    wordings = sorted(wordings, key=lambda wording: _weight([wording]), reverse=True)[:_MOST_WORDINGS]
    if not wordings:
        return []
    from cambium_index.compare.grouping import by_meaning

    call.read(searchable=True)
    places, why_not = by_meaning(call.space.search.engine, [wording.gist for wording in wordings])
    if why_not:
        call.warn(f"Gaps are grouped and checked by keyword only, because {why_not}.")
    return sorted(([wordings[place] for place in group] for group in places), key=_weight, reverse=True)


def _unanswered(call: Call, groups: list[list[_Wording]], limit: int) -> list[Gap]:
    kept: list[list[_Wording]] = []
    for group in groups:
        # Checking a group can only shrink it, so those that are already too small need no search.
        if len(kept) >= limit and _weight(group) <= _weight(kept[limit - 1]):
            break
        if still_open := [checked for wording in group if (checked := _if_open(call, wording))]:
            kept = sorted([*kept, still_open], key=_weight, reverse=True)
    return [_gap(group) for group in kept[:limit]]


def _weight(group: list[_Wording]) -> tuple[int, str]:
    """Return how often a group was asked, and when it last was."""
    return sum(len(wording.misses) for wording in group), max(wording.misses[-1].at for wording in group)


def _if_open(call: Call, wording: _Wording) -> _Wording | None:
    """Ask this very query again, and return it with its present leads unless it is now answered."""
    query = wording.misses[-1].query
    if secret_kinds(query):
        call.warn("A query that appears to hold a secret was left out.")
        return None
    rejected_at = {item_id: clock.seconds(miss.at) for miss in wording.misses for item_id in miss.rejected}

    def is_rejected(item: Item, since: str | None) -> bool:
        return item.id in rejected_at and clock.seconds(since) < rejected_at[item.id]

    found = pipeline.search(call, query, DEFAULT_HITS, pipeline.filters(call))
    for entry in wording.judged_answers[-1:]:
        for _, item in filter(None, map(found.catalog.get, entry.answered_by)):
            is_as_judged = item.active and clock.seconds(item.revised_at) <= clock.seconds(entry.at)
            if is_as_judged and not is_rejected(item, entry.at):
                return None
    # What a person or the judge turned down is no answer and no lead, until someone revises it.
    hits = [(hit, item) for hit, (_, item) in found.hits if not is_rejected(item, item.revised_at)]
    if any(hit.confident for hit, _ in hits):
        return None
    leads = (item.id for hit, item in hits if hit.near and item.type != "need" and item.id not in found.refuted)
    return wording._replace(leads=tuple(leads))


def _gap(group: list[_Wording]) -> Gap:
    count, last_asked = _weight(group)
    examples = [wording.gist for wording in group[:_EXAMPLES]]
    leads = list(dict.fromkeys(key for wording in group for key in wording.leads))[:_LEADS]
    status: Literal["not_sure", "not_written_down"] = "not_sure" if leads else "not_written_down"
    return Gap(query=examples[0], status=status, count=count, examples=examples, leads=leads, last_asked=last_asked)
