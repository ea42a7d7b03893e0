"""Queries that ask the same thing are put together."""

import numpy as np

from cambium_index.serving.engine import Engine, View
from cambium_models.vectors import Floats, unit

_SAME_MEANING = 0.55  # cosine of the vectors
_SAME_WORDS = 0.45  # cosine of the weighted terms


def by_meaning(engine: Engine, queries: list[str]) -> tuple[list[list[int]], str]:
    """Give the queries' places, in groups, and the reason if keywords alone decided."""

    def group(view: View) -> tuple[list[list[int]], str]:
        corpus, encoder, why_not = view
        if encoder:
            vectors, least = encoder.queries(queries), _SAME_MEANING
            for query, vector in zip(queries, vectors, strict=True):  # the caller goes on to search for them
                encoder.reuse(query, vector)
        else:
            vectors, least = _term_vectors(list(map(corpus.idf, queries))), _SAME_WORDS
        return _groups(vectors @ vectors.T, least), why_not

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


def _term_vectors(weights: list[dict[str, float]]) -> Floats:
    columns = {term: column for column, term in enumerate({term for terms in weights for term in terms})}
    vectors = np.zeros((len(weights), len(columns)), dtype=np.float32)
    for row, terms in enumerate(weights):
        vectors[row, [columns[term] for term in terms]] = list(terms.values())
    return unit(vectors)
