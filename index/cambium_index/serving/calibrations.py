"""Which calibration is in force: a store's own if it has one for this model, or else the model's."""

from functools import cache
from pathlib import Path

from cambium_index.serving.model_loader import Ready
from cambium_models import calibration
from cambium_models.calibration import KEYWORD, Calibration
from cambium_models.profiles import PROFILES, ModelError

_REFIT = "Run `cambium calibrate` again, or delete the file."


class Calibrations:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.fault = ""
        self._for_the_pair = folder / f"{PROFILES['pair'].digest}.json"
        self._own: dict[Path, tuple[int, Calibration | None]] = {}

    def own_path(self, ready: Ready | None) -> Path:
        return self.folder / f"{ready.encoder.profile.digest if ready else KEYWORD}.json"

    def in_force(self, ready: Ready | None) -> Calibration:
        """With no model, the calibration of keyword-only mode."""
        base = base_of(ready)
        path = self.own_path(ready)
        try:
            changed_at = path.stat().st_mtime_ns
        except OSError:
            self.fault = self._left_behind(ready)
            return base
        if path not in self._own or self._own[path][0] != changed_at:
            self._own[path] = changed_at, calibration.read(path, base.fitted_for)
        own = self._own[path][1]
        usable = own and _shape(own) == _shape(base)
        self.fault = "" if usable else f"{path} is damaged or from another release, and is ignored. {_REFIT}"
        return own if own and usable else base

    def _left_behind(self, ready: Ready | None) -> str:
        """The pair of encoders was once the default, and a calibration for it must not lapse in silence."""
        if ready and ready.encoder.profile.name == "default" and self._for_the_pair.exists():
            return f"{self._for_the_pair} is for the pair of encoders, no longer the default, and is ignored. {_REFIT}"
        return ""


def base_of(ready: Ready | None) -> Calibration:
    return ready.calibration if ready else _keyword_calibration()


def _shape(found: Calibration) -> list[object]:
    names = [(set(fit.ranking), set(fit.confidence)) for fit in (found.bare, found.guessed)]
    return [*names, len(found.expectation)]


@cache
def _keyword_calibration() -> Calibration:
    found = calibration.read(calibration.shipped_path(KEYWORD), [])
    if found is None:
        raise ModelError("The keyword calibration is missing from the package. Reinstall Cambium.")
    return found
