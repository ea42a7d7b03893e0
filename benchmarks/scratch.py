"""A scratch project is a throwaway clone whose local store can be swapped. The product's own recall asks it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cambium.base import files
from cambium.config.settings import NAMES, settings_from
from cambium.notes.items import Item
from cambium.runtime.call import Call, no_progress
from cambium.runtime.session import Session
from cambium_index.serving.engine import Engine
from cambium_models.calibration import Calibration
from cambium_models.profiles import NO_MODEL

WORK = Path(__file__).parent.parent / "build" / "benchmarks"  # keeps vectors between runs
MODEL_CACHE = settings_from(os.environ).cache


def isolated_settings(clone: Path, model: str) -> dict[str, str]:
    """Settings that none of the user's own can reach into."""
    return dict.fromkeys(NAMES, "") | {
        "CAMBIUM_REPO": str(clone),
        "CAMBIUM_AGENT_ID": "benchmark",
        "CAMBIUM_MODEL": model,
        "CAMBIUM_CACHE_DIR": str(MODEL_CACHE),
        "CAMBIUM_CONFIG_FILE": str(clone / "no-config.json"),
    }


def knowledge_file(items: Iterable[Item]) -> str:
    return json.dumps({"items": [item.stored() for item in sorted(items, key=lambda item: item.id)]}, indent=2)


@dataclass(frozen=True)
class Scratch:
    session: Session

    @property
    def clone(self) -> Path:
        return Path(self.session.environment["CAMBIUM_REPO"])

    def calibrate(self, calibration: Calibration) -> None:
        """Put a calibration in force, as `cambium calibrate` does."""
        engine = self.engine
        calibration.save(engine.calibrations.own_path(engine.loader.ready))
        assert not engine.calibrations.in_force(engine.loader.ready)[1]

    @property
    def engine(self) -> Engine:
        return Call(self.session).space.search.engine

    def hold(self, items: Iterable[Item]) -> None:
        """Make these the store's items, and embed them."""
        if Call(self.session).space.settings.model == NO_MODEL:
            self.write(items)
            return
        self.engine.wait_for_model(no_progress).spare = sys.maxsize  # other stores' vectors are needed again
        self.write(items)
        self.engine.embed_all(no_progress)

    def write(self, items: Iterable[Item]) -> None:
        space = Call(self.session).space
        with space.local.file.locked():  # recall counts are written in the background
            files.replace(space.local.path, knowledge_file(items).encode())
        space.search.follow()


@contextmanager
def scratch_project(model: str, vectors: Path = WORK / "index", **settings: str) -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder)
        subprocess.run(["git", "init", "--quiet", "--initial-branch=main", str(clone)], check=True)
        vectors.mkdir(parents=True, exist_ok=True)
        (clone / ".cambium").mkdir()
        (clone / ".cambium" / "index").symlink_to(vectors)
        session = Session(overrides=isolated_settings(clone, model) | settings)
        try:
            yield Scratch(session)
        finally:
            session.close()
