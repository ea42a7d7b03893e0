"""These are the checks of the model and the vectors. They read files, and never download, compile or embed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cambium.base.text import counted
from cambium.doctor.finding import Finding, broken, ok, warning
from cambium.following.catalog import searched
from cambium.runtime.documents import document
from cambium.runtime.workspace import Workspace
from cambium_index.serving.calibrations import Calibrations
from cambium_index.serving.model_loader import Ready
from cambium_index.tuning import preparation
from cambium_index.vectors.embeddings import Embedder
from cambium_index.vectors.passages import pieces
from cambium_models import profiles
from cambium_models.profiles import NO_MODEL, ModelError, Profile
from cambium_models.running.encoder import ProfileEncoder, is_damaged, is_prepared

_REINDEX = "Run `cambium reindex`."


def check(space: Workspace) -> Iterator[Finding]:
    ready = None
    if space.settings.model == NO_MODEL:
        yield ok("model", f"CAMBIUM_MODEL is {NO_MODEL}, so recall is keyword-only and needs no index files.")
    else:
        finding, ready = _check_model(space.settings.model, space.settings.cache)
        yield finding
    if ready:
        yield _check_vectors(space, ready.encoder)
    in_force, fault = Calibrations(space.home.calibrations).in_force(ready)
    if fault:
        yield warning("calibration", fault, "Until then the shipped calibration is in force.")
    else:
        yield ok("calibration", f"In force: {in_force.description}.")


def _check_model(name: str, cache: Path) -> tuple[Finding, Ready | None]:
    try:
        profile = profiles.resolve(name)
        if damaged := [model.name for model in profile.models if is_damaged(model, cache)]:
            return broken("model", f"The compiled files of {' and '.join(damaged)} are damaged.", _REINDEX), None
        calibration = preparation.base_calibration(profile, cache)
        if not (calibration and is_prepared(profile, cache)):
            return _unprepared(profile, cache), None
        encoder = ProfileEncoder(profile, cache)
    except ModelError as error:
        return broken("model", str(error), "Correct CAMBIUM_MODEL, then run `cambium reindex`."), None
    if reasons := [found.not_compiled_because for found in encoder.manifests if found.not_compiled_because]:
        detail = f"{name} runs on sentence-transformers, which is slower, because it did not compile: {reasons[0]}"
        finding = warning("model", detail, "For speed, set CAMBIUM_MODEL to a profile.")
    else:
        finding = ok("model", f"{name} is compiled and calibrated, and gives the vectors that it should.")
    return finding, Ready(encoder, calibration)


def _unprepared(profile: Profile, cache: Path) -> Finding:
    failure = profile.folder_in(cache) / preparation.FAILURE_FILE
    if failure.exists():
        detail = f"Preparing {profile.name} failed: {failure.read_text(encoding='utf-8', errors='replace')}"
        return broken("model", detail, "Check CAMBIUM_MODEL, the network and free space, then run `cambium reindex`.")
    detail = f"{profile.name} is not prepared in {cache}, so recall is keyword-only."
    return warning("model", detail, "Run `cambium reindex`, which downloads and compiles it.")


def _check_vectors(space: Workspace, encoder: ProfileEncoder) -> Finding:
    active = searched(space.catalog())
    needed = [(held.item.id, piece.key) for held in active for piece in pieces(document(held))]
    codes = Embedder(encoder, space.home.path / "index").cache.codes(np.array([key for _, key in needed], np.uint64))
    lacking = len({needed[place][0] for place in np.flatnonzero(~codes.any(axis=1))})
    if not lacking:
        return ok("index", f"It has the vectors of every active item ({len(active):,}).")
    detail = f"The vectors of {lacking:,} of {counted(len(active), 'item')} are missing or damaged."
    return warning("index", f"{detail} Recall is slower, or keyword-only, until they are made.", _REINDEX)
