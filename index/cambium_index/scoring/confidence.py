"""From evidence to a score for ranking, and to the probability that a candidate answers the query."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cambium_index.scoring.evidence import Evidence
from cambium_index.scoring.expectation import expected_score
from cambium_models.calibration import Calibration

Numbers = NDArray[np.float64]

_RUNNERS_UP = 5
_LARGE_STORE = 256  # documents: the largest store of notes that is fitted on
_LONG_QUERY = 50  # words


@dataclass(frozen=True)
class Judgement:
    """Each array is in the order of the evidence's keys."""

    scores: Numbers
    features: dict[str, Numbers]
    relevance: Numbers
    order: list[int]  # best first


def fused(evidence: Evidence, weights: Mapping[str, float]) -> Numbers:
    return _weighted(evidence.signals, weights)


def features(evidence: Evidence, scores: Numbers, calibration: Calibration) -> dict[str, Numbers]:
    """Few on purpose: each further one that was tried gained a little on notes, and lost on other kinds of store."""
    ones = np.ones(len(scores))
    # Candidates that reach the score of a clear answer may well all answer, so past it they do not compete.
    competing = np.minimum(scores, calibration.answer_score)
    runners_up = np.sort(competing)[::-1][1 : 1 + _RUNNERS_UP]
    coverage = evidence.coverage.astype(float)
    found = {
        "bias": ones,
        "score": scores,
        "behind_best": competing.max() - competing,
        # A question that nothing answers is about equally near to many notes on its subject.
        "runners_up": ones * runners_up.sum() / (len(runners_up) + 0.5),
        "store_size": ones * math.log(min(evidence.searched, _LARGE_STORE)),
        "query_length": ones * math.log1p(min(evidence.words, _LONG_QUERY)),
        "full_coverage": coverage**2,
    }
    if evidence.vector is not None:
        found["expected_score"] = ones * expected_score(evidence.vector, calibration.expectation)
        # Shared words raise both legs, and must not count twice.
        found["both_legs"] = coverage * evidence.signals["whole"]
        found["has_asks"] = evidence.signals["has_asks"].astype(float)
    return found


def judge(evidence: Evidence, calibration: Calibration) -> Judgement:
    scores = fused(evidence, calibration.ranking)
    found = features(evidence, scores, calibration)
    order = np.argsort(-scores, kind="stable")
    relevance = 1 / (1 + np.exp(-np.clip(_weighted(found, calibration.confidence), -30, 30)))
    relevance[order] = np.minimum.accumulate(relevance[order])  # so that the confident hits are the first ones
    return Judgement(scores, found, relevance, order.tolist())


def _weighted(values: Mapping[str, NDArray[np.floating]], weights: Mapping[str, float]) -> Numbers:
    total: Numbers = np.sum([weight * values[name].astype(float) for name, weight in weights.items()], axis=0)
    return total
