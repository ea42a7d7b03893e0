"""The index as a service. Searches read an unchanging corpus side by side, while the next one is made beside it."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from cambium_index.disk.spans import Damaged
from cambium_index.document import EVERYTHING, Document, Filter, Ranking
from cambium_index.scoring.corpus import Corpus
from cambium_index.scoring.ranking import Request
from cambium_index.serving import health, memory
from cambium_index.serving.answering import answer
from cambium_index.serving.calibrations import Calibrations
from cambium_index.serving.follower import Follower
from cambium_index.serving.levels import Levels
from cambium_index.serving.model_loader import ModelLoader
from cambium_index.serving.vector_keeper import Progress, Reindexed, VectorKeeper
from cambium_index.vectors.dense import pieces
from cambium_index.vectors.embedder import Embedder
from cambium_index.vectors.query_memory import QueryMemory
from cambium_models.profiles import NO_MODEL, ModelError
from cambium_models.running.encoder import ProfileEncoder
from cambium_system.background import Background

T = TypeVar("T")

_REPAIRS = 3
_log = logging.getLogger(__name__)


class View(NamedTuple):
    """The index at one moment. It has the encoder if every document has its vectors, or else the reason."""

    corpus: Corpus
    encoder: ProfileEncoder | None
    why_not: str


class Engine:
    def __init__(
        self, follower: Follower, loader: ModelLoader, calibrations: Path, background: Background, *, timeout: float
    ) -> None:
        """A search waits up to `timeout` seconds to be a hybrid one."""
        self.follower = follower
        self.folder = follower.folder.path  # it holds only what can be made again
        self.loader = loader
        self.calibrations = Calibrations(calibrations)
        self.levels = Levels(self.folder)
        self._vectors: VectorKeeper | None = None
        self._timeout = timeout
        self._opening = threading.Lock()
        self._background = background

    @property
    def corpus(self) -> Corpus:
        return self._vectors.attached()[0] if self._vectors else self.follower.corpus

    @property
    def embedder(self) -> Embedder | None:
        return self._vectors.embedder if self._vectors else None

    @property
    def queries(self) -> QueryMemory | None:
        return self._vectors.queries if self._vectors else None

    def start(self) -> None:
        self.loader.start()

    def search(
        self,
        query: str,
        limit: int,
        wanted: Filter = EVERYTHING,
        false_answer_rate: float = 0.1,
        *,
        guess: str = "",
        explain: bool = False,
        as_listed: bool = False,
    ) -> Ranking:
        """`as_listed` takes the query's saved vector, if it was among those last grouped."""

        def rank(view: View) -> Ranking:
            corpus, encoder, why_not = view
            request = Request(query, limit, wanted, false_answer_rate, guess, explain)
            ready, queries = (self.loader.ready, self.queries) if encoder else (None, None)
            asking = queries.listed if queries and as_listed else queries
            found = answer(corpus, request, ready, asking, self.calibrations, self.levels)
            warnings = [f"Recall is keyword-only, because {why_not}."] if why_not else []
            warnings += filter(None, (self.embedder.cache.fault if self.embedder else "", self.calibrations.fault))
            return replace(found, warnings=(*warnings, *found.warnings))

        return self.read(rank)

    def read(self, work: Callable[[View], T]) -> T:
        """Run `work` on the index as it is, under no lock. If that meets damage, it runs again after the repair."""

        def attempt() -> T:
            view = self._view()
            with self.embedder.querying() if self.embedder else nullcontext():
                return work(view)

        return self._repairing(attempt)

    def settled(self) -> View:
        return self._repairing(self._view)

    def _view(self) -> View:
        vectors = self._opened(self._timeout)
        if vectors is None:
            self.embed_in_background()
            return View(self.follower.corpus, None, self.loader.state)
        corpus, waiting = vectors.completed(self._timeout)
        if waiting or vectors.is_untidy():
            self.embed_in_background()
        if not waiting:
            return View(corpus, vectors.embedder.encoder, "")
        left = f"{min(waiting, len(corpus)):,} of {len(corpus):,} items"
        return View(corpus, None, f"{left} have no vectors yet; `cambium reindex` makes them at full speed")

    def preload(self, document: Document) -> None:
        """Embed a document that is about to be stored, so that every process finds its vectors ready."""
        if vectors := self._opened(0):
            self._repairing(lambda: vectors.embedder.embed(pieces(document)))

    def embed_in_background(self) -> None:
        if self.loader.name != NO_MODEL:
            self._background.start_once("embed", self._work)

    def wait_for_model(self, progress: Progress) -> Embedder:
        return self._waited_for(progress).embedder

    def embed_all(self, progress: Progress) -> None:
        """Return once the model is ready and every document is embedded."""
        self._repairing(lambda: self._waited_for(progress).embed_all(progress))

    def compact(self) -> None:
        """Check the saved keywords, and leave them with the present documents and no others."""
        self.follower.follow(suspicious=True)
        self._repairing(lambda: self.follower.tidy(wholly=True))

    def reindex(self, progress: Progress, *, full: bool = False) -> Reindexed:
        """Return once every document is embedded. If it is interrupted, the next run goes on from there."""
        counts = self._repairing(lambda: self._waited_for(progress).reindex(progress, full=full))
        self._repairing(self._probe)
        return counts

    def status(self) -> tuple[dict[str, object], list[str]]:
        """Figures on the index, and advice."""

        def report() -> tuple[dict[str, object], list[str]]:
            corpus, vectors = self.follower.corpus, self._opened(self._timeout)
            waiting = min(len(corpus), vectors.completed(0)[1]) if vectors else len(corpus)
            if waiting:
                self.embed_in_background()
            return health.report(corpus, self.loader, self.calibrations, self.embedder, waiting)

        return self._repairing(report)

    def _repairing(self, work: Callable[[], T]) -> T:
        for _ in range(_REPAIRS):
            try:
                return work()
            except Damaged as damage:
                _log.info("Repairing the index, because %s", damage)
                self.follower.follow(suspicious=True)
                if self._vectors:
                    self._vectors.repair()
        return work()

    def _opened(self, timeout: float) -> VectorKeeper | None:
        if (vectors := self._vectors) or not (ready := self.loader.wait(timeout)):
            return vectors
        with self._opening:
            if self._vectors is None:
                self._vectors = VectorKeeper(ready.encoder, self.follower, self._background)
            return self._vectors

    def _waited_for(self, progress: Progress) -> VectorKeeper:
        self.loader.start()
        while not self.loader.join(0.2):
            progress(0, 0, self.loader.state)
        if vectors := self._opened(0):
            return vectors
        raise ModelError(self.loader.state)

    def _probe(self) -> None:
        """Spare the next search the measuring of the store's level."""
        if self._vectors and not self._background.closing.is_set():
            corpus, dense = self._vectors.attached()
            if not dense.lacking:
                self.levels.of(corpus, self._vectors.embedder.encoder)

    def _work(self) -> None:
        while not self.loader.join(0.2):
            if self._background.closing.is_set():
                return
        if vectors := self._opened(0):
            self._repairing(
                lambda: vectors.embed_all(lambda done, total, step: None, self._timeout, in_background=True)
            )
            self._repairing(vectors.tidy)
            self._repairing(self._probe)
            memory.release_unused()
