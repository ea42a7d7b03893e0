"""From evidence to a score for ranking, and to the probability that a candidate answers the query."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cambium_index.scoring.evidence import Evidence
from cambium_index.scoring.expectation import expected_score
from cambium_models.calibration import Calibration, Weights

Numbers = NDArray[np.float64]

_RUNNERS_UP = 5
_CROWD = 20
_LARGE_STORE = 256  # documents
_LONG_QUERY = 50  # words
_ECHO = (0.35, 0.75)  # the cosines between which a guess goes from agreeing with the query to repeating it


@dataclass(frozen=True)
class Judgement:
    """Each array is in the order of the evidence's keys."""

    weights: Weights
    scores: Numbers
    features: dict[str, Numbers]
    log_odds: Numbers
    order: list[int]  # best first


def fused(evidence: Evidence, weights: Mapping[str, float]) -> Numbers:
    return _weighted(evidence.signals, weights)


def features(evidence: Evidence, scores: Numbers, weights: Weights, expectation: Sequence[float]) -> dict[str, Numbers]:
    """Few on purpose: most that were tried gained a little on one kind of store, and lost on another."""
    ones = np.ones(len(scores))
    clear = weights.answer_score
    rivals = np.unique(scores[evidence.is_rival].round(4))[::-1]  # copies of one text count once
    best = min(rivals[0], clear) if len(rivals) else 0.0
    # Candidates that reach the score of a clear answer may well all answer, so they do not count against each other.
    others = rivals[1:][rivals[1:] < clear][:_CROWD]
    coverage = evidence.coverage.astype(float)
    found = {
        "bias": ones,
        "score": scores,
        "behind_best": np.maximum(best - scores, 0),
        # A question that nothing answers is about equally near to many notes on its subject.
        "runners_up": ones * others[:_RUNNERS_UP].sum() / (len(others[:_RUNNERS_UP]) + 0.5),
        "close_rivals": ones * math.log1p(np.exp(others - best).sum()),
        "store_size": ones * math.log(min(evidence.stored, _LARGE_STORE)),
        "query_length": ones * math.log1p(min(evidence.asked.words, _LONG_QUERY)),
        "full_coverage": coverage**2,
        # A manual has much on a subject that does not solve the problem.
        "manual": ones * evidence.manual,
    }
    if evidence.vector is not None:
        found["expected_score"] = ones * expected_score(evidence.vector, expectation)
        # Shared words raise both legs, and must not count twice.
        found["both_legs"] = coverage * evidence.signals["whole"]
        found["has_asks"] = evidence.signals["has_asks"].astype(float)
    if guessed := evidence.guessed:
        found["guess_trust"] = ones * guessed.trust
        found["guess_echo"] = ones * (min(max(guessed.agreement, _ECHO[0]), _ECHO[1]) - _ECHO[0])
    return found


def judge(evidence: Evidence, calibration: Calibration) -> Judgement:
    weights = calibration.guessed if evidence.guessed else calibration.bare
    scores = fused(evidence, weights.ranking)
    found = features(evidence, scores, weights, calibration.expectation)
    order = np.argsort(-scores, kind="stable")
    log_odds = _weighted(found, weights.confidence)
    answers = order[~evidence.is_open_question[order]]
    log_odds[answers] = np.minimum.accumulate(log_odds[answers])  # so that the confident hits are the first ones
    return Judgement(weights, scores, found, log_odds, order.tolist())


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def _weighted(values: Mapping[str, NDArray[np.floating]], weights: Mapping[str, float]) -> Numbers:
    total: Numbers = np.sum([weight * values[name].astype(float) for name, weight in weights.items()], axis=0)
    return total
