"""Makes the vectors that a corpus lacks, a batch at a time, and saves each batch so that no work is repeated."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice

from cambium_index.vectors.dense import Piece
from cambium_index.vectors.vector_cache import VectorCache
from cambium_models.running.encoder import ProfileEncoder
from cambium_system import files
from cambium_system.background import CORES

BATCH = max(64, 16 * CORES)  # so that no core waits long for the last text
_LONGEST_PAUSE = 0.25  # seconds; a steady stream of queries must not stop the embedding altogether
_QUIET = 0.01  # queries come in bursts


class Embedder:
    def __init__(self, encoder: ProfileEncoder, cache: VectorCache) -> None:
        self.encoder = encoder
        self.cache = cache
        self.embedded = 0  # texts, by this process
        self._queries = 0
        self._last_query = 0.0
        self._counting = threading.Lock()

    def embed(self, wanted: Iterable[Piece], *, in_background: bool = False) -> int:
        """Embed up to one batch of the pieces that have no vector, and count them."""
        (cache := self.cache).refresh()
        missing = (piece for piece in wanted if piece.key not in cache.slots)
        batch = {piece.key: (piece.text, piece.is_ask) for piece in islice(missing, BATCH)}
        if batch:
            vectors = self.encoder.texts(list(batch.values()), self._yield_to_queries if in_background else None)
            self.cache.add(list(batch), vectors)
            with self._counting:
                self.embedded += len(batch)
        return len(batch)

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Whether it is this process's turn. Processes that share the vectors would all pick the same batch."""
        with ExitStack() as held:
            has_turn = True
            try:
                if self.cache.path:
                    self.cache.make_folder()
                    held.enter_context(files.locked(self.cache.path.with_suffix(".turn"), timeout=0))
            except OSError as error:  # on a disk that cannot be written, nothing is shared
                has_turn = not isinstance(error, files.LockBusy)
            yield has_turn

    @contextmanager
    def querying(self) -> Iterator[None]:
        with self._counting:
            self._queries += 1
        try:
            yield
        finally:
            with self._counting:
                self._queries -= 1
                self._last_query = time.monotonic()

    def _yield_to_queries(self) -> None:
        deadline = time.monotonic() + _LONGEST_PAUSE
        while (now := time.monotonic()) < deadline and (self._queries or now - self._last_query < _QUIET):
            time.sleep(_QUIET)
