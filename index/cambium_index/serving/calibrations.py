"""The calibration in force is a store's own, if it has one for this model, or else the model's."""

import os
from functools import cache
from pathlib import Path

from cambium_index.serving.model_loader import Ready
from cambium_models import calibration
from cambium_models.calibration import KEYWORD, Calibration
from cambium_models.profiles import PROFILES, ModelError
from cambium_system import files

_REFIT = "Run `cambium calibrate` again, or delete the file."


class Calibrations:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._known: dict[bool, tuple[files.FileIdentity | None, Calibration, str]] = {}

    def own_path(self, ready: Ready | None) -> Path:
        return self.folder / f"{ready.encoder.profile.digest if ready else KEYWORD}.json"

    def in_force(self, ready: Ready | None) -> tuple[Calibration, str]:
        """Give the calibration, for keyword mode if there is no model, and why the store's own is ignored if it is."""
        if not os.path.isdir(self.folder):  # noqa: PTH112  (every recall asks, and most stores have none)
            return base_of(ready), ""
        path, known = self.own_path(ready), self._known.get(bool(ready))
        if (state := files.identity(path)) is None:
            return base_of(ready), self._left_behind(ready)
        if known is None or known[0] != state:
            base = base_of(ready)
            own = calibration.read(path, base.fitted_for, base)
            if own and _fits(own, base):
                known = state, own, ""
            else:
                known = state, base, f"{path} is damaged or from a later release, and is ignored. {_REFIT}"
            self._known[bool(ready)] = known
        return known[1:]

    def _left_behind(self, ready: Ready | None) -> str:
        """The pair of encoders was once the default, and a calibration for it must not lapse in silence."""
        path = self.folder / f"{PROFILES['pair'].digest}.json"
        if ready and ready.encoder.profile.name == "default" and path.exists():
            return f"{path} is for CAMBIUM_MODEL=pair, which is no longer the default, and is ignored. {_REFIT}"
        return ""


def base_of(ready: Ready | None) -> Calibration:
    return ready.calibration if ready else _keyword_calibration()


def _fits(own: Calibration, base: Calibration) -> bool:
    """Tell whether all that it weighs is something that is worked out."""
    return len(own.expectation) == len(base.expectation) and all(
        mine.ranking.keys() == theirs.ranking.keys() and {"score"} <= mine.confidence.keys() <= theirs.confidence.keys()
        for mine, theirs in ((own.bare, base.bare), (own.guessed, base.guessed))
    )


@cache
def _keyword_calibration() -> Calibration:
    found = calibration.read(calibration.shipped_path(KEYWORD), [])
    if found is None:
        raise ModelError("The keyword calibration is missing from the package. Reinstall Cambium.")
    return found
