"""Keeps a store's self-probed level with the index, so that few searches have to measure it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cambium_index.document import Filter
from cambium_index.scoring import probing
from cambium_index.scoring.corpus import Corpus
from cambium_index.scoring.evidence import QueryEncoder
from cambium_index.vectors.vector_cache import text_key
from cambium_models.calibration import KEYWORD
from cambium_models.running.encoder import ProfileEncoder
from cambium_models.vectors import Floats
from cambium_system import files

_EXACT_UP_TO = 100  # documents: in a larger store, a few edits barely move the level
_DRIFT = 0.1  # the share of a store that may change before it is probed again


class _Level(BaseModel):
    version: int
    documents: int
    probed: set[int]  # hashes of the texts
    level: float


class Levels:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, _Level] = {}
        self._encoders: dict[str, QueryEncoder] = {}
        self._probing = threading.Lock()

    def of(self, corpus: Corpus, encoder: ProfileEncoder | None, without: frozenset[str] = frozenset()) -> float:
        """The corpus must have all of the encoder's vectors. Probing costs the same few searches at any size.

        Documents with a label in `without` are no rivals, so they have no part in the level.
        """
        among = Filter(without=without)
        name = "-".join([encoder.fingerprint if encoder else KEYWORD, *sorted(without)])
        if (known := self._known.get(name)) and known.version == corpus.version:
            return known.level
        if known and len(corpus) > _EXACT_UP_TO and self._probing.locked():  # no search waits for another's probing
            return known.level
        path = self._folder / f"level-{name}.json"
        with self._probing:
            rows = corpus.sample(probing.PROBES, among)
            probed = {text_key(corpus.documents[row].text, False) for row in rows}
            now = _Level(version=corpus.version, documents=corpus.count(among), probed=probed, level=0)
            # The file comes first, so that processes agree.
            known = next((found for found in (_read(path), self._known.get(name)) if _holds(found, now)), None)
            if known is None:
                remembering = self._encoders.setdefault(name, Remembering(encoder)) if encoder else None
                known = now.model_copy(update={"level": probing.level(corpus, rows, remembering, among)})
                if rows and self._folder.is_dir():
                    with suppress(OSError):
                        files.replace(path, known.model_dump_json().encode())
            self._known[name] = known.model_copy(update={"version": now.version})
            return known.level


class Remembering:
    """An edit changes few of the probes, and the others keep their vectors."""

    def __init__(self, encoder: ProfileEncoder) -> None:
        self.knows = encoder.knows
        self._start = lru_cache(4 * probing.PROBES)(encoder.start_query)

    def start_query(self, text: str) -> Callable[[], Floats]:
        return self._start(text)


def _read(path: Path) -> _Level | None:
    try:
        return _Level.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def _holds(known: _Level | None, now: _Level) -> bool:
    if known is None or known.version == now.version:
        return known is not None
    return (
        now.documents > _EXACT_UP_TO
        and abs(now.documents - known.documents) <= _DRIFT * known.documents
        and len(now.probed - known.probed) <= _DRIFT * probing.PROBES
    )
