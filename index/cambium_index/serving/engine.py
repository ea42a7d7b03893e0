"""The engine is the index as a service. Searches read one corpus side by side, while the next is made beside it."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from cambium_index.document import Damaged
from cambium_index.scoring import language, queries, ranking
from cambium_index.scoring.ranking import Ranking, Request
from cambium_index.serving.calibrations import Calibrations
from cambium_index.serving.embedding_worker import EmbeddingWorker, Progress, Reindexed
from cambium_index.serving.index_sync import IndexSync
from cambium_index.serving.model_loader import ModelLoader
from cambium_index.storage.corpus import Corpus
from cambium_index.vectors.embeddings import Embedder
from cambium_models.profiles import NO_MODEL, ModelError
from cambium_system.background import Background

T = TypeVar("T")

_REPAIRS = 3
_SAMPLED = 50  # documents, to tell a store's language
_FOREIGN_SHARE = 0.1
_USE_MULTILINGUAL = "Set CAMBIUM_MODEL=multilingual."
_FOREIGN = (
    f"The query is not in English, the only language of this model, so recall is keyword-only. {_USE_MULTILINGUAL}"
)

_log = logging.getLogger(__name__)


class View(NamedTuple):
    """This is the index at one moment. It has the embedder if every document has its vectors, or else the reason."""

    corpus: Corpus
    encoder: Embedder | None
    why_not: str


class Engine:
    def __init__(
        self, sync: IndexSync, loader: ModelLoader, calibrations: Path, background: Background, *, timeout: float
    ) -> None:
        """A search waits up to `timeout` seconds to be a hybrid one."""
        self.sync = sync
        self.loader = loader
        self.calibrations = Calibrations(calibrations)
        self._worker: EmbeddingWorker | None = None
        self._timeout = timeout
        self._opening = threading.Lock()
        self._background = background

    @property
    def corpus(self) -> Corpus:
        return self.sync.corpus

    @property
    def embedder(self) -> Embedder | None:
        return self._worker.embedder if self._worker else None

    def start(self) -> None:
        self.loader.start()

    def start_encoding(self, query: str, guess: str) -> None:
        """Begin on the vectors of a search that is about to come. Most queries are encoded just as they are typed."""
        if embedder := self.embedder:
            for text in filter(str.strip, (queries.parts(query)[0].text, guess)):
                embedder.start_query(text)

    def rank(self, request: Request) -> Ranking:
        def ranked(view: View) -> Ranking:
            corpus, encoder, why_not = view
            warnings = [f"Recall is keyword-only, because {why_not}."] if why_not else []
            warnings += [self.embedder.cache.fault] if self.embedder else []
            calibration, fault = self.calibrations.in_force(self.loader.ready if encoder else None)
            found = ranking.rank(corpus, request, encoder, calibration)
            if encoder and encoder.encoder.profile.english_only and _is_foreign(found, encoder):
                by_words = replace(request, query=language.without_stop_words(request.query))
                found = ranking.rank(corpus, by_words, None, self.calibrations.in_force(None)[0])
                warnings.append(_FOREIGN)
            found.warnings = tuple(filter(None, (*warnings, fault, *found.warnings)))
            return found

        return self.read(ranked)

    def read(self, work: Callable[[View], T]) -> T:
        """Run `work` on the index as it is, under no lock. If that meets damage, it runs again after the repair."""

        def attempt() -> T:
            view = self._view()
            with self.embedder.searching() if self.embedder else nullcontext():
                return work(view)

        return self._repairing(attempt)

    def settled(self) -> View:
        return self._repairing(self._view)

    def embed_in_background(self) -> None:
        if self.loader.name != NO_MODEL:
            self._background.start_once("embed", self._work)

    def wait_for_model(self, progress: Progress) -> EmbeddingWorker:
        self.loader.start()
        while not self.loader.join(0.2):
            progress(0, 0, self.loader.state)
        if worker := self._opened(0):
            return worker
        raise ModelError(self.loader.state)

    def embed_all(self, progress: Progress) -> None:
        """Return once the model is ready and every document is embedded."""
        self._repairing(lambda: self.wait_for_model(progress).embed_all(progress))

    def compact(self) -> None:
        """Leave in the index's files the present documents, and no word of any others."""
        self._repairing(self.sync.compact)

    def reindex(self, progress: Progress, *, full: bool = False) -> Reindexed:
        """Return once every document is embedded. If it is interrupted, the next run goes on from there."""
        return self._repairing(lambda: self.wait_for_model(progress).reindex(progress, full=full))

    def status(self) -> tuple[dict[str, object], list[str]]:
        """Give figures on the index, and lines of advice."""
        return self._repairing(self._status)

    def _status(self) -> tuple[dict[str, object], list[str]]:
        loader, corpus, worker = self.loader, self.corpus, self._opened(self._timeout)
        if waiting := min(len(corpus), worker.completed(0)[1]) if worker else len(corpus):
            self.embed_in_background()
        calibration, fault = self.calibrations.in_force(loader.ready)
        figures: dict[str, object] = {
            "items": len(corpus),
            "embedded": len(corpus) - waiting,
            "pending": waiting,
            "retrieval": "hybrid" if worker and not waiting else "keyword",
            "model": loader.name,
            "model_state": "ready" if worker else loader.state,
            "calibration": calibration.fitted_on,
            "calibration_with_a_guess": calibration.guesses_fitted_on,
        }
        if worker is None:
            return figures, list(filter(None, (fault, f"Recall is keyword-only, because {loader.state}.")))
        embedder, encoder = worker.embedder, worker.embedder.encoder
        members = list(zip(encoder.profile.models, encoder.manifests, strict=True))
        figures["runtime"] = ", ".join(dict.fromkeys(found.runtime for found in encoder.manifests))
        figures["encoders"] = [f"{model.name} ({found.runtime}, {found.precision})" for model, found in members]
        figures["texts_embedded_by_this_process"] = embedder.embedded
        advice = [fault, embedder.cache.fault]
        advice += [
            f"{model.name} runs on sentence-transformers, which is slower: it did not compile ({reason})."
            for model, found in members
            if (reason := found.not_compiled_because)
        ]
        if encoder.profile.english_only and _foreign_share(corpus, embedder) >= _FOREIGN_SHARE:
            advice.append(f"Many items are not in English, the only language of this model. {_USE_MULTILINGUAL}")
        return figures, list(filter(None, advice))

    def _view(self) -> View:
        worker = self._opened(self._timeout)
        if worker is None:
            self.embed_in_background()
            return View(self.corpus, None, self.loader.state)
        corpus, waiting = worker.completed(self._timeout)
        if waiting or worker.is_untidy:
            self.embed_in_background()
        if not waiting:
            return View(corpus, worker.embedder, "")
        left = f"{min(waiting, len(corpus)):,} of {len(corpus):,} items"
        return View(corpus, None, f"{left} have no vectors yet; `cambium reindex` makes them at full speed")

    def _repairing(self, work: Callable[[], T]) -> T:
        for _ in range(_REPAIRS):
            try:
                return work()
            except Damaged as damage:
                _log.info("Repairing the index, because %s", damage)
                self.sync.follow(suspicious=True)
        return work()

    def _opened(self, timeout: float) -> EmbeddingWorker | None:
        if (worker := self._worker) or not (ready := self.loader.wait(timeout)):
            return worker
        with self._opening:
            if self._worker is None:
                self._worker = EmbeddingWorker(ready.encoder, self.sync, self._background)
            return self._worker

    def _work(self) -> None:
        while not self.loader.join(0.2):
            if self._background.closing.is_set():
                return
        if worker := self._opened(0):
            self._repairing(lambda: worker.embed_all(lambda *step: None, self._timeout, in_background=True))
            worker.tidy()


def _is_foreign(found: Ranking, encoder: Embedder) -> bool:
    """Names and jargon are unfamiliar too, so a query in Latin letters is foreign only if its best hit also is."""
    query, corpus = found.request.query, found.corpus
    if language.is_in_another_script(query):
        return True
    return language.is_unfamiliar(query, encoder.knows) and any(
        language.is_unfamiliar(corpus.document(int(part.candidates.rows[part.order[0]])).text, encoder.knows)
        for part in found.parts[:1]
    )


def _foreign_share(corpus: Corpus, encoder: Embedder) -> float:
    rows = np.flatnonzero(corpus.live)
    sample = list(corpus.documents(rows[:: 1 + len(rows) // _SAMPLED]))
    return sum(language.is_unfamiliar(document.text, encoder.knows) for document in sample) / max(len(sample), 1)
