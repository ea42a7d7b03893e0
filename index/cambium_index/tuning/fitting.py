"""Fits a calibration to labelled queries: the ranking's weights, the confidence model, and the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cambium_index.scoring import confidence, expectation
from cambium_index.scoring.evidence import Evidence
from cambium_index.tuning import regression
from cambium_index.tuning.regression import Numbers
from cambium_models.calibration import DOCS, RISK, Calibration, Weights

_FOLDS = 4
_RANK_WEIGHTS = (1.0, 0.3, 0.1, 0.1)  # the top hit decides whether there is an answer at all
_CLEAR_ANSWER = 0.8  # the quantile of right answers' scores that counts as one
_PULL_TO_ZERO = 0.3
_PULL_TO_BASE = 5.0  # a team's few labels may bend the shipped weights, not replace them
_SLOPE_AT = 0.92  # the quantile of unanswerable queries that the threshold's slope follows
_NO_HIT = -12.0  # log-odds


@dataclass(frozen=True)
class Case:
    """One query put to one store."""

    query: str
    evidence: Evidence
    level: float  # of the store
    relevant: frozenset[str]  # empty if the store has no answer
    group: str  # cases that must stay on one side of a split
    kind: str  # the false-answer rate is held for each kind; a case with none has no say in the threshold
    weight: float = 1.0
    judged: frozenset[str] | None = None  # if only some candidates were looked at: those


def fit(cases: Sequence[Case], fitted_for: list[str], fitted_on: str) -> Calibration:
    bare, guessed = _by_way_of_asking(cases)
    start = _ranked(bare)
    answered = [
        (case.group, expectation.Answered(case.evidence.vector, max(scores), case.weight))
        for case in bare
        if case.evidence.vector is not None and (scores := _right_scores(case, start.ranking))
    ]
    # The expectation has hundreds of weights, and would look better than it is on the queries that set them.
    fold_of = _folds(cases)
    *unseen, whole = (
        expectation.fit(entry for group, entry in answered if fold_of[group] != fold) if answered else []
        for fold in range(_FOLDS + 1)
    )
    fitted = _with_confidence(start, unseen, bare, fold_of)
    # A store is as hard with a guess as without.
    start = _ranked(guessed).model_copy(update=fitted.model_dump(include={"level_slope", "highest_level"}))
    return Calibration(
        fitted_for=fitted_for,
        fitted_on=fitted_on,
        guesses_fitted_on=fitted_on,
        expectation=whole,
        bare=fitted,
        guessed=_with_confidence(start, unseen, guessed, fold_of),
    )


def refit(base: Calibration, cases: Sequence[Case], fitted_on: str, guesses_fitted_on: str) -> Calibration:
    """The base's ranking, with its probabilities and thresholds moved to suit these cases."""
    bare, guessed = _by_way_of_asking(cases)
    expectations, fold_of = [base.expectation] * _FOLDS, _folds(cases)
    changes: dict[str, object] = {"fitted_on": fitted_on}
    changes["bare"] = _with_confidence(base.bare, expectations, bare, fold_of)
    if guessed:
        changes["guesses_fitted_on"] = guesses_fitted_on
        changes["guessed"] = _with_confidence(base.guessed, expectations, guessed, fold_of)
    return base.model_copy(update=changes)


def _by_way_of_asking(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    return [case for case in cases if not case.evidence.guessed], [case for case in cases if case.evidence.guessed]


def _folds(cases: Sequence[Case]) -> dict[str, int]:
    return {group: place % _FOLDS for place, group in enumerate(sorted({case.group for case in cases}))}


def _ranked(cases: Sequence[Case]) -> Weights:
    """Weights that can only rank so far."""
    usable = [case for case in cases if case.relevant.intersection(case.evidence.keys)]
    names = list(usable[0].evidence.signals)
    signals = np.concatenate([np.array([case.evidence.signals[name] for name in names]).T for case in usable])
    right = np.array([key in case.relevant for case in usable for key in case.evidence.keys])
    sizes, importance = [len(case.evidence.keys) for case in usable], np.array([case.weight for case in usable])
    weights = regression.softmax(signals.astype(float), right, sizes, importance, _PULL_TO_ZERO)
    clear = round(float(np.quantile(signals[right] @ weights, _CLEAR_ANSWER)), 3)
    ranking = dict(zip(names, weights.round(4).tolist(), strict=True))
    return Weights(ranking=ranking, answer_score=clear, confidence={}, unanswerable={})


def _right_scores(case: Case, ranking: dict[str, float]) -> list[float]:
    places = [place for place, key in enumerate(case.evidence.keys) if key in case.relevant]
    return list(confidence.fused(case.evidence, ranking)[places]) if places else []


def _with_confidence(
    base: Weights, expectations: Sequence[list[float]], cases: Sequence[Case], fold_of: dict[str, int]
) -> Weights:
    """A case's features come from its fold's expectation, which must not have seen it."""
    names: list[str] = []
    rows: list[tuple[Numbers, bool, float, int]] = []
    tops: dict[int, Numbers] = {}
    for number, case in enumerate(cases):
        evidence, fold = case.evidence, fold_of[case.group]
        if not evidence.is_rival.any():
            continue
        scores = confidence.fused(evidence, base.ranking)
        features = confidence.features(evidence, scores, base, expectations[fold])
        order = np.argsort(-scores, kind="stable")
        order = order[evidence.is_rival[order]][: len(_RANK_WEIGHTS)]
        names, table = list(features), np.array(list(features.values())).T[order]
        tops[number] = table[0]
        for row, place, rank_weight in zip(table, order, _RANK_WEIGHTS, strict=False):
            if case.judged is None or evidence.keys[place] in case.judged:
                rows.append((row, evidence.keys[place] in case.relevant, case.weight * rank_weight, fold))
    table, labels, importance, folds = map(np.array, zip(*rows, strict=True))
    start = np.array([base.confidence.get(name, 0.0) for name in names])
    pull = np.array([_PULL_TO_BASE if base.confidence and name != "bias" else _PULL_TO_ZERO for name in names])
    *held_out, whole = (
        regression.logistic(table[folds != fold], labels[folds != fold], importance[folds != fold], start, pull)
        for fold in range(_FOLDS + 1)
    )
    # Each unanswerable query is scored by weights that were fitted without its group.
    unanswerable = [
        (case, float(tops[number] @ held_out[fold_of[case.group]]) if number in tops else _NO_HIT)
        for number, case in enumerate(cases)
        if case.kind and not case.relevant
    ]
    fitted = base.model_copy(
        update={"confidence": dict(zip(names, whole.round(5).tolist(), strict=True)), "risk": RISK}
    )
    if not base.highest_level:
        fitted.level_slope, fitted.highest_level = _slope(unanswerable), max(case.level for case in cases)
    if levels := [case.level for case in cases if case.kind.startswith(DOCS)]:
        fitted.manual_level = float(np.median(levels))
    answered_somewhere = {case.query for case in cases if case.relevant}
    fitted.unanswerable = {
        kind: _spread(fitted, [entry for entry in unanswerable if entry[0].kind == kind], answered_somewhere)
        for kind in sorted({case.kind for case, _ in unanswerable})
    }
    return fitted


def _slope(unanswerable: Sequence[tuple[Case, float]]) -> float:
    levels, log_odds, importance = np.array([(case.level, value, case.weight) for case, value in unanswerable]).T
    table = np.column_stack([levels, np.ones(len(levels))])
    return max(0.0, round(float(regression.quantile(table, log_odds, importance, _SLOPE_AT, _PULL_TO_ZERO)[0]), 3))


def _spread(weights: Weights, unanswerable: Sequence[tuple[Case, float]], answered_somewhere: set[str]) -> list[float]:
    """As many scores as there are distinct queries: asking one in several stores makes the sample no larger."""
    count = max(1, len({case.query for case, _ in unanswerable} - answered_somewhere))
    scores = [log_odds - weights.shift(case.level) for case, log_odds in unanswerable]
    importance = [case.weight for case, _ in unanswerable]
    found = np.quantile(scores, (np.arange(count) + 0.5) / count, method="inverted_cdf", weights=importance)
    return list((np.ceil(found * 100) / 100).tolist())
