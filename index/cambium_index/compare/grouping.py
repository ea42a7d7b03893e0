"""Queries that ask the same thing, put together."""

from weakref import WeakKeyDictionary

import numpy as np

from cambium_index.serving.engine import Engine, View
from cambium_models.running.encoder import Encoder
from cambium_models.vectors import Floats, unit

_SAME_MEANING = 0.55  # cosine of the vectors
_SAME_WORDS = 0.45  # cosine of the weighted terms
# The queries of the last call, since the next one is likely to bring them again.
_REMEMBERED: WeakKeyDictionary[Encoder, dict[str, Floats]] = WeakKeyDictionary()


def by_meaning(engine: Engine, queries: list[str]) -> tuple[list[list[int]], str]:
    """The queries' places, in groups, and the reason if keywords alone decided."""

    def group(view: View) -> tuple[list[list[int]], str]:
        corpus, encoder, why_not = view
        vectors = _embedded(encoder, queries) if encoder else _term_vectors(list(map(corpus.sparse.weights, queries)))
        return _groups(vectors @ vectors.T, _SAME_MEANING if encoder else _SAME_WORDS), why_not

    return engine.read(group)


def _groups(cosines: Floats, least: float) -> list[list[int]]:
    """Each joins the group that it is nearest to on average, so that a chain of near misses is not one group."""
    groups: list[list[int]] = []
    totals = np.zeros_like(cosines)  # by group: its members' cosines with every query, summed
    sizes = np.zeros(len(cosines))
    for place, row in enumerate(cosines):
        means = totals[: len(groups), place] / sizes[: len(groups)]
        chosen = int(means.argmax()) if groups and means.max() >= least else len(groups)
        if chosen == len(groups):
            groups.append([])
        groups[chosen].append(place)
        totals[chosen] += row
        sizes[chosen] += 1
    return groups


def _embedded(encoder: Encoder, queries: list[str]) -> Floats:
    known = _REMEMBERED.get(encoder, {})
    # One at a time, so that a recall which arrives meanwhile does not queue behind them all.
    vectors = _REMEMBERED[encoder] = {
        query: known[query] if query in known else encoder.query(query) for query in queries
    }
    return np.array([vectors[query] for query in queries])


def _term_vectors(weights: list[dict[str, float]]) -> Floats:
    columns = {term: column for column, term in enumerate({term for terms in weights for term in terms})}
    vectors = np.zeros((len(weights), len(columns)), dtype=np.float32)
    for row, terms in enumerate(weights):
        vectors[row, [columns[term] for term in terms]] = list(terms.values())
    return unit(vectors)
