"""Finished work is the moment to check what it may have made untrue."""

from collections.abc import Collection
from itertools import islice

from cambium.base import limits
from cambium.importers.claims import Claim
from cambium.notes import lifecycle
from cambium.notes.items import ScopedItem
from cambium.runtime.call import Call

_MOST_CLAIMS = 10
_MOST_PROMPTED = 3
_HITS = 10
# An item can bear on a task without answering it, and a needless check costs less than a wrong answer.
_BEARS_ON = 0.15


def due_for_a_check(call: Call, finished: list[Claim], own_ids: Collection[str]) -> list[ScopedItem]:
    """The stalest promoted items that bear on the newest of this work. Looking counts no recalls."""
    space = call.space
    scopes = [scope for scope, store in space.shared.items() if finished and store.snapshot().items]
    if not scopes:
        return []
    from cambium.runtime.documents import wanted
    from cambium_index.scoring.ranking import Request

    catalog = call.read(searchable=True)
    newest = sorted(finished, key=lambda claim: claim.updated_at)[-_MOST_CLAIMS:]
    queries = {text[: limits.QUERY_CHARACTERS] for claim in newest for text in (claim.task, claim.note) if text}
    keys = {
        hit.key
        for scope in scopes
        for query in queries
        for hit in islice(space.search.engine.rank(Request(query, wanted((), None, scope=scope))), _HITS)
        if hit.relevance >= _BEARS_ON
    }
    related = [held for key in keys if key not in own_ids and (held := catalog.get(key)) and held.item.active]
    return sorted(related, key=lambda held: lifecycle.staleness(held.item))[:_MOST_PROMPTED]
