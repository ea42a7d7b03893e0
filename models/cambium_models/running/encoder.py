"""A profile's models, loaded and used as one."""

import hashlib
import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from cambium_models import manifest
from cambium_models.manifest import PROBE, Manifest
from cambium_models.profiles import Model, ModelError, Profile
from cambium_models.running import reference
from cambium_models.running.protocol import Encoder
from cambium_models.vectors import Floats, unit
from cambium_system.background import CORES, Background

_LONGEST_TEXT = 4_000  # characters; more than any model here reads
_BACKGROUND_WORKERS = min(4, CORES)  # work that nobody waits for leaves a large machine to its owner


class NotPrepared(ModelError):
    """The model must be compiled, or compiled again."""


@dataclass(frozen=True)
class _Member:
    runner: Encoder
    manifest: Manifest
    query_centre: Floats
    passage_centre: Floats

    def embed(self, text: str, is_query: bool) -> Floats:
        prompt = self.manifest.query_prompt if is_query else self.manifest.passage_prompt
        centre = self.query_centre if is_query else self.passage_centre
        return unit(self.runner.embed(prompt + unicodedata.normalize("NFC", text[:_LONGEST_TEXT])) - centre)


class ProfileEncoder:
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
        self.knows = lru_cache(4_096)(self._knows)

    def query(self, text: str) -> Floats:
        return self.start_query(text)()

    def start_query(self, text: str, *, as_passage: bool = False) -> Callable[[], Floats]:
        """Begin on other threads, so that the caller can work or start more. Call the result for the vector.

        There is a thread for each core, so that many callers at once neither take turns nor crowd each other.
        """
        running = [
            self._background.submit("encode-query", CORES, partial(member.embed, text, not as_passage))
            for member in self._members
        ]
        return lambda: self._joined([part.result() for part in running])

    def texts(self, texts: Sequence[tuple[str, bool]], pause: Callable[[], None] | None = None) -> Floats:
        """A vector for each text, given with whether it is a query. `pause` is called before each step."""

        def step(member: _Member, place: int) -> Floats:
            if pause:
                pause()
            return member.embed(*texts[place])

        # Not the queries' pool, where a query would wait for the whole batch.
        pool = ("encode-background", _BACKGROUND_WORKERS) if pause else ("encode-texts", CORES)
        # Longest first, so that the cores finish together; model by model, so that its weights stay in their cache.
        order = sorted(range(len(texts)), key=lambda place: -len(texts[place][0]))
        running = [
            {place: self._background.submit(*pool, partial(step, member, place)) for place in order}
            for member in self._members
        ]
        vectors = [self._joined([parts[place].result() for parts in running]) for place in range(len(texts))]
        return np.array(vectors, dtype=np.float32)

    def _knows(self, word: str) -> bool:
        return any(member.runner.knows(word) for member in self._members)

    def _joined(self, parts: list[Floats]) -> Floats:
        return np.concatenate(parts) / np.float32(math.sqrt(len(parts)))


def is_prepared(profile: Profile, cache: Path) -> bool:
    return all(manifest.read(model.folder_in(cache)) for model in profile.models)


def is_damaged(model: Model, cache: Path) -> bool:
    """Unlike loading, it leaves a damaged model in place."""
    folder = model.folder_in(cache)
    found = manifest.read(folder)
    if found is None:
        return (folder / manifest.FILE_NAME).exists()
    try:
        if found.runtime == "onnx":
            _checked(model, found, folder)
    except NotPrepared:
        return True
    return False


def _load(model: Model, cache: Path, centred: bool) -> _Member:
    folder = model.folder_in(cache)
    found = manifest.read(folder)
    if found is None:
        raise NotPrepared(f"{model.name} is not prepared yet")
    try:
        runner = _checked(model, found, folder)
    except NotPrepared:
        (folder / manifest.FILE_NAME).unlink(missing_ok=True)
        raise
    centres = np.array([found.query_centre, found.passage_centre], dtype=np.float32)
    return _Member(runner, found, *(centres if centred else np.zeros_like(centres)))


def _checked(model: Model, found: Manifest, folder: Path) -> Encoder:
    probe = np.array(found.probe, dtype=np.float32)
    runner: Encoder
    if found.runtime != "onnx":
        reference.require(model.name, "it did not compile")
    try:
        if found.runtime == "onnx":
            from cambium_models.running.runtime import CompiledModel

            runner = CompiledModel(folder, probe)
        else:
            runner = reference.ReferenceModel(reference.load(Path(found.source)))
        if not runner.embed(PROBE) @ probe > 0.995:  # written so that NaN fails too
            raise ValueError("it gives another vector than when it was compiled")
    except Exception as error:  # the runtimes' errors share no base class
        raise NotPrepared(f"the compiled form of {model.name} is damaged ({str(error)[:200]})") from error
    return runner
