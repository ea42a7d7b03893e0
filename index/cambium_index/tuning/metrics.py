"""These are figures on ranking, abstention and calibration, each with a bootstrap interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

BINS = 10
_RESAMPLES = 500
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


@dataclass(frozen=True)
class Outcome:
    """An outcome is what came back for one labelled query."""

    ranked: Sequence[str]
    confidence: float  # in the top hit
    answered: bool
    relevant: frozenset[str]  # empty if it is unanswerable
    kind: str = ""
    group: str = ""  # queries of one group are resampled together

    @property
    def top_is_right(self) -> bool:
        return bool(self.ranked) and self.ranked[0] in self.relevant


class Figure(TypedDict):
    value: float
    low: float  # of the 95% interval
    high: float


def summarise(outcomes: Sequence[Outcome], *, calibrated: bool = True) -> dict[str, Figure]:
    """Ranking figures, `right` and `wrong` are over the answerable queries, `false` over the others,
    and `precision` over those that were answered.
    """
    answerable = np.array([bool(outcome.relevant) for outcome in outcomes])
    answered = np.array([outcome.answered for outcome in outcomes])
    right = np.array([outcome.top_is_right for outcome in outcomes])
    first = np.array([_first_right_rank(outcome) for outcome in outcomes])
    counts = _resampled([outcome.group or f"#{place}" for place, outcome in enumerate(outcomes)])

    def mean(values: NDArray[np.number] | NDArray[np.bool_], over: NDArray[np.bool_]) -> Figure:
        return _figure(counts[:, over], lambda weights: weights @ values[over] / weights.sum(axis=1))

    figures = {}
    if answerable.any():
        figures["ndcg@10"] = mean(np.array(list(map(ndcg_at_10, outcomes))), answerable)
        figures["mrr"] = mean(1 / first, answerable)
        figures["hit@1"] = mean(right, answerable)
        figures["hit@5"] = mean(first <= 5, answerable)
        figures["right"] = mean(answered & right, answerable)
        figures["wrong"] = mean(answered & ~right, answerable)
    if not answerable.all():
        figures["false"] = mean(answered, ~answerable)
    if answered.any():
        figures["precision"] = mean(right, answered)
    if calibrated:
        confidence = np.array([outcome.confidence for outcome in outcomes])
        misses = np.eye(BINS)[bin_of(confidence)] * (confidence - right)[:, None]
        figures["calibration_error"] = _figure(counts, lambda w: np.abs(w @ misses).sum(axis=1) / w.sum(axis=1))
    return figures


def ndcg_at_10(outcome: Outcome) -> float:
    gain = sum(discount for key, discount in zip(outcome.ranked, _DISCOUNTS, strict=False) if key in outcome.relevant)
    return float(gain / _DISCOUNTS[: len(outcome.relevant)].sum()) if outcome.relevant else 0.0


def bin_of(confidence: Numbers) -> NDArray[np.intp]:
    return np.minimum((confidence * BINS).astype(np.intp), BINS - 1)


def _first_right_rank(outcome: Outcome) -> float:
    return next((rank for rank, key in enumerate(outcome.ranked[:10], 1) if key in outcome.relevant), np.inf)


def _resampled(groups: list[str]) -> Numbers:
    """Say how often each query counts: once in the first row, and then in each resample of the groups."""
    names, members = np.unique(groups, return_inverse=True)
    drawn = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    return np.vstack([np.ones(len(groups)), drawn[:, members]])


def _figure(counts: Numbers, statistic: Callable[[Numbers], Numbers]) -> Figure:
    values = statistic(counts[counts.sum(axis=1) > 0])
    low, high = np.quantile(values, (0.025, 0.975))
    return Figure(value=round(float(values[0]), 4), low=round(float(low), 4), high=round(float(high), 4))
