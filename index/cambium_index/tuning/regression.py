"""These are the three small fits that a calibration is made of."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_STEPS = 40
_SETTLED = 1e-4


def softmax(signals: Numbers, right: NDArray[np.bool_], sizes: list[int], importance: Numbers, pull: float) -> Numbers:
    """Give the weights under which a softmax over each run of `sizes` candidates gives the right ones most."""
    starts = np.cumsum(sizes) - sizes
    each = np.repeat(importance, sizes)
    weights = np.zeros(signals.shape[1])
    for _ in range(_STEPS):
        odds = np.exp(np.clip(signals @ weights, -80, 80))
        share = odds / np.repeat(np.add.reduceat(odds, starts), sizes)
        wanted = odds * right / np.repeat(np.add.reduceat(odds * right, starts), sizes)
        weighted = signals * share[:, None]
        means = np.add.reduceat(weighted, starts)
        curvature = (weighted.T * each) @ signals - (means.T * importance) @ means + 2 * pull * np.eye(len(weights))
        step = np.linalg.solve(curvature, (each * (share - wanted)) @ signals + 2 * pull * weights)
        weights -= step
        if np.abs(step).max() < 10 * _SETTLED:
            break
    return weights


def logistic(features: Numbers, labels: Numbers, importance: Numbers, start: Numbers, pull: Numbers) -> Numbers:
    """Each weight is pulled towards `start`, in units of its feature's spread, so that one pull suits them all."""
    spread = features.std(axis=0) if len(features) else np.ones(len(start))
    pull = pull * np.where(spread > 1e-6, spread, 1.0) ** 2

    def loss(weights: Numbers) -> float:
        log_odds = features @ weights
        return float(importance @ (np.logaddexp(0, log_odds) - labels * log_odds) + pull @ (weights - start) ** 2)

    weights = start
    for _ in range(_STEPS):
        chance = (1 + np.tanh(features @ weights / 2)) / 2
        curvature = (features.T * (importance * chance * (1 - chance))) @ features + 2 * np.diag(pull)
        step = np.linalg.solve(curvature, (importance * (chance - labels)) @ features + 2 * pull * (weights - start))
        before = loss(weights)
        while np.abs(step).max() > _SETTLED and loss(weights - step) > before:  # far from the fit, Newton overshoots
            step /= 2
        weights = weights - step
        if np.abs(step).max() <= _SETTLED:
            break
    return weights


def ridge(features: Numbers, values: Numbers, importance: Numbers, pull: float) -> Numbers:
    """Give the weights that best tell each value's distance from the mean."""
    centred = features - np.average(features, axis=0, weights=importance)
    weighted = centred.T * importance
    return np.linalg.solve(weighted @ centred + pull * np.eye(features.shape[1]), weighted @ values).astype(np.float64)
