"""The stores know things about hits that the index does not: which are copies, refuted, replaced or disputed."""

from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from cambium.following.followed import is_followed
from cambium.notes import copies, succession
from cambium.notes.items import SCOPES, Item, ScopedItem
from cambium.recall import feedback
from cambium.recall.found import Found
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog

if TYPE_CHECKING:
    from cambium_index.scoring.ranking import Ranked, Ranking

_MOST_SECONDARY = 2  # commits, and as many symbols, beside docs or notes
_MOST_LOOKED_AT = 100


class Candidate(NamedTuple):
    """A candidate is a ranked document, with the item that is shown for it and for all its copies."""

    ranked: "Ranked"
    held: ScopedItem
    refuted: tuple[str, ...] = ()  # the ids of it and its copies, if feedback said that it does not answer the query


def distinct(
    call: Call, catalog: Catalog, ranking: "Ranking", named: Iterable[str], limit: int, *, judged: bool
) -> list[Candidate]:
    """Give the best active items, copies once. Commits, code and refuted items come on top of the limit."""
    from cambium_index.scoring.ranking import Ranked

    query, groups, places, counted = ranking.request.query, list[list[Candidate]](), dict[Hashable, int](), 0
    in_tier: Counter[int] = Counter()
    in_order = islice(chain((Ranked(1.0, key) for key in named), ranking), _MOST_LOOKED_AT)
    first = list(islice(in_order, limit + 1))
    catalog.preload([ranked.key for ranked in first])
    for ranked in chain(first, in_order):
        if ranked.tier and in_tier[ranked.tier] >= (_MOST_SECONDARY if _has_docs_or_notes(ranking) else limit):
            continue
        # Another thread may have moved the index on since the catalog was read.
        held = catalog.get(ranked.key)
        if not held or not held.item.active or succession.arrived(held, catalog.get):
            continue
        item = held.item
        marks = copies.key(item), _current_copy(item) or item.id
        place = places.get(marks[0], places.get(marks[1], len(groups)))
        if is_new := place == len(groups):
            if counted >= limit:
                break
            groups.append([])
        places |= dict.fromkeys(marks, place)
        may_pass = judged or ranked.relevance > ranking.threshold
        is_refuted = may_pass and item.id != query.strip() and feedback.is_refuted(call, item, query)
        groups[place].append(Candidate(ranked, held, (item.id,) if is_refuted else ()))
        in_tier[ranked.tier] += is_new
        counted += is_new and not (is_refuted or ranked.tier)
    return [_as_one(call, catalog, ranking, group) for group in groups]


def _has_docs_or_notes(ranking: "Ranking") -> bool:
    return any((part.candidates.passes_filter & (part.candidates.tiers == 0)).any() for part in ranking.parts)


def _as_one(call: Call, catalog: Catalog, ranking: "Ranking", group: list[Candidate]) -> Candidate:
    """Let copies take the place of the best of them. The current version stands in, if the filter allows."""
    best, members = group[0], [candidate.held for candidate in group]
    if (current := _current_copy(best.held.item)) and best.ranked.part and ranking.passes(current):
        members += [held for held in [catalog.get(current)] if held and held.item.active]
    if len(members) == 1:
        return best
    refuted = tuple(one.held.item.id for one in group) if any(one.refuted for one in group) else ()
    return Candidate(best.ranked, _served(ranking.request.query, members), refuted)


def once(listed: Iterable[ScopedItem]) -> list[ScopedItem]:
    """Give these in the same order, with exact copies once."""
    groups: dict[copies.Key, list[ScopedItem]] = {}
    for held in listed:
        groups.setdefault(copies.key(held.item), []).append(held)
    return [_served("", group) for group in groups.values()]


def warn_of_disputes(call: Call, item_ids: list[str]) -> None:
    catalog = call.space.catalog()
    for held in filter(None, map(catalog.get, item_ids)):
        for dispute in succession.open_disputes(held.item, catalog.get)[-1:]:
            call.warn(_dispute_warning(held, dispute.by, dispute.id))


def mark_disputed(call: Call, found: Found) -> None:
    # The mark itself may have been refused by the remote, or wait in a pull request.
    heirs = {old: held.item for _, held in found.hits for old in held.item.replaced_ids if held.item.id != old}
    for hit, held in found.hits:
        item = held.item
        disputes = [(dispute.by, dispute.id) for dispute in succession.open_disputes(item, found.catalog.get)]
        if (heir := heirs.get(item.id)) and not succession.was_upheld(item, heir):
            disputes.append((heir.created_by, heir.id))
        if disputes:
            found.disputed.add(item.id)
        if disputes and hit.confident:
            call.warn(_dispute_warning(held, *disputes[-1]))


def _served(query: str, group: list[ScopedItem]) -> ScopedItem:
    """Choose the copy to show."""
    if len(group) == 1:
        return group[0]

    def order(held: ScopedItem) -> tuple[object, ...]:
        item = held.item
        is_replaced = any(item.id in other.item.replaced_ids for other in group)
        is_outdated = bool(_current_copy(item)) or is_replaced
        is_elsewhere = is_from_elsewhere(item)
        return (
            item.id not in query,
            is_outdated,
            is_elsewhere,
            -SCOPES.index(held.scope),
            *copies.best_first(item),
            item.id,
        )

    return min(group, key=order)


def is_from_elsewhere(item: Item) -> bool:
    """Tell whether it comes from another repository, whose name then begins its id."""
    return item.id.startswith(f"{item.project}:")


def _current_copy(item: Item) -> str:
    """Give the id of the current version or main language of a section, if this is another."""
    return str((item.model_extra or {}).get("copy_of", "")) if is_followed(item) else ""


def _dispute_warning(held: ScopedItem, by: str, heir_id: str) -> str:
    return f"{held.item.id} is disputed: {by or 'someone'} has a replacement, {heir_id}, not yet in {held.scope} scope."
