"""This gives a corpus its vectors: a few at once for a search that waits, and a backlog in the background."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cambium_index.document import Damaged
from cambium_index.keywords.keyword_index import Rows
from cambium_index.serving.index_sync import IndexSync
from cambium_index.storage.corpus import Corpus, Mask
from cambium_index.storage.segment import Segment
from cambium_index.vectors import embeddings
from cambium_index.vectors.embeddings import BATCH, Embedder, Keys
from cambium_index.vectors.passages import pieces
from cambium_index.vectors.vector_index import Vectors
from cambium_models.profiles import ModelError
from cambium_models.running.encoder import ProfileEncoder
from cambium_system import files
from cambium_system.background import Background

Progress = Callable[[int, int, str], None]

_TEXTS_PER_SECOND = 40  # a cautious guess, to judge whether missing vectors are worth waiting for
_ROUNDS = 3  # of waiting; others may keep adding documents
_ROWS_AT_ONCE = BATCH // 2


@dataclass(frozen=True)
class Reindexed:
    """These are counts of vectors, of which there is one for each distinct passage and ask."""

    embedded: int
    reused: int
    removed: int


class Attached(NamedTuple):
    source: Corpus
    corpus: Corpus  # the same, with the vectors that there are
    waiting: Rows  # the rows that lack some
    lacking: int  # how many vectors those lack


class EmbeddingWorker:
    def __init__(self, encoder: ProfileEncoder, sync: IndexSync, background: Background) -> None:
        self.embedder = Embedder(encoder, sync.folder.path, sync.folder.make, background)
        self.backlog: int | None = None  # documents left, while there are too many to wait for
        self.spare = embeddings.SPARE
        self._sync = sync
        self._background = background
        self._attaching = threading.Lock()
        self._attached: Attached | None = None
        self._tidied_at = 0  # how many texts had been embedded

    def attached(self) -> Attached:
        """Give the present corpus, with the vectors that there are."""
        if (known := self._attached) and known.source is self._sync.corpus and not known.lacking:
            return known
        with self._attaching:
            corpus = self._sync.corpus
            if not ((known := self._attached) and known.source is corpus and not known.lacking):
                masks = np.split(corpus.live, [len(corpus.segments[0])])
                vectors = list(map(self._vectors_of, corpus.segments, masks))
                waiting = corpus.live & (np.concatenate([own.norms for own in vectors]) == 0)
                lacking = 0
                if waiting.any():
                    counts = np.concatenate([np.diff(part.columns.first_pieces) for part in corpus.segments])
                    missing = np.concatenate([own.scales == 0 for own in vectors])[waiting.repeat(counts)]
                    lacking = len(set(corpus.piece_keys(waiting)[missing].tolist()))
                known = self._attached = Attached(corpus, corpus.with_vectors(vectors), waiting.nonzero()[0], lacking)
            return known

    def completed(self, timeout: float) -> tuple[Corpus, int]:
        """Give the corpus once it has every vector, if that takes at most `timeout`, and how many rows lack some."""
        if backlog := self.backlog:
            return self._sync.corpus, backlog
        now, deadline = self.attached(), time.monotonic() + timeout
        for _ in range(_ROUNDS):
            if not 0 < now.lacking <= timeout * _TEXTS_PER_SECOND:
                break
            # One task for all the searches that wait, so that no text is embedded twice.
            if task := self._background.start_once("embed-now", self._embed_now):
                task.join(None if now.lacking <= BATCH else max(0.0, deadline - time.monotonic()))
            now = self.attached()
        return now.corpus, len(now.waiting)

    def embed_all(self, progress: Progress, timeout: float = float("inf"), *, in_background: bool = False) -> None:
        """Return once every document has its vectors. Searches do not wait for more than they could in `timeout`."""
        total, closing = 0, self._background.closing
        try:
            while not closing.is_set():
                _, corpus, waiting, lacking = self.attached()
                total = max(total, len(waiting))
                progress(total - len(waiting), total, "Embedding")
                if not lacking:
                    return
                is_backlog, done = bool(self.backlog) or lacking > timeout * _TEXTS_PER_SECOND, 0
                while done < len(waiting) and not closing.is_set():
                    self.backlog = len(waiting) - done if is_backlog else None
                    progress(total - len(waiting) + done, total, "Embedding")
                    with self._turn() as has_turn:
                        if has_turn:
                            self._embed(corpus, waiting[done : done + _ROWS_AT_ONCE], in_background=in_background)
                            done += _ROWS_AT_ONCE
        finally:
            self.backlog = None

    @property
    def is_untidy(self) -> bool:
        return self.embedder.embedded - self._tidied_at > self.spare

    def tidy(self) -> None:
        """Drop the vectors that no view uses, once they outnumber those in use."""
        self._tidied_at, cache = self.embedder.embedded, self.embedder.cache
        if len(cache) > 2 * len(used := self._used()) + self.spare:
            cache.keep_only(np.concatenate([used, *self._sync.folder.piece_keys()]))

    def reindex(self, progress: Progress, *, full: bool) -> Reindexed:
        embedder, folder = self.embedder, self._sync.folder
        removed = embedder.cache.keep_only(self._used())
        if full:
            embedder.cache.keep_only(np.empty(0, dtype=np.uint64))
        before = embedder.embedded
        with self._attaching:  # what is checked is the cache, from which the next base will take its vectors
            self._attached = None
            for part in self._sync.corpus.segments:
                part.vectors[embedder.encoder.fingerprint] = self._from_cache(part)
        self.embed_all(progress)
        if embedder.cache.fault:
            raise ModelError(embedder.cache.fault)
        for path in [*folder.path.glob("embeddings-*"), *folder.path.glob("queries-*")]:
            if embedder.encoder.fingerprint not in path.name:
                path.unlink(missing_ok=True)
        embedded = embedder.embedded - before
        return Reindexed(embedded, max(0, len(set(self._used().tolist())) - embedded), removed)

    def _vectors_of(self, part: Segment, live: Mask) -> Vectors:
        fingerprint, folder = self.embedder.encoder.fingerprint, self._sync.folder
        found = part.vectors.get(fingerprint) or folder.vectors(part, fingerprint)
        if found is None or not found.norms[live].all():
            found = self._from_cache(part)
            if found.norms[live].all():
                found = folder.save_vectors(part, fingerprint, found)
        part.vectors[fingerprint] = found
        return found

    def _from_cache(self, part: Segment) -> Vectors:
        return Vectors.of(self.embedder.cache.codes(part.columns.piece_keys), part.columns.first_pieces)

    def _embed_now(self) -> None:
        if (now := self._attached) and now.lacking:
            with suppress(Damaged):  # the search that waits meets it too
                self._embed(now.corpus, now.waiting)

    def _embed(self, corpus: Corpus, rows: Rows, *, in_background: bool = False) -> None:
        wanted = (piece for document in corpus.documents(rows) for piece in pieces(document))
        self.embedder.embed(wanted, in_background=in_background)

    @contextmanager
    def _turn(self) -> Iterator[bool]:
        """Tell whether it is this process's turn. Processes that share the vectors would all pick the same batch."""
        with ExitStack() as held:
            has_turn = True
            try:
                self._sync.folder.make()
                held.enter_context(files.locked(self._sync.folder.path / "embedding.lock", timeout=0.2))
            except OSError as error:  # on a disk that cannot be written, nothing is shared
                has_turn = not isinstance(error, files.LockBusy)
            yield has_turn

    def _used(self) -> Keys:
        corpus = self._sync.corpus
        return corpus.piece_keys(corpus.live)
