"""Fitted numbers that turn a query's evidence into a ranking, probabilities and a threshold."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from cambium_models.system import files

KEYWORD = "keyword"  # the name of the calibration that uses no model
_MARGIN = 0.84  # standard errors: the rate then holds for four calibration samples in five, not only on average

AskCover = Literal["none", "some", "all"]


class Calibration(BaseModel):
    fitted_for: list[str]  # the keys of the models; a calibration is never used with others
    fitted_on: str
    ranking: dict[str, float]  # the weight of each signal in the score
    answer_score: float  # the score of a clear answer
    expectation: list[float]  # the weight of each part of a query's vector in the score expected of its answer
    confidence: dict[str, float]  # the weight of each feature in the log-odds
    # By how many of a store's items have asks, then by its size: the top relevance of each held-out unanswerable
    # query, ascending.
    unanswerable: dict[AskCover, dict[int, list[float]]]

    def threshold(self, false_answer_rate: float, cover: AskCover, store_size: int) -> float:
        """A relevance that an unanswerable query like the held-out ones exceeds at most that often."""
        by_size = sorted((self.unanswerable.get(cover) or next(iter(self.unanswerable.values()))).items())
        bounds = [conformal_bound(scores, false_answer_rate) for _, scores in by_size]
        return float(np.interp(math.log(max(store_size, 1)), [math.log(size) for size, _ in by_size], bounds))

    def save(self, path: Path) -> None:
        files.replace(path, self.model_dump_json().encode() + b"\n")


def conformal_bound(scores: list[float], rate: float) -> float:
    """The split-conformal quantile of ascending scores, moved up by a margin for their being only a sample."""
    count = len(scores)
    rank = math.ceil((count + 1) * (1 - rate) - 1e-9)
    if rank > count:
        return 1.0  # too few scores to promise so low a rate
    margin = round(_MARGIN * math.sqrt(count * rate * (1 - rate)))
    return scores[min(rank + margin, count) - 1]


def size_band(store_size: int) -> int:
    """The nearest power of four."""
    return int(4 ** round(math.log(max(store_size, 1), 4)))


def ask_cover(with_asks: int, total: int) -> AskCover:
    share = with_asks / max(total, 1)
    return "none" if share < 0.1 else "all" if share > 0.9 else "some"


def shipped_path(name: str) -> Path:
    return Path(__file__).parent / "data" / "calibrations" / f"{name}.json"


def read(path: Path, model_keys: list[str]) -> Calibration | None:
    """None if the file is absent, damaged or made for other models."""
    try:
        calibration = Calibration.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
    return calibration if calibration.fitted_for == model_keys and calibration.unanswerable else None
