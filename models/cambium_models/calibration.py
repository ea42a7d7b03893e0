"""Fitted numbers that turn a query's evidence into a ranking, probabilities and a threshold."""

import math
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

KEYWORD = "keyword"  # the name of the calibration that uses no model

AskCover = Literal["none", "some", "all"]


class Calibration(BaseModel):
    fitted_for: list[str]  # the keys of the models; a calibration is never used with others
    fitted_on: str
    ranking: dict[str, float]  # the weight of each signal in the score
    confidence: dict[str, float]  # the weight of each feature in the log-odds
    # By how many of a store's items have asks: the top relevance of each held-out unanswerable query, ascending.
    unanswerable: dict[AskCover, list[float]]

    def threshold(self, false_answer_rate: float, cover: AskCover) -> float:
        """The split-conformal bound: a new unanswerable query like the held-out ones exceeds it at most that often."""
        scores = self.unanswerable.get(cover) or max(self.unanswerable.values(), key=len)
        rank = math.ceil((len(scores) + 1) * (1 - false_answer_rate) - 1e-9)
        return scores[max(rank, 1) - 1] if rank <= len(scores) else 1.0

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_suffix(".tmp")
        temporary.write_text(self.model_dump_json() + "\n", encoding="utf-8")
        temporary.replace(path)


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
