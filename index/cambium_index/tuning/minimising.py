"""The two things that fitting needs of scipy, which would add a third to the size of an install."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_FLAT = 1e-5  # the largest slope at what counts as a minimum
_SHORTEST_STRIDE = 1e-10  # a loss that does not fall even then is down to its rounding errors
_STEPS_PER_WEIGHT = 200


def expit(log_odds: Numbers) -> Numbers:
    return np.exp(-np.logaddexp(0, -log_odds))


def minimum(loss: Callable[[Numbers], tuple[float, Numbers]], start: Numbers) -> Numbers:
    """Where a smooth loss, which gives its value and its slope, is least. It is BFGS with a backtracking search."""
    place, inverse_curvature = np.asarray(start, dtype=np.float64), np.eye(len(start))
    value, slope = loss(place)
    for done in range(_STEPS_PER_WEIGHT * len(start)):
        if np.abs(slope).max() <= _FLAT:
            break
        # Nothing is known of the curvature at first, so that step is kept short.
        step = -inverse_curvature @ slope / (1 if done else max(1, float(np.linalg.norm(slope))))
        while not (reached := loss(place + step))[0] < value + 1e-4 * (slope @ step):  # NaN backtracks too
            step /= 2
            if not np.abs(step).max() > _SHORTEST_STRIDE:
                return place
        change = reached[1] - slope
        if (bend := change @ step) > 0:
            turn = np.eye(len(start)) - np.outer(step, change) / bend
            inverse_curvature = turn @ inverse_curvature @ turn.T + np.outer(step, step) / bend
        place, (value, slope) = place + step, reached
    return place
