"""Fitted numbers that turn a query's evidence into a ranking, probabilities and a threshold."""

import math
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cambium_system import files

KEYWORD = "keyword"  # the name of the calibration that uses no model
DOCS = "docs"  # begins the name of each kind of query that was put to real docs
RISK = 0.2  # the rate holds for four calibration samples in five, not only on average


class Weights(BaseModel):
    """For one way of asking."""

    ranking: dict[str, float]  # the weight of each signal in the score
    answer_score: float  # the score of a clear answer
    confidence: dict[str, float]  # the weight of each feature in the log-odds
    level_slope: float = 0.0  # how the threshold's log-odds rise with a store's self-probed level
    highest_level: float = 0.0  # that was fitted on; past it they rise no further
    risk: float = RISK  # that a sample like this one sets the threshold too low
    manual_level: float = 0.0  # from this level on, a store is taken for a manual whatever its text looks like
    # For each kind of held-out unanswerable query: the top hits' log-odds less their `shift`, ascending.
    unanswerable: dict[str, list[float]]

    def shift(self, level: float) -> float:
        return self.level_slope * min(level, self.highest_level)

    def threshold(self, false_answer_rate: float, level: float, *, in_manual: bool = True) -> float:
        """Log-odds that unanswerable queries of each kind exceed at most that often, in a store of this level.

        Scattered notes need not pay for the near misses of a manual.
        """
        in_manual = in_manual or level >= self.manual_level
        kinds = (scores for kind, scores in self.unanswerable.items() if in_manual or not kind.startswith(DOCS))
        bounds = (conformal_bound(scores, false_answer_rate, self.risk) for scores in kinds)
        return self.shift(level) + max(bounds, default=math.inf)


class Calibration(BaseModel):
    fitted_for: list[str]  # the keys of the models; a calibration is never used with others
    fitted_on: str
    guesses_fitted_on: str
    expectation: list[float]  # the weight of each part of a query's vector in the score expected of its answer
    bare: Weights
    guessed: Weights

    @property
    def description(self) -> str:
        same = self.guesses_fitted_on == self.fitted_on
        return self.fitted_on if same else f"{self.fitted_on}; with a guess, {self.guesses_fitted_on}"

    def save(self, path: Path) -> None:
        files.replace(path, self.model_dump_json().encode() + b"\n")


def conformal_bound(scores: list[float], rate: float, risk: float = RISK) -> float:
    """The split-conformal quantile of ascending scores, moved up for their being only a sample."""
    if (len(scores) + 1) * rate < 1:
        return math.inf  # too few scores to promise so low a rate
    return scores[-1 - _passing(len(scores), rate, risk)]


@cache
def _passing(count: int, rate: float, risk: float) -> int:
    """How many of the scores may pass: if the true rate were higher, seldom would so few."""
    if rate >= 1:
        return count - 1
    chance = 0.0
    for passing in range(count):
        ways = math.lgamma(count + 1) - math.lgamma(passing + 1) - math.lgamma(count - passing + 1)
        chance += math.exp(ways + passing * math.log(rate) + (count - passing) * math.log1p(-rate))
        if chance > risk:
            return max(0, passing - 1)
    return count - 1


def shipped_path(name: str) -> Path:
    return Path(__file__).parent / "data" / "calibrations" / f"{name}.json"


def read(path: Path, model_keys: list[str]) -> Calibration | None:
    """None if the file is absent, damaged or made for other models."""
    try:
        calibration = Calibration.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
    return calibration if calibration.fitted_for == model_keys and calibration.bare.unanswerable else None
