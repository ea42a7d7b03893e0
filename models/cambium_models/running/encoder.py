"""A profile's models, loaded and used as one."""

import hashlib
import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from cambium_models import manifest
from cambium_models.manifest import PROBE, Manifest
from cambium_models.profiles import Model, ModelError, Profile
from cambium_models.system.background import CORES, Background
from cambium_models.vectors import Floats, unit

_LONGEST_TEXT = 4_000  # characters; more than any model here reads
WORKERS = min(4, CORES)


class NotPrepared(ModelError):
    """The model must be compiled, or compiled again."""


class _Runner(Protocol):
    def embed(self, text: str) -> Floats: ...

    def knows(self, word: str) -> bool: ...


@dataclass(frozen=True)
class _Member:
    runner: _Runner
    manifest: Manifest
    query_centre: Floats
    passage_centre: Floats

    def embed(self, text: str, is_query: bool) -> Floats:
        prompt = self.manifest.query_prompt if is_query else self.manifest.passage_prompt
        centre = self.query_centre if is_query else self.passage_centre
        return unit(self.runner.embed(prompt + unicodedata.normalize("NFC", text[:_LONGEST_TEXT])) - centre)


class Encoder:
    """The models' vectors, centred and joined end to end.

    Centring puts the models' cosines on one scale. Queries and passages each have their own centre, which takes
    out what merely makes a question differ from a statement.
    """

    def __init__(
        self, profile: Profile, cache: Path, background: Background | None = None, *, centred: bool = True
    ) -> None:
        """Without `centred`, vectors are the models' own, as baselines need them."""
        self.profile = profile
        self._members = [_load(model, cache, centred) for model in profile.models]
        self.manifests = [member.manifest for member in self._members]
        self.width = sum(len(member.query_centre) for member in self._members)
        identity = repr([(found.precision, found.query_centre, found.probe, centred) for found in self.manifests])
        self.fingerprint = hashlib.sha256((profile.digest + identity).encode()).hexdigest()[:16]
        self._background = background or Background()

    def query(self, text: str) -> Floats:
        return self.start_query(text)()

    def start_query(self, text: str) -> Callable[[], Floats]:
        """Begin on other threads, so that the caller can work meanwhile. Call the result for the vector."""
        running = [
            self._background.submit("encode-query", WORKERS, partial(member.embed, text, True))
            for member in self._members
        ]
        return lambda: self._joined([part.result() for part in running])

    def texts(self, texts: Sequence[tuple[str, bool]], pause: Callable[[], None] | None = None) -> Floats:
        """A vector for each text, given with whether it is a query. `pause` is called before each step."""

        def step(job: tuple[_Member, str, bool]) -> Floats:
            if pause:
                pause()
            return job[0].embed(job[1], job[2])

        pool = "encode-background" if pause else "encode-query"
        # Model by model, so that one set of weights at a time stays in the processor's cache.
        jobs = [(member, *text) for member in self._members for text in texts]
        running = [self._background.submit(pool, WORKERS, partial(step, job)) for job in jobs]
        parts = [part.result() for part in running]
        return np.array([self._joined(parts[place :: len(texts)]) for place in range(len(texts))], dtype=np.float32)

    def knows(self, word: str) -> bool:
        return any(member.runner.knows(word) for member in self._members)

    def _joined(self, parts: list[Floats]) -> Floats:
        return np.concatenate(parts) / np.float32(math.sqrt(len(parts)))


def is_prepared(profile: Profile, cache: Path) -> bool:
    return all(manifest.read(model.folder_in(cache)) for model in profile.models)


def _load(model: Model, cache: Path, centred: bool) -> _Member:
    folder = model.folder_in(cache)
    found = manifest.read(folder)
    if found is None:
        raise NotPrepared(f"{model.name} is not prepared yet")
    try:
        runner = _runner(found, folder)
        if not runner.embed(PROBE) @ np.array(found.probe) > 0.995:  # written so that NaN fails too
            raise ValueError("it gives another vector than when it was compiled")
    except Exception as error:  # the runtimes' errors share no base class
        (folder / manifest.FILE_NAME).unlink(missing_ok=True)
        raise NotPrepared(f"the compiled form of {model.name} is damaged ({str(error)[:200]})") from error
    centres = np.array([found.query_centre, found.passage_centre], dtype=np.float32)
    return _Member(runner, found, *(centres if centred else np.zeros_like(centres)))


def _runner(found: Manifest, folder: Path) -> _Runner:
    if found.runtime == "onnx":
        from cambium_models.running.runtime import CompiledModel

        return CompiledModel(folder)
    from cambium_models.running import reference

    return reference.ReferenceModel(reference.load(Path(found.source)))
