"""The vectors of queries that are likely to be wanted again: the last few, and those that went unanswered."""

import math
import threading
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from cambium_index.vectors.vector_cache import VectorCache, text_key
from cambium_models.running.encoder import ProfileEncoder
from cambium_models.vectors import Floats
from cambium_system.background import Background

_RECENT = 128
_PAUSE_SECONDS = 5.0  # before a write, so that a burst of queries costs one, and no recall waits for it


class QueryMemory:
    def __init__(
        self, encoder: ProfileEncoder, path: Path, make_folder: Callable[[], None], background: Background
    ) -> None:
        self.knows = encoder.knows
        self.listed = Listed(encoder, {})
        self._encoder = encoder
        self._open = partial(VectorCache, path, encoder.width, make_folder)
        self._background = background
        self._recent: dict[str, Callable[[], Floats]] = {}
        self._unsaved: dict[str, Callable[[], Floats]] = {}
        self._changing = threading.Lock()

    @cached_property
    def _cache(self) -> VectorCache:
        return self._open()

    def start_query(self, text: str) -> Callable[[], Floats]:
        if (vector := self._recent.get(text)) is None:
            vector = self._encoder.start_query(text)
            with self._changing:
                self._recent[text] = vector
                if len(self._recent) > _RECENT:
                    del self._recent[next(iter(self._recent))]
        return vector

    def keep(self, text: str) -> None:
        """Save the vector of a recent query, if it is one."""
        if vector := self._recent.get(text):
            with self._changing:
                self._unsaved[text] = vector
            self._background.start_once("save-queries", self._save_soon, grace=math.inf)

    def vectors(self, texts: list[str]) -> Floats:
        """Their vectors, which `listed` then has at hand. The file keeps these, and in time drops all others."""
        self._save()
        cache, keys = self._cache, [text_key(text, True) for text in texts]
        cache.refresh()
        if missing := {key: (text, True) for key, text in zip(keys, texts, strict=True) if key not in cache.slots}:
            cache.add(list(missing), self._encoder.texts(list(missing.values())))
        if cache.is_bloated(len(keys)):
            self._cache = cache.keeping_only(np.array(keys, dtype=np.uint64))
        vectors = cache.vectors([cache.slots[key] for key in keys])[:, : self._encoder.width]
        self.listed = Listed(self._encoder, dict(zip(texts, vectors, strict=True)))
        return vectors

    def _save_soon(self) -> None:
        self._background.closing.wait(_PAUSE_SECONDS)
        self._save()

    def _save(self) -> None:
        with self._changing:
            unsaved, self._unsaved = self._unsaved, {}
        if unsaved:
            self._cache.add([text_key(text, True) for text in unsaved], np.array([get() for get in unsaved.values()]))


class Listed:
    """An encoder that has some queries' vectors at hand, as they were saved: in int8, so not quite the same."""

    def __init__(self, encoder: ProfileEncoder, vectors: dict[str, Floats]) -> None:
        self.knows = encoder.knows
        self._encoder = encoder
        self._vectors = vectors

    def start_query(self, text: str) -> Callable[[], Floats]:
        return (lambda: self._vectors[text]) if text in self._vectors else self._encoder.start_query(text)
