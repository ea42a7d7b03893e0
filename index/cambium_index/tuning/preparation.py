"""Makes a profile ready to serve: compiled, and calibrated if it is not one that ships.

It runs as `python -m cambium_index.tuning.preparation MODEL CACHE`, so that compiling never swells a server.
"""

import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cambium_models import calibration, profiles
from cambium_models.calibration import Calibration
from cambium_models.profiles import ModelError, Profile
from cambium_system import files

FAILURE_FILE = "failure.txt"
STEP_FILE = "step.txt"
LOCK_FILE = "prepare.lock"


def base_calibration(profile: Profile, cache: Path) -> Calibration | None:
    """The shipped calibration, or the one made on first use. It is never another model's."""
    return calibration.read(_calibration_path(profile, cache), profile.keys)


def prepare(profile: Profile, cache: Path, report: Callable[[str], None], *, again: bool = False) -> None:
    """With `again`, models that are compiled already are compiled anew."""
    from cambium_models.compiling import compiler

    with files.locked(profile.folder_in(cache) / LOCK_FILE, math.inf):
        for model in profile.models:
            compiler.prepare(model, cache, report, again=again)
        if base_calibration(profile, cache) is None:
            if profile.shipped:
                raise ModelError(f"The calibration of the {profile.name} profile is damaged. Reinstall Cambium.")
            report(f"Calibrating {profile.name}")
            _calibrate(profile, cache).save(_calibration_path(profile, cache))
        (profile.folder_in(cache) / FAILURE_FILE).unlink(missing_ok=True)


def _calibration_path(profile: Profile, cache: Path) -> Path:
    return calibration.shipped_path(profile.name) if profile.shipped else profile.folder_in(cache) / "calibration.json"


def _calibrate(profile: Profile, cache: Path) -> Calibration:
    from cambium_index.tuning import training
    from cambium_models.running.encoder import ProfileEncoder

    return training.on_the_examples(ProfileEncoder(profile, cache))


def main(name: str, cache: Path) -> int:
    profile = profiles.resolve(name)
    folder = profile.folder_in(cache)
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)  # the folder that it was started in may go before it ends

    def report(step: str) -> None:
        with suppress(OSError):
            (folder / STEP_FILE).write_text(step, encoding="utf-8")

    try:
        prepare(profile, cache, report)
    except (ModelError, OSError) as error:
        (folder / FAILURE_FILE).write_text(" ".join(str(error).split())[:800], encoding="utf-8")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]).absolute()))
