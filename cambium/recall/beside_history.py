"""Commits are many and repeat the docs' words, so they are ranked apart, and get the room that is left."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from cambium.following.catalog import view_of
from cambium.stores.catalog import Catalog

if TYPE_CHECKING:
    from cambium_index.document import Filter, Hit, Ranking

_MOST_COMMITS = 2  # beside docs or notes
_HANDICAP = 3  # among leads, a commit goes first only if it is this many times as likely


def ranked(catalog: Catalog, search: Callable[["Filter"], "Ranking"], only: "Filter", limit: int) -> "Ranking":
    """Docs and notes are judged as if there were no history. A commit is judged against them too."""
    from cambium.runtime.documents import without_history

    together, history = search(only), view_of(catalog).history.items
    if not (history and (apart := search(without_history(only))).hits):
        return together
    commits = [hit for hit in together.hits if hit.key in history]
    return replace(apart, hits=_merged(apart.hits, commits[:_MOST_COMMITS], limit))


def _merged(written: list["Hit"], commits: list["Hit"], limit: int) -> list["Hit"]:
    results = [hit for hit in (*written, *commits) if hit.confident]
    weighed = [*((hit.relevance, hit) for hit in written), *((hit.relevance / _HANDICAP, hit) for hit in commits)]
    leads = [hit for _, hit in sorted(weighed, key=lambda entry: -entry[0]) if not hit.confident]
    hits: list[Hit] = []
    for hit in [*results, *leads][:limit]:  # relevance never rises down the list
        hits.append(replace(hit, relevance=min(hit.relevance, hits[-1].relevance)) if hits else hit)
    return hits
