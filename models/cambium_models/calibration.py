"""A calibration holds the fitted numbers that turn a query's signals into a ranking, probabilities and a threshold."""

import json
import math
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from cambium_system import files

KEYWORD = "keyword"  # the name of the calibration that uses no model
# Each kind of store has its own near misses, and so its own threshold. A store's own calibration has one kind.
NOTES, FAQ, MANUAL, OWN = "notes", "faq", "manual", "own"
FORMAT_VERSION = 3
_RISK = 0.2  # the rate holds for four calibration samples in five, not only on average
_RISKS = {FAQ: 0.5}  # its queries were aimed at the entries, and some of its stores have asks, which is margin enough
_USUAL_LEVEL = 0.6  # of the stores that format 2 was fitted on


class Weights(BaseModel):
    """These are the numbers for one way of asking: bare, or with a guess."""

    ranking: dict[str, float]  # the weight of each signal in the score
    answer_score: float  # the score of a clear answer
    confidence: dict[str, float]  # the weight of each feature in the log-odds
    unanswerable: dict[str, list[float]]  # by kind, the log-odds of held-out unanswerable queries' top hits, ascending
    floors: dict[str, float] = {}  # by kind, the log-odds from which most held-out results were right
    near_score: float = 0.0  # if the best hit scores less, the answer is hardly ever among the first hits
    lead_score: float = 0.0  # a hit that scores less is hardly ever the answer

    def threshold(self, false_answer_rate: float, kind: str = OWN) -> float:
        """Give the log-odds that unanswerable queries exceed at most that often in this kind of store.

        It is never under even odds, since a result must be more likely right than wrong.
        """
        kinds = [kind] if kind in self.unanswerable else self.unanswerable
        bounds = [conformal_bound(self.unanswerable[one], false_answer_rate, _RISKS.get(one, _RISK)) for one in kinds]
        return max(self.floors.get(kind, 0.0), max(bounds, default=math.inf))


class Calibration(BaseModel):
    format_version: int = FORMAT_VERSION
    fitted_for: list[str]  # the keys of the models; a calibration is never used with others
    fitted_on: str
    guesses_fitted_on: str
    expectation: list[float]  # the weight of each part of a query's vector in the score expected of its answer
    bare: Weights
    guessed: Weights
    on_topic: float = 0.51  # the similarity that a prompt about something else hardly ever reaches

    @cached_property
    def expectation_vector(self) -> NDArray[np.float64]:
        return np.array(self.expectation)

    @property
    def description(self) -> str:
        same = self.guesses_fitted_on == self.fitted_on
        return self.fitted_on if same else f"{self.fitted_on}; with a guess, {self.guesses_fitted_on}"

    def save(self, path: Path) -> None:
        files.replace(path, self.model_dump_json().encode() + b"\n")


def conformal_bound(scores: list[float], rate: float, risk: float = _RISK) -> float:
    """Give the split-conformal quantile of ascending scores, moved up for their being only a sample."""
    if (len(scores) + 1) * rate < 1:
        return math.inf  # too few scores to promise so low a rate
    return scores[-1 - _passing(len(scores), rate, risk)]


@cache
def _passing(count: int, rate: float, risk: float) -> int:
    """Say how many of the scores may pass: if the true rate were higher, seldom would so few."""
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


def read(path: Path, model_keys: list[str], base: Calibration | None = None) -> Calibration | None:
    """Give None if the file is absent, damaged or made for other models.

    With the model's own calibration as `base`, a store's file from an earlier release is read too.
    """
    try:
        stored = json.loads(path.read_bytes())
        if base and "format_version" not in stored:
            stored = _migrated(stored, base)
        calibration = Calibration.model_validate(stored)
    except (OSError, ValueError, TypeError, LookupError, AttributeError):
        return None
    is_current = stored.get("format_version") == FORMAT_VERSION
    return (
        calibration if is_current and calibration.fitted_for == model_keys and calibration.bare.unanswerable else None
    )


def _migrated(stored: dict[str, Any], base: Calibration) -> dict[str, Any]:
    """Keep what was fitted to the store's labels, in today's terms, and take the rest from the model's own."""
    if "bare" not in stored:  # format 1 knew no guess, and kept probabilities by share of asks and size of store
        found = [value for sizes in stored["unanswerable"].values() for values in sizes.values() for value in values]
        odds = [math.log((value + 1e-4) / (1 - value + 1e-4)) for value in sorted(found)]
        stored = stored | {"bare": stored | {"unanswerable": {OWN: odds}}}
    migrated = base.model_dump() | {name: stored[name] for name in ("fitted_for", "fitted_on")}
    for way in ("bare", "guessed"):
        # A way of asking that had no labels kept that release's shipped numbers, which today's replace.
        if (old := stored.get(way)) and any(kind.startswith(OWN) for kind in old["unanswerable"]):
            shift = old.get("level_slope", 0) * _USUAL_LEVEL  # format 2 took this off, by the store's level
            migrated[way] |= old | {
                "floors": {},
                "ranking": {name: value for name, value in old["ranking"].items() if not name.endswith("pairs")},
                "unanswerable": {kind: [one + shift for one in odds] for kind, odds in old["unanswerable"].items()},
            }
            migrated |= {"guesses_fitted_on": stored["guesses_fitted_on"]} if way == "guessed" else {}
    return migrated | {"expectation": stored["expectation"]}
