"""Fits a calibration to labelled queries: the ranking's weights, the confidence model, and held-out scores."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from cambium_index.scoring import confidence, expectation
from cambium_index.scoring.confidence import Numbers
from cambium_index.scoring.evidence import Evidence
from cambium_models.calibration import AskCover, Calibration, size_band

_FOLDS = 4
_RANK_WEIGHTS = (1.0, 0.3, 0.1, 0.1, 0.1)  # the top hit decides whether there is an answer at all
_CLEAR_ANSWER = 0.8  # the quantile of right answers' scores that counts as one
_PULL_TO_ZERO = 0.05
_PULL_TO_BASE = 5.0  # a team's few labels may bend the shipped weights, not replace them


@dataclass(frozen=True)
class Case:
    """One query put to one store."""

    evidence: Evidence
    relevant: frozenset[str]  # empty if the store has no answer
    group: str  # cases that must stay on one side of a split
    cover: AskCover
    weight: float = 1.0
    sets_threshold: bool = True
    judged: frozenset[str] | None = None  # if only some candidates were looked at: those


def fit(cases: Sequence[Case], fitted_for: list[str], fitted_on: str) -> Calibration:
    ranking = fit_ranking(cases)
    right_scores = [score for case in cases if case.sets_threshold for score in _right_scores(case, ranking)]
    clear = round(float(np.quantile(right_scores, _CLEAR_ANSWER)), 3)
    start = Calibration(
        fitted_for=fitted_for,
        fitted_on=fitted_on,
        ranking=ranking,
        answer_score=clear,
        expectation=_fit_expectation(cases, ranking),
        confidence={},
        unanswerable={},
    )
    # The expectation has hundreds of weights, and would look better than it is on the queries that set them.
    fold_of = _folds(cases)
    unseen = [
        _fit_expectation([case for case in cases if fold_of[case.group] != fold], ranking) for fold in range(_FOLDS)
    ]
    return _with_confidence(start, [start.model_copy(update={"expectation": weights}) for weights in unseen], cases)


def fit_ranking(cases: Sequence[Case]) -> dict[str, float]:
    """The weights under which a softmax over each query's candidates gives the right ones most."""
    usable = [case for case in cases if case.relevant.intersection(case.evidence.keys)]
    names = list(usable[0].evidence.signals)
    signals = np.concatenate([np.column_stack([case.evidence.signals[name] for name in names]) for case in usable])
    right = np.array([key in case.relevant for case in usable for key in case.evidence.keys])
    sizes = np.array([len(case.evidence.keys) for case in usable])
    starts = np.cumsum(sizes) - sizes
    importance = np.array([case.weight for case in usable])

    def loss(weights: Numbers) -> tuple[float, Numbers]:
        odds = np.exp(np.clip(signals @ weights, -80, 80))
        every, good = np.add.reduceat(odds, starts), np.add.reduceat(odds * right, starts)
        slope = odds * (np.repeat(importance / every, sizes) - right * np.repeat(importance / good, sizes))
        misfit = importance @ np.log(every / good)
        return misfit + _PULL_TO_ZERO * weights @ weights, slope @ signals + 2 * _PULL_TO_ZERO * weights

    return dict(zip(names, _minimum(loss, np.zeros(len(names))).round(4).tolist(), strict=True))


def refit(base: Calibration, cases: Sequence[Case], fitted_on: str) -> Calibration:
    """The base's ranking, with its probabilities and threshold moved to suit these cases."""
    return _with_confidence(base.model_copy(update={"fitted_on": fitted_on}), [base] * _FOLDS, cases)


def _folds(cases: Sequence[Case]) -> dict[str, int]:
    return {group: place % _FOLDS for place, group in enumerate(sorted({case.group for case in cases}))}


def _fit_expectation(cases: Sequence[Case], ranking: dict[str, float]) -> list[float]:
    answered = [
        expectation.Answered(case.evidence.vector, max(scores), case.weight)
        for case in cases
        if case.evidence.vector is not None and (scores := _right_scores(case, ranking))
    ]
    return expectation.fit(answered) if answered else []


def _right_scores(case: Case, ranking: dict[str, float]) -> list[float]:
    places = [place for place, key in enumerate(case.evidence.keys) if key in case.relevant]
    return list(confidence.fused(case.evidence, ranking)[places]) if places else []


def _with_confidence(base: Calibration, by_fold: Sequence[Calibration], cases: Sequence[Case]) -> Calibration:
    """A case's features come from its fold's calibration, which must not have seen it."""
    fold_of = _folds(cases)
    names: list[str] = []
    rows, labels, importance, owners = [], [], [], []
    for number, case in enumerate(cases):
        if not case.evidence.keys:
            continue
        scores = confidence.fused(case.evidence, base.ranking)
        features = confidence.features(case.evidence, scores, by_fold[fold_of[case.group]])
        names, table = list(features), np.column_stack(list(features.values()))
        for place, rank_weight in zip(np.argsort(-scores, kind="stable"), _RANK_WEIGHTS, strict=False):
            key = case.evidence.keys[place]
            if case.judged is None or key in case.judged:
                rows.append(table[place])
                labels.append(key in case.relevant)
                importance.append(case.weight * rank_weight)
                owners.append(number)
    examples = _Examples(np.array(rows), np.array(labels, dtype=float), np.array(importance))
    prior = np.array([base.confidence[name] for name in names]) if base.confidence else None

    # Each unanswerable query is scored by weights that were fitted without its group.
    folds = np.array([fold_of[cases[owner].group] for owner in owners])
    held_out = [examples.logistic(folds != fold, prior) for fold in range(_FOLDS)]
    top_rows = dict(zip(reversed(owners), reversed(rows), strict=True))
    unanswerable: defaultdict[AskCover, dict[int, list[float]]] = defaultdict(dict)
    for number, case in enumerate(cases):
        if case.sets_threshold and not case.relevant:
            log_odds = top_rows[number] @ held_out[fold_of[case.group]] if number in top_rows else -np.inf
            band = unanswerable[case.cover].setdefault(size_band(case.evidence.searched), [])
            insort(band, float(np.ceil(expit(log_odds) * 1e3) / 1e3))
    weights = examples.logistic(folds >= 0, prior)
    fitted = dict(zip(names, weights.round(5).tolist(), strict=True))
    return base.model_copy(update={"confidence": fitted, "unanswerable": dict(unanswerable)})


@dataclass(frozen=True)
class _Examples:
    features: Numbers
    labels: Numbers
    importance: Numbers

    def logistic(self, chosen: NDArray[np.bool_], prior: Numbers | None) -> Numbers:
        """Logistic regression, pulled towards the prior's weights or else towards zero."""
        spread = np.where(self.features.std(axis=0) > 1e-6, self.features.std(axis=0), 1.0)
        start = np.zeros(len(spread)) if prior is None else prior
        # Features in units of their spread, so that one pull suits them all. The bias is left nearly free.
        features, offset = self.features[chosen] / spread, self.features[chosen] @ start
        labels, importance = self.labels[chosen], self.importance[chosen]
        pull = np.where(np.all(self.features == 1, axis=0) | (prior is None), _PULL_TO_ZERO, _PULL_TO_BASE)

        def loss(change: Numbers) -> tuple[float, Numbers]:
            log_odds = features @ change + offset
            misfit = importance @ (np.logaddexp(0, log_odds) - labels * log_odds)
            slope = (importance * (expit(log_odds) - labels)) @ features
            return float(misfit + pull @ change**2), slope + 2 * pull * change

        return start + _minimum(loss, np.zeros(len(spread))) / spread


def _minimum(loss: Callable[[Numbers], tuple[float, Numbers]], start: Numbers) -> Numbers:
    return np.asarray(minimize(loss, start, jac=True, method="BFGS").x)
