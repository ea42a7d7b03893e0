"""Fits a calibration to labelled queries: the ranking's weights, the confidence model, and held-out scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from cambium_index import confidence
from cambium_index.evidence import Evidence
from cambium_models.calibration import AskCover, Calibration

_FOLDS = 4
_RANKS_FITTED = 5


@dataclass(frozen=True)
class Case:
    """One query put to one store."""

    evidence: Evidence
    relevant: frozenset[str]  # empty if the store has no answer
    group: str  # cases that must stay on one side of a split
    cover: AskCover
    weight: float = 1.0
    sets_threshold: bool = True


def fit(cases: Sequence[Case], fitted_for: list[str], fitted_on: str) -> Calibration:
    ranking = fit_ranking(cases)
    calibration = Calibration(
        fitted_for=fitted_for,
        fitted_on=fitted_on,
        ranking=ranking,
        confidence=fit_confidence(cases, ranking),
        unanswerable={},
    )
    groups = sorted({case.group for case in cases})
    scores: defaultdict[AskCover, list[float]] = defaultdict(list)
    for fold in range(_FOLDS):
        held_out = set(groups[fold::_FOLDS])
        rest = fit_confidence([case for case in cases if case.group not in held_out], ranking)
        judge = calibration.model_copy(update={"confidence": rest})
        for case in cases:
            if case.group in held_out and case.sets_threshold and not case.relevant:
                scores[case.cover].append(top_relevance(case.evidence, judge))
    return calibration.model_copy(
        update={"unanswerable": {cover: sorted(round(s, 4) for s in found) for cover, found in scores.items()}}
    )


def top_relevance(evidence: Evidence, calibration: Calibration) -> float:
    return float(confidence.judge(evidence, calibration).relevance.max()) if evidence.keys else 0.0


def fit_ranking(cases: Sequence[Case]) -> dict[str, float]:
    usable = [case for case in cases if case.relevant & set(case.evidence.keys) and len(case.evidence.keys) > 1]
    names = list(usable[0].evidence.signals)
    signals = np.concatenate(
        [np.column_stack([case.evidence.signals[name] for name in names]) for case in usable]
    ).astype(np.float64)
    right = np.array([key in case.relevant for case in usable for key in case.evidence.keys])
    sizes = np.array([len(case.evidence.keys) for case in usable])
    starts = np.cumsum(sizes) - sizes
    weights = np.array([case.weight for case in usable])
    weights /= weights.sum()

    def loss(w: confidence.Numbers) -> tuple[float, confidence.Numbers]:
        odds = np.exp(np.clip(signals @ w, -60, 60))
        every, good = np.add.reduceat(odds, starts), np.add.reduceat(odds * right, starts)
        pull = odds * (np.repeat(weights / every, sizes) - right * np.repeat(weights / good, sizes))
        return weights @ np.log(every / good) + 1e-4 * w @ w, pull @ signals + 2e-4 * w

    found = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B")
    return {name: round(float(weight), 4) for name, weight in zip(names, found.x, strict=True)}


def fit_confidence(cases: Sequence[Case], ranking: dict[str, float]) -> dict[str, float]:
    rows, labels, weights = [], [], []
    for case in cases:
        if case.evidence.keys:
            scores = confidence.fused(case.evidence, ranking)
            found = confidence.features(case.evidence, scores)
            best = np.argsort(-scores, kind="stable")[:_RANKS_FITTED]
            rows.append(np.column_stack(list(found.values()))[best])
            labels += [case.evidence.keys[place] in case.relevant for place in best]
            weights += [case.weight * (1 if rank == 0 else 0.2) for rank in range(len(best))]
    model = LogisticRegression(C=10, fit_intercept=False, solver="newton-cholesky").fit(
        np.concatenate(rows), labels, weights
    )
    return {name: round(float(weight), 4) for name, weight in zip(found, model.coef_[0], strict=True)}
