"""The score that a query's answer can be expected to reach, told from the query's vector alone.

A symptom in everyday words scores low even against the right note. A precise question scores high against any note
on its subject. The same score is therefore good news for the one and bad news for the other.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cambium_models.vectors import Floats

_PULL_TO_ZERO = 3.0  # anything from 1 to 5 does as well


class Answered(NamedTuple):
    query: Floats
    score: float  # of its best right answer
    weight: float


def expected_score(query: Floats, weights: Sequence[float]) -> float:
    """Above or below that of the usual query."""
    return float(query @ np.array(weights))


def fit(answered: Iterable[Answered]) -> list[float]:
    """Ridge regression. A query counts once, however many stores it was put to."""
    by_query: defaultdict[bytes, list[Answered]] = defaultdict(list)
    for entry in answered:
        by_query[entry.query.tobytes()].append(entry)
    queries = np.array([same[0].query for same in by_query.values()], dtype=float)
    scores = np.array([np.mean([entry.score for entry in same]) for same in by_query.values()])
    importance = np.array([min(same[0].weight, 1.0) for same in by_query.values()])
    queries -= np.average(queries, axis=0, weights=importance)
    weighted = queries.T * importance
    pull = _PULL_TO_ZERO * np.eye(queries.shape[1])
    return [round(float(weight), 3) for weight in np.linalg.solve(weighted @ queries + pull, weighted @ scores)]
