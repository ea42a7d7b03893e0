"""From evidence to a score for ranking, and to the probability that a candidate answers the query."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cambium_index.evidence import Evidence
from cambium_models.calibration import Calibration

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Judgement:
    """Each array is in the order of the evidence's keys."""

    scores: Numbers
    features: dict[str, Numbers]
    relevance: Numbers
    order: list[int]  # best first


def fused(evidence: Evidence, weights: Mapping[str, float]) -> Numbers:
    return _weighted(evidence.signals, weights)


def features(evidence: Evidence, scores: Numbers) -> dict[str, Numbers]:
    ones = np.ones(len(scores))
    ranked = np.sort(scores)[::-1]
    background = (ranked[3:12].sum() + 1.0) / (len(ranked[3:12]) + 0.5)
    return {
        "bias": ones,
        "score": scores,
        "behind_best": ranked[0] - scores,
        "background": ones * background,
        "terms": ones / (1 + len(evidence.term_weights)),
        "size": ones * np.log(min(evidence.searched, 64)),
    }


def judge(evidence: Evidence, calibration: Calibration) -> Judgement:
    scores = fused(evidence, calibration.ranking)
    found = features(evidence, scores)
    relevance = 1 / (1 + np.exp(-np.clip(_weighted(found, calibration.confidence), -30, 30)))
    return Judgement(scores, found, relevance, np.argsort(-scores, kind="stable").tolist())


def _weighted(values: Mapping[str, NDArray[np.floating]], weights: Mapping[str, float]) -> Numbers:
    total: Numbers = np.sum([weight * values[name].astype(float) for name, weight in weights.items()], axis=0)
    return total
