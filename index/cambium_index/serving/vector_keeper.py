"""Gives a corpus its vectors: a few at once for a search that waits, and a backlog in the background."""

import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cambium_index.disk.spans import Damaged
from cambium_index.scoring.corpus import Corpus
from cambium_index.serving.follower import Follower
from cambium_index.storage.folder import UNUSED_SECONDS
from cambium_index.vectors.dense import DenseLeg, Piece, pieces
from cambium_index.vectors.embedder import BATCH, Embedder
from cambium_index.vectors.query_memory import QueryMemory
from cambium_index.vectors.vector_cache import VectorCache
from cambium_index.vectors.vector_file import Keys, distinct
from cambium_models.profiles import ModelError
from cambium_models.running.encoder import ProfileEncoder
from cambium_system.background import Background

Progress = Callable[[int, int, str], None]

_TEXTS_PER_SECOND = 40  # a cautious guess, to judge whether missing vectors are worth waiting for
_ROUNDS = 3  # of waiting; others may keep adding documents


@dataclass(frozen=True)
class Reindexed:
    """Counts of vectors: one for each distinct passage and ask."""

    embedded: int
    reused: int
    removed: int


def vectors_path(folder: Path, encoder: ProfileEncoder) -> Path:
    return folder / f"embeddings-{encoder.fingerprint}.bin"


class VectorKeeper:
    def __init__(self, encoder: ProfileEncoder, follower: Follower, background: Background) -> None:
        self._path = path = vectors_path(follower.folder.path, encoder)
        # An earlier release's file is copied, not shared: that release would drop the vectors that it has no use for.
        with suppress(OSError):
            if not path.exists():
                shutil.copyfile(path.with_name(f"vectors-{encoder.fingerprint}.bin"), path)
        self.embedder = Embedder(encoder, VectorCache(path, encoder.width, follower.folder.make))
        queries = path.with_name(f"queries-{encoder.fingerprint}.bin")
        self.queries = QueryMemory(encoder, queries, follower.folder.make, background)
        self.backlog: int | None = None  # documents left, while there are too many to wait for
        self._follower = follower
        self._background = background
        self._attaching = threading.Lock()
        self._attached: tuple[Corpus, DenseLeg] | None = None

    def attached(self) -> tuple[Corpus, DenseLeg]:
        """The present corpus, with the vectors that there are."""
        if (known := self._attached) and self._is_current(*known):
            return known
        with self._attaching:
            if not ((known := self._attached) and self._is_current(*known)):
                corpus = self._follower.corpus.with_vectors(self.embedder.cache)
                assert corpus.dense
                known = self._attached = corpus, corpus.dense
            return known

    def completed(self, timeout: float) -> tuple[Corpus, int]:
        """The corpus once it has every vector, if that takes at most `timeout`; and how many documents lack some."""
        if backlog := self.backlog:
            return self._follower.corpus, backlog
        deadline = time.monotonic() + timeout
        corpus, dense = self.attached()
        for _ in range(_ROUNDS):
            if not 0 < dense.lacking <= timeout * _TEXTS_PER_SECOND:
                break
            missing = list(self._missing(corpus, dense))
            # One task for all the searches that wait, so that no text is embedded twice.
            if task := self._background.start_once("embed-now", lambda: self._embed_now(missing)):  # noqa: B023
                task.join(None if len(missing) <= BATCH else max(0.0, deadline - time.monotonic()))
            corpus, dense = self.attached()
        return corpus, len(dense.waiting)

    def embed_all(self, progress: Progress, timeout: float = float("inf"), *, in_background: bool = False) -> None:
        """Return once every document has its vectors. Searches do not wait for more than they could in `timeout`."""
        total = 0
        try:
            while not self._background.closing.is_set():
                corpus, dense = self.attached()
                total = max(total, len(dense.waiting))
                progress(total - len(dense.waiting), total, "Embedding")
                if not dense.lacking:
                    return
                is_backlog = bool(self.backlog) or dense.lacking > timeout * _TEXTS_PER_SECOND
                for left in self._embed_waiting(corpus, dense, in_background):
                    self.backlog = left if is_backlog else None
                    progress(total - left, total, "Embedding")
        finally:
            self.backlog = None

    def is_untidy(self) -> bool:
        cache = self.embedder.cache
        return cache.holds_too_much or bool(self._attached and cache.is_bloated(self._attached[1].entries))

    def tidy(self) -> None:
        cache, entries = self.embedder.cache, self.attached()[1].entries
        if cache.is_bloated(entries):
            views = [np.frombuffer(parcel.load("pieces"), np.uint64) for parcel in self._follower.folder.parcels()]
            if cache.is_bloated(len(used := distinct(np.concatenate([self._used(), *views])))):
                self.embedder.cache = cache = cache.keeping_only(used)
            cache.spare = max(cache.spare, len(cache.slots) - entries)  # or it would be tried again at once
        elif cache.holds_too_much:
            self.embedder.cache = cache.reopened()

    def repair(self) -> None:
        self.embedder.cache = self.embedder.cache.reopened(checked=True)

    def reindex(self, progress: Progress, *, full: bool) -> Reindexed:
        embedder = self.embedder
        self.repair()
        used = self._used()
        removed = len(np.setdiff1d(np.fromiter(embedder.cache.slots, np.uint64), used))
        if full:
            embedder.cache = embedder.cache.keeping_only(used[:0])
        before = embedder.embedded
        self.embed_all(progress)
        used = self._used()
        if embedder.cache.fault or embedder.cache.records_on_disk() != len(used):
            embedder.cache = embedder.cache.keeping_only(used)
        elif embedder.cache.holds_too_much:
            embedder.cache = embedder.cache.reopened()  # which leaves the summary for the next process
        if embedder.cache.fault:
            raise ModelError(embedder.cache.fault)
        self._drop_other_files()
        embedded = embedder.embedded - before
        return Reindexed(embedded, max(0, len(used) - embedded), removed)

    def _is_current(self, corpus: Corpus, dense: DenseLeg) -> bool:
        if corpus.parts is not self._follower.corpus.parts or dense.cache is not self.embedder.cache:
            return False
        if dense.lacking:
            dense.cache.refresh()
        return not dense.lacking or len(dense.cache.slots) == dense.known

    def _missing(self, corpus: Corpus, dense: DenseLeg) -> Iterator[Piece]:
        wanted = (piece for row in dense.waiting.tolist() for piece in pieces(corpus.documents[row]))
        return (piece for piece in wanted if piece.key not in dense.cache.slots)

    def _embed_now(self, missing: list[Piece]) -> None:
        try:
            while self.embedder.embed(missing):
                pass
        except Damaged:
            self.repair()

    def _embed_waiting(self, corpus: Corpus, dense: DenseLeg, in_background: bool) -> Iterator[int]:
        """Yields how many documents are left, before each batch. It ends early if the corpus moves on."""
        rows = dense.waiting.tolist()
        done = 0
        batch: list[Piece] = []
        while (batch or done < len(rows)) and corpus.parts is self._follower.corpus.parts:
            if self._background.closing.is_set():
                return
            yield max(1, len(rows) - done)
            with self.embedder.turn() as has_turn:
                cache = self.embedder.cache
                cache.refresh()
                batch = [piece for piece in batch if piece.key not in cache.slots]
                while done < len(rows) and len(batch) < BATCH:
                    batch += [piece for piece in pieces(corpus.documents[rows[done]]) if piece.key not in cache.slots]
                    done += 1
                if has_turn:
                    self.embedder.embed(batch, in_background=in_background)
            if not has_turn:
                self._background.closing.wait(0.2)
            if cache.holds_too_much:
                self.embedder.cache = cache.reopened()

    def _used(self) -> Keys:
        keys = (part.needs.keys[np.repeat(live, part.needs.sizes)] for part, live in self._follower.corpus.parts)
        return distinct(np.concatenate([np.empty(0, np.uint64), *keys]))

    def _drop_other_files(self) -> None:
        """Other models' vectors, and an earlier release's once it seems to be out of use."""
        folder = self._path.parent
        own = self._path.stem.partition("-")[2]
        for path in [
            path for kind in ("embeddings-*", "queries-*", "vectors-*", "keywords.*") for path in folder.glob(kind)
        ]:
            with suppress(OSError):
                is_recent = time.time() - path.stat().st_mtime < UNUSED_SECONDS
                if not (is_recent if path.name.startswith("vectors-") else own in path.name):
                    path.unlink()
