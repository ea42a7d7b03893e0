"""A calibration is fitted to labelled queries: the ranking's weights, the confidence model, and the thresholds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cambium_index.scoring import ranking
from cambium_index.scoring.candidates import Candidates
from cambium_index.storage.corpus import Mask
from cambium_index.tuning import regression
from cambium_index.tuning.regression import Numbers
from cambium_models.calibration import MANUAL, Calibration, Weights

_FOLDS = 4
_RANK_WEIGHTS = (1.0, 0.3, 0.1, 0.1)  # the top hit decides whether there is an answer at all
_CLEAR_ANSWER = 0.8  # the quantile of right answers' scores that counts as one
_PULL_TO_ZERO = 0.3
_PULL_TO_BASE = 5.0  # a team's few labels may bend the shipped weights, not replace them
_EXPECTATION_PULL = 3.0  # anything from 1 to 5 does as well
_NO_HIT = -12.0  # log-odds
_PRECISION = 2 / 3
_FEWEST_RESULTS = 20  # that say anything about precision
_SHOWN = 8  # hits
_LOST_AS_FAR = (0.02, 0.01)  # the shares of the answers among the first hits that may be cut: with them all, and alone
_PASSED_AS_ON_TOPIC = 0.015  # the share of prompts about other things that may be taken for on topic


@dataclass(frozen=True)
class Case:
    """A case is one query put to one store. A query of several parts is judged by its likeliest."""

    query: str
    found: Candidates
    right: Mask  # which of the candidates answer it
    is_answerable: bool
    group: str  # cases that must stay on one side of a split
    kind: str  # the false-answer rate is held for each kind; a case with none has no say in the threshold
    weight: float = 1.0
    judged: Mask | None = None  # if only some candidates were looked at: those


class _Top(NamedTuple):
    case: Case
    log_odds: float  # of its top hit
    is_right: bool


def fit(cases: Sequence[Case], off_topic: Sequence[Candidates], fitted_for: list[str], fitted_on: str) -> Calibration:
    """`off_topic` holds the candidates of prompts that have nothing to do with their store."""
    bare, guessed = _by_way_of_asking(cases)
    start = _ranked(bare)
    answered = [
        (case, float(ranking.fused(case.found, start.ranking)[case.right].max()))
        for case in bare
        if case.found.vector is not None and case.right.any()
    ]
    # The expectation has hundreds of weights, and would look better than it is on the queries that set them.
    fold_of = _folds(cases)
    *unseen, whole = (
        _expectation([entry for entry in answered if fold_of[entry[0].group] != fold]) for fold in range(_FOLDS + 1)
    )
    fitted = Calibration(
        fitted_for=fitted_for,
        fitted_on=fitted_on,
        guesses_fitted_on=fitted_on,
        expectation=whole.tolist(),
        bare=_with_confidence(start, unseen, bare, fold_of),
        guessed=_with_confidence(_ranked(guessed), unseen, guessed, fold_of),
    )
    tops = [ranking.topicality(ranking.scored(found, fitted)) if len(found.rows) else 0.0 for found in off_topic]
    fitted.on_topic = round(float(np.quantile(tops, 1 - _PASSED_AS_ON_TOPIC)), 3)
    return fitted


def refit(base: Calibration, cases: Sequence[Case], fitted_on: str, guesses_fitted_on: str) -> Calibration:
    """Keep the base's ranking, and move its probabilities and thresholds to suit these cases."""
    bare, guessed = _by_way_of_asking(cases)
    expectations, fold_of = [base.expectation_vector] * _FOLDS, _folds(cases)
    changes: dict[str, object] = {"fitted_on": fitted_on}
    changes["bare"] = _with_confidence(base.bare, expectations, bare, fold_of)
    if guessed:
        changes["guesses_fitted_on"] = guesses_fitted_on
        changes["guessed"] = _with_confidence(base.guessed, expectations, guessed, fold_of)
    return base.model_copy(update=changes)


def _by_way_of_asking(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    return [case for case in cases if not case.found.guess], [case for case in cases if case.found.guess]


def _folds(cases: Sequence[Case]) -> dict[str, int]:
    return {group: place % _FOLDS for place, group in enumerate(sorted({case.group for case in cases}))}


def _ranked(cases: Sequence[Case]) -> Weights:
    """Give weights that can only rank so far."""
    usable = [case for case in cases if case.right.any()]
    names = list(usable[0].found.signals)
    signals = np.concatenate([np.array([case.found.signals[name] for name in names]).T for case in usable])
    right = np.concatenate([case.right for case in usable])
    sizes, importance = [len(case.right) for case in usable], np.array([case.weight for case in usable])
    weights = regression.softmax(signals.astype(float), right, sizes, importance, _PULL_TO_ZERO)
    clear = round(float(np.quantile(signals[right] @ weights, _CLEAR_ANSWER)), 3)
    fitted = dict(zip(names, weights.round(4).tolist(), strict=True))
    near, lead = _lowest_scores(usable, fitted)
    return Weights(ranking=fitted, answer_score=clear, confidence={}, unanswerable={}, near_score=near, lead_score=lead)


def _expectation(answered: Sequence[tuple[Case, float]]) -> Numbers:
    """Fit the score of a query's answer to the query's vector. A query counts once, however many stores it met."""
    by_query: defaultdict[str, list[tuple[Case, float]]] = defaultdict(list)
    for entry in answered:
        by_query[entry[0].query].append(entry)
    if not by_query:
        return np.empty(0)
    vectors = np.array([same[0][0].found.vector for same in by_query.values()], dtype=float)
    scores = np.array([np.mean([score for _, score in same]) for same in by_query.values()])
    importance = np.array([min(same[0][0].weight, 1.0) for same in by_query.values()])
    return regression.ridge(vectors, scores, importance, _EXPECTATION_PULL).round(3)


def _with_confidence(
    base: Weights, expectations: Sequence[Numbers], cases: Sequence[Case], fold_of: dict[str, int]
) -> Weights:
    """A case's features come from its fold's expectation, which must not have seen it."""
    names: list[str] = []
    rows: list[tuple[Numbers, bool, float, int]] = []
    tops: dict[int, tuple[Numbers, bool]] = {}
    for number, case in enumerate(cases):
        found, fold = case.found, fold_of[case.group]
        if not (rivals := found.is_rival & found.among.mask[found.rows]).any():
            continue
        scores = ranking.fused(found, base.ranking)
        features = ranking.features(found, scores, rivals, base, expectations[fold])
        order = np.argsort(-scores, kind="stable")
        order = order[rivals[order]][: len(_RANK_WEIGHTS)]
        names, table = list(features), np.empty((len(order), len(features)))
        for column, value in enumerate(features.values()):
            table[:, column] = value if isinstance(value, float) else value[order]
        tops[number] = table[0], case.right[order[0]]
        for row, place, rank_weight in zip(table, order, _RANK_WEIGHTS, strict=False):
            if case.judged is None or case.judged[place]:
                rows.append((row, case.right[place], case.weight * rank_weight, fold))
    table, labels, importance, folds = map(np.array, zip(*rows, strict=True))
    start = np.array([base.confidence.get(name, 0.0) for name in names])
    pull = np.array([_PULL_TO_BASE if base.confidence and name != "bias" else _PULL_TO_ZERO for name in names])
    *held_out, whole = (
        regression.logistic(table[folds != fold], labels[folds != fold], importance[folds != fold], start, pull)
        for fold in range(_FOLDS + 1)
    )
    # Each query is scored by weights that were fitted without its group.
    by_kind: defaultdict[str, list[_Top]] = defaultdict(list)
    for number, case in enumerate(cases):
        if case.kind and number in tops:
            by_kind[case.kind].append(
                _Top(case, float(tops[number][0] @ held_out[fold_of[case.group]]), tops[number][1])
            )
        elif case.kind:
            by_kind[case.kind].append(_Top(case, _NO_HIT, False))
    answered_somewhere = {case.query for case in cases if case.is_answerable}
    return base.model_copy(
        update={
            "confidence": dict(zip(names, whole.round(5).tolist(), strict=True)),
            "unanswerable": {kind: _sample(by_kind[kind], answered_somewhere) for kind in sorted(by_kind)},
            "floors": {MANUAL: _floor(by_kind[MANUAL])} if MANUAL in by_kind and not cases[0].found.guess else {},
        }
    )


def _floor(tops: Sequence[_Top]) -> float:
    """Give the lowest log-odds above which enough results are right. On a manual, a bare query's often are not."""
    ordered = sorted(tops, key=lambda top: -top.log_odds)
    precision = np.cumsum([top.is_right for top in ordered]) / np.arange(1, len(ordered) + 1)
    last = max([_FEWEST_RESULTS, *np.flatnonzero(precision >= _PRECISION).tolist()])
    return max(0.0, round(ordered[min(last, len(ordered) - 1)].log_odds, 2))


def _sample(tops: Sequence[_Top], answered_somewhere: set[str]) -> list[float]:
    """Give as many scores as there are distinct queries: asking one in several stores makes the sample no larger."""
    unanswerable = [(case, log_odds) for case, log_odds, _ in tops if not case.is_answerable]
    count = max(1, len({case.query for case, _ in unanswerable} - answered_somewhere))
    scores, importance = [score for _, score in unanswerable], [case.weight for case, _ in unanswerable]
    found = np.quantile(scores, (np.arange(count) + 0.5) / count, method="inverted_cdf", weights=importance)
    return list((np.ceil(found * 100) / 100).tolist())


def _lowest_scores(cases: Sequence[Case], weights: dict[str, float]) -> list[float]:
    """Give about the least that the best hit scores when an answer is shown, and the least that this answer does."""
    rows = []
    for case in cases:
        scores = ranking.fused(case.found, weights)
        shown = np.argsort(-scores)[:_SHOWN]
        if len(right := shown[case.right[shown]]) and case.kind:
            rows.append((scores[shown[0]], scores[right[0]], case.weight))
    *columns, importance = np.array(rows).T
    return [
        round(float(np.quantile(column, share, method="inverted_cdf", weights=importance)), 3)
        for column, share in zip(columns, _LOST_AS_FAR, strict=True)
    ]
