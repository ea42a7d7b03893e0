"""The index as a service: safe across threads, with its model loaded and its vectors made in the background."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from cambium_index.document import EVERYTHING, Document, Filter, Ranking
from cambium_index.keywords import keyword_file
from cambium_index.scoring import excerpt, ranking
from cambium_index.scoring.corpus import Corpus
from cambium_index.serving import health, memory
from cambium_index.serving.calibrations import Calibrations
from cambium_index.serving.model_loader import ModelLoader
from cambium_index.vectors.dense import Piece, pieces
from cambium_index.vectors.embedder import BATCH, Embedder
from cambium_index.vectors.vector_cache import VectorCache
from cambium_models.calibration import ask_cover
from cambium_models.profiles import ModelError
from cambium_models.running.encoder import Encoder
from cambium_models.system.background import Background

_TEXTS_PER_SECOND = 40  # a cautious guess, to judge whether missing vectors are worth waiting for
_log = logging.getLogger(__name__)

Progress = Callable[[int, int, str], None]


@dataclass(frozen=True)
class Reindexed:
    """Counts of vectors: one for each distinct passage and ask."""

    embedded: int
    reused: int
    removed: int


class Engine:
    def __init__(
        self, folder: Path, calibrations: Path, cache: Path, model: str, background: Background, *, patience: float
    ) -> None:
        """`folder` holds only what can be made again. A search waits up to `patience` seconds to be a hybrid one."""
        self.folder = folder
        self.loader = ModelLoader(model, cache, background)
        self.calibrations = Calibrations(calibrations)
        self.corpus = Corpus(keywords=folder / keyword_file.NAME)
        self.embedder: Embedder | None = None
        self._patience = patience
        self._lock = threading.RLock()  # guards the corpus
        self._background = background
        self._closing = background.closing

    def start(self) -> None:
        self.loader.start()

    def update(self, documents: Iterable[Document], removed_keys: Iterable[str] = ()) -> None:
        with self._lock, _without_panics(self.corpus):
            self.corpus.update(documents, removed_keys)
            if self.embedder and self.corpus.dense and self.embedder.cache.is_bloated(self.corpus.dense.entries):
                self.embed_in_background()

    def search(
        self,
        query: str,
        limit: int,
        wanted: Filter = EVERYTHING,
        false_answer_rate: float = 0.1,
        *,
        guess: str = "",
        explain: bool = False,
    ) -> Ranking:
        with self.settled() as (encoder, why_not):
            corpus = self.corpus
            calibration = self.calibrations.in_force(self.loader.ready if encoder else None)
            cover = ask_cover(corpus.with_asks, len(corpus))
            threshold = calibration.threshold(false_answer_rate, cover, corpus.count(wanted))
            hits = ranking.rank(
                corpus, query, encoder, calibration, wanted, threshold, limit, guess=guess, explain=explain
            )
        warnings = [f"Recall is keyword-only, because {why_not}."] if why_not else []
        warnings += filter(None, (self.embedder.cache.fault if self.embedder else "", self.calibrations.fault))
        return Ranking(hits, "hybrid" if encoder else "keyword", threshold, tuple(warnings))

    @contextmanager
    def settled(self) -> Iterator[tuple[Encoder | None, str]]:
        """Holds the corpus still. Gives the encoder if every document has its vectors, or else the reason."""
        deadline = time.monotonic() + self._patience
        embedder = self._embedder(self._patience)
        if embedder is None:
            self.embed_in_background()
            with self._lock, _without_panics(self.corpus):
                yield None, self.loader.state
            return
        with embedder.querying(), self._lock, _without_panics(self.corpus):
            affordable = int(self._patience * _TEXTS_PER_SECOND)
            missing = self._missing(embedder, affordable + 1)
            while 0 < len(missing) <= affordable and (len(missing) <= BATCH or time.monotonic() < deadline):
                embedder.embed(missing)
                missing = self._missing(embedder, affordable + 1)
            if missing:
                self.embed_in_background()
                waiting = f"{self._waiting():,} of {len(self.corpus):,} items"
                yield None, f"{waiting} have no vectors yet; `cambium reindex` makes them at full speed"
            else:
                yield embedder.encoder, ""

    def preload(self, document: Document) -> None:
        """Embed a document that is about to be stored, so that every process finds its vectors ready."""
        if embedder := self._embedder(0):
            embedder.embed(pieces(document))

    def save_keywords(self) -> None:
        """Leave the saved analysis with the present documents and no others."""
        with self._lock:
            self.corpus.save_keywords()

    def best_passage(self, text: str, query: str, key: str = "") -> str:
        """The part of a long text, from the document with this key, that best matches the query."""
        with self._lock:
            weights = self.corpus.sparse.weights(query)
            document = self.corpus.documents.get(self.corpus.rows.get(key, -1))
            return excerpt.best(text, document.topics if document else (), weights, query, self.embedder)

    def embed_in_background(self) -> None:
        self._background.start_once("embed", self._work)

    def wait_for_model(self, progress: Progress) -> Embedder:
        self.loader.start()
        while not self.loader.join(0.2):
            progress(0, 0, self.loader.state)
        if embedder := self._embedder(0):
            return embedder
        raise ModelError(self.loader.state)

    def embed_all(self, progress: Progress) -> None:
        """Return once the model is ready and every document is embedded."""
        self._embed_all(self.wait_for_model(progress), progress)

    def reindex(self, progress: Progress, *, full: bool = False) -> Reindexed:
        """Return once every document is embedded. If it is interrupted, the next run goes on from there."""
        embedder = self.wait_for_model(progress)
        cache = embedder.cache
        with self._lock:
            cache.refresh()
            used = {piece.key for document in self.corpus.documents.values() for piece in pieces(document)}
            removed = len(cache.slots.keys() - used)
            if full:
                self._keep_only(embedder, set())
        before = embedder.embedded
        self._embed_all(embedder, progress)
        with self._lock:
            if embedder.cache.fault or embedder.cache.records_on_disk() != len(used):
                self._keep_only(embedder, used)
        if embedder.cache.fault:
            raise ModelError(embedder.cache.fault)
        for other_models in set(self.folder.glob("vectors-*")) - set(
            self.folder.glob(f"*{embedder.encoder.fingerprint}*")
        ):
            other_models.unlink(missing_ok=True)
        embedded = embedder.embedded - before
        return Reindexed(embedded, max(0, len(used) - embedded), removed)

    def status(self) -> tuple[dict[str, object], list[str]]:
        """Figures on the index, and advice."""
        embedder = self._embedder(self._patience)
        with self._lock:
            if embedder:
                self._missing(embedder, 1)
            waiting = self._waiting()
            if waiting:
                self.embed_in_background()
            return health.report(self.corpus, self.loader, self.calibrations, embedder, waiting)

    def _embedder(self, patience: float) -> Embedder | None:
        if (embedder := self.embedder) or not (ready := self.loader.wait(patience)):
            return embedder
        with self._lock:
            if self.embedder is None:
                cache = VectorCache(self.folder / f"vectors-{ready.encoder.fingerprint}.bin", ready.encoder.width)
                self.corpus.use_vectors(cache)
                self.embedder = Embedder(ready.encoder, cache)
            return self.embedder

    def _keep_only(self, embedder: Embedder, keys: set[int]) -> None:
        """Drop all other vectors, from the file and from memory. The caller holds the lock."""
        embedder.cache.keep_only(keys)
        self.corpus.use_vectors(embedder.cache)

    def _waiting(self) -> int:
        return len(self.corpus.dense.waiting if self.corpus.dense else self.corpus)

    def _missing(self, embedder: Embedder, most: int) -> list[Piece]:
        """Up to `most` pieces that have no vector. The caller holds the lock."""
        dense = self.corpus.dense
        if dense is None or not dense.waiting:
            return []
        dense.attach_ready()
        lacking = (
            piece for piece in chain.from_iterable(dense.waiting.values()) if piece.key not in embedder.cache.slots
        )
        return list(islice(lacking, most))

    def _embed_all(self, embedder: Embedder, progress: Progress) -> None:
        with self._lock:
            total = self._waiting()
        while not self._closing.is_set():
            with embedder.turn() as has_turn:
                with self._lock:
                    missing = self._missing(embedder, BATCH)
                    waiting = self._waiting()
                progress(max(0, total - waiting), total, "Embedding")
                if not missing:
                    return
                if has_turn:
                    embedder.embed(missing, in_background=True)
            if not has_turn:
                self._closing.wait(0.2)

    def _work(self) -> None:
        try:
            while not self.loader.join(0.2):
                if self._closing.is_set():
                    return
            if embedder := self._embedder(0):
                self._embed_all(embedder, lambda done, total, step: None)
                with self._lock:
                    if self.corpus.dense and embedder.cache.is_bloated(self.corpus.dense.entries):
                        self._keep_only(embedder, self.corpus.dense.used_keys())
                memory.release_unused()
        except Exception:
            _log.exception("Background embedding stopped; the next search starts it again")


@contextmanager
def _without_panics(corpus: Corpus) -> Iterator[None]:
    """A panic in tantivy is a BaseException, which would take the whole server down."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        corpus.rebuild()
        raise RuntimeError(f"the keyword index failed, and was rebuilt: {error}") from error
