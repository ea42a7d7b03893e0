"""Embeddings are made once for each text, and kept by its hash in a SQLite file that all processes share."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from cambium_index.vectors.passages import Piece, text_key
from cambium_models.running.encoder import ProfileEncoder
from cambium_models.vectors import Floats, unit
from cambium_system.background import CORES, Background
from cambium_system.database import Database

Keys = NDArray[np.uint64]

_SCHEMA = "CREATE TABLE vectors (key INTEGER PRIMARY KEY, code BLOB, checksum INTEGER)"
BATCH = max(64, 16 * CORES)  # so that no core waits long for the last text
SPARE = 2_000  # unused vectors that are kept, beyond as many as are in use
_AT_ONCE = 900  # keys in one statement
_LONGEST_PAUSE = 0.25  # seconds; a steady stream of queries must not stop the embedding altogether
_QUIET = 0.01  # queries come in bursts
_RECENT_QUERIES = 1_024
_SAVE_AFTER = 5.0  # seconds, so that a burst of queries costs one write, and no recall waits for it


class EmbeddingCache:
    """This keeps int8 vectors by key. A damaged file or row is dropped, and what cannot be saved stays in memory."""

    def __init__(self, path: Path | None, width: int, make_folder: Callable[[], None] = lambda: None) -> None:
        self.path = path
        self.width = width
        self.fault = ""  # why the file could not be written
        self._database = Database(path, _SCHEMA, 1, is_cache=True, before_creating=make_folder) if path else None
        self._unsaved: dict[int, bytes] = {}

    def __len__(self) -> int:
        return len(self._unsaved) + sum(count for (count,) in self._rows("SELECT count(*) FROM vectors"))

    def codes(self, keys: Keys) -> NDArray[np.int8]:
        """Give a row for each key, of zeros where there is no vector."""
        codes, absent = np.zeros((len(keys), self.width), dtype=np.int8), bytes(self.width)
        for start in range(0, len(keys), _AT_ONCE):
            wanted = keys[start : start + _AT_ONCE].view(np.int64).tolist()
            rows = self._rows(f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(wanted))})", *wanted)
            found = {key: code for key, code, checksum in rows if checksum == _checksum(key, code)}
            data = b"".join([found.get(key) or self._unsaved.get(key, absent) for key in wanted])
            codes[start : start + _AT_ONCE] = np.frombuffer(data, np.int8).reshape(-1, self.width)
        return codes

    def vectors(self, keys: Keys) -> Floats:
        return unit(self.codes(keys).astype(np.float32))

    def add(self, keys: Sequence[int], vectors: Floats) -> None:
        codes = np.rint(vectors * (127 / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-12))).astype(np.int8)
        codes[~codes.any(axis=1), 0] = 1  # zeros would read as no vector
        signed = np.array(keys, dtype=np.uint64).view(np.int64).tolist()
        rows = [(key, data := code.tobytes(), _checksum(key, data)) for key, code in zip(signed, codes, strict=True)]
        if not self._wrote("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows):
            self._unsaved.update((key, code) for key, code, _ in rows)

    def keep_only(self, keys: Keys) -> int:
        """Remove every other vector, and count those."""
        kept = set(keys.view(np.int64).tolist())
        self._unsaved = {key: code for key, code in self._unsaved.items() if key in kept}
        unused = [row for row in self._rows("SELECT key FROM vectors") if row[0] not in kept]
        return len(unused) if unused and self._wrote("DELETE FROM vectors WHERE key = ?", unused) else 0

    def _rows(self, query: str, *parameters: int) -> list[Any]:
        with suppress(OSError):
            return self._database.rows(query, *parameters) if self._database else []
        return []

    def _wrote(self, statement: str, rows: Sequence[Sequence[object]]) -> bool:
        if self._database is None:
            return False
        for _ in range(2):  # the first attempt may find the file damaged, and remove it
            try:
                with self._database.transaction() as connection:
                    connection.executemany(statement, rows)
            except OSError as error:
                self.fault = (
                    f"Vectors could not be saved in {self._database.path.parent} ({error}), and will be made again."
                )
            else:
                self.fault = ""
                break
        return not self.fault


def _checksum(key: int, code: object) -> int:
    return xxhash.xxh32_intdigest(code, key & 0xFFFFFFFF) if isinstance(code, bytes) else -1


class Embedder:
    """This turns documents' pieces and queries into vectors, and encodes no text twice if it can help it."""

    def __init__(
        self,
        encoder: ProfileEncoder,
        folder: Path | None = None,
        make_folder: Callable[[], None] = lambda: None,
        background: Background | None = None,
    ) -> None:
        self.encoder = encoder
        self.cache, self._saved_queries = (
            EmbeddingCache(folder and folder / f"{name}-{encoder.fingerprint}.sqlite", encoder.width, make_folder)
            for name in ("embeddings", "queries")
        )
        self.embedded = 0  # pieces, by this process
        self._background = background or Background()
        self._recent: dict[str, Callable[[], Floats]] = {}
        self._to_save: dict[str, Callable[[], Floats]] = {}
        self._searches = 0
        self._last_search = 0.0
        self._lock = threading.Lock()

    def embed(self, pieces: Iterable[Piece], *, in_background: bool = False) -> None:
        """Embed and save those of the pieces that have no vector yet."""
        wanted = {piece.key: (piece.text, piece.is_ask) for piece in pieces}
        keys = np.fromiter(wanted, np.uint64)
        missing = keys[~self.cache.codes(keys).any(axis=1)].tolist()
        for start in range(0, len(missing), 4 * BATCH):
            batch = missing[start : start + 4 * BATCH]
            pause = self._yield_to_searches if in_background else None
            self.cache.add(batch, self.encoder.texts([wanted[key] for key in batch], pause))
            with self._lock:
                self.embedded += len(batch)

    def knows(self, word: str) -> bool:
        return self.encoder.knows(word)

    def start_query(self, text: str) -> Callable[[], Floats]:
        """Begin to encode a query. Call the result for its vector."""
        return self._recent.get(text) or self._remember(text, self.encoder.start_query(text))

    def queries(self, texts: Sequence[str], *, prune: bool = True) -> Floats:
        """Give the vectors of queries that will be wanted again, and save them. `prune` lets others go in time."""
        self._save_queries()
        saved, keys = self._saved_queries, np.array([text_key(text, True) for text in texts], dtype=np.uint64)
        if missing := np.flatnonzero(~saved.codes(keys).any(axis=1)).tolist():
            saved.add(keys[missing].tolist(), self.encoder.texts([(texts[place], True) for place in missing]))
        if prune and len(saved) > 2 * len(keys) + SPARE:
            saved.keep_only(keys)
        return saved.vectors(keys)

    def reuse(self, text: str, vector: Floats) -> None:
        """Spare the next search for this text its encoding."""
        self._remember(text, vector.copy)

    def keep(self, text: str) -> None:
        """Save a recent query's vector soon, so that listing the gaps need not encode it again."""
        if vector := self._recent.get(text):
            with self._lock:
                self._to_save[text] = vector
            self._background.start_once("save-queries", self._save_soon, grace=math.inf)

    @contextmanager
    def searching(self) -> Iterator[None]:
        with self._lock:
            self._searches += 1
        try:
            yield
        finally:
            with self._lock:
                self._searches -= 1
                self._last_search = time.monotonic()

    def _remember(self, text: str, vector: Callable[[], Floats]) -> Callable[[], Floats]:
        with self._lock:
            self._recent[text] = vector
            if len(self._recent) > _RECENT_QUERIES:
                del self._recent[next(iter(self._recent))]
        return vector

    def _save_soon(self) -> None:
        self._background.closing.wait(_SAVE_AFTER)
        self._save_queries()

    def _save_queries(self) -> None:
        with self._lock:
            kept, self._to_save = self._to_save, {}
        if kept:
            self._saved_queries.add([text_key(text, True) for text in kept], np.array([get() for get in kept.values()]))

    def _yield_to_searches(self) -> None:
        deadline = time.monotonic() + _LONGEST_PAUSE
        while (now := time.monotonic()) < deadline and (self._searches or now - self._last_search < _QUIET):
            time.sleep(_QUIET)
