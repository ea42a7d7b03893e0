"""The threshold on a judge's probabilities follows the false-answer rate, by a default or by a team's own labels."""

import math
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from cambium.base import files
from cambium.following.places import digest
from cambium.runtime.call import Call

LOWEST = 0.5  # a result must be more likely right than wrong
# A strong model answers about this share of the unanswerable questions at even odds. It is set so that the default
# for 10% is what `from_scores` gives on the projects that `benchmarks.judge` calls tuned.
_FALSE_AT_LOWEST = 0.135
_STEP = 0.001  # models repeat round numbers, so the threshold must lie past a score and not on it
_SCORES = TypeAdapter(list[float])


def threshold(call: Call, rate: float) -> float:
    try:
        return from_scores(_SCORES.validate_json(path(call).read_bytes()), rate)
    except FileNotFoundError:
        pass
    except (OSError, ValueError):
        call.warn("The judge's calibration cannot be read, so it has its default threshold. Run `cambium calibrate`.")
    return default(rate)


def default(rate: float) -> float:
    """Take a false answer at k times even odds to be k times as rare: 0.57 for a rate of 10%, and 0.93 for 1%."""
    return max(LOWEST, _FALSE_AT_LOWEST / (_FALSE_AT_LOWEST + rate))


def from_scores(scores: Sequence[float], rate: float) -> float:
    """Return the threshold that a new unanswerable query passes at no more than `rate`, given others' best scores."""
    passing = math.floor(rate * (len(scores) + 1) + 1e-9) - 1
    if passing < 0:  # there are too few to show so low a rate
        return max(default(rate), max(scores, default=0) + _STEP)
    return max(LOWEST, sorted(scores, reverse=True)[passing] + _STEP)


def save(call: Call, scores: Sequence[float]) -> None:
    files.replace(path(call), _SCORES.dump_json(sorted(scores)))


def path(call: Call) -> Path:
    """Each model has a file of its own, which still holds when its server moves."""
    settings = call.space.settings
    return call.space.home.calibrations / f"judge-{digest(settings.judge_model, settings.judge_command)}.json"
