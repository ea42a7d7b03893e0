"""The vector leg: sign bits pick a shortlist, and the stored vectors score it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cambium_index.document import Document
from cambium_index.vectors import passages
from cambium_index.vectors.shortlist import shortlist
from cambium_index.vectors.vector_cache import VectorCache, cosines, text_key, vectors_of
from cambium_index.vectors.vector_file import distinct
from cambium_models.vectors import Floats, unit

Mask = NDArray[np.bool_]

_TOPIC_CHARACTERS = 100


@dataclass(frozen=True, slots=True)
class Piece:
    """One text to embed."""

    key: int
    text: str
    is_ask: bool


@dataclass(frozen=True)
class Closeness:
    """The cosines of some rows with a query."""

    passage: Floats  # of the best passage
    ask: Floats  # of the best ask; NaN without asks
    asks: NDArray[np.int64]  # how many it has
    whole: Floats  # of the sum of all of the row's vectors
    best: NDArray[np.intp]  # which of its passages is the best


@dataclass(frozen=True)
class Needs:
    """The keys of the vectors that some rows need: each row's passages, then its asks."""

    keys: NDArray[np.uint64]
    passages: NDArray[np.int32]  # how many, by row
    asks: NDArray[np.int32]

    @classmethod
    def joined(cls, parts: Sequence["Needs"]) -> "Needs":
        none = np.empty(0, dtype=np.int32)
        return cls(
            np.concatenate([np.empty(0, dtype=np.uint64), *(part.keys for part in parts)]),
            np.concatenate([none, *(part.passages for part in parts)]),
            np.concatenate([none, *(part.asks for part in parts)]),
        )

    @property
    def sizes(self) -> NDArray[np.int32]:
        return self.passages + self.asks


def pieces(document: Document) -> list[Piece]:
    """A document's passages, then its asks."""
    asks = [Piece(text_key(ask, True), ask, True) for ask in document.asks]
    return [passage_piece(passage, document.topics) for passage in passages.in_context(document.text)] + asks


def passage_piece(passage: str, topics: tuple[str, ...]) -> Piece:
    text = f"{passage}\n{' '.join(topics)[:_TOPIC_CHARACTERS]}" if topics else passage
    return Piece(text_key(text, False), text, False)


class DenseLeg:
    """The live rows that had all their vectors when it was made. Each of those vectors is an entry."""

    def __init__(self, cache: VectorCache, needs: Needs, live: Mask) -> None:
        self.cache = cache
        self.exact = False  # scan every vector, however many: for measuring the shortlist
        self.known = len(cache.slots)
        slots = cache.slots_of(needs.keys)
        owners = np.repeat(np.arange(len(live), dtype=np.int32), needs.sizes)
        lacking = (slots < 0) & live[owners]
        self.waiting = distinct(owners[lacking])  # rows
        self.lacking = len(distinct(needs.keys[lacking]))  # vectors
        served = live.copy()
        served[self.waiting] = False
        self._slots, self._owners = slots[served[owners]], owners[served[owners]]
        self._passages, self._sizes = needs.passages, np.where(served, needs.sizes, 0)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._signs = cache.signs(self._slots)

    @property
    def entries(self) -> int:
        """How many vectors the rows use or will use, roughly."""
        return len(self._slots) + 4 * len(self.waiting)

    def candidates(
        self, query: Floats, allowed_rows: Mask | None, limit: int, key_of: Callable[[int], str] = str
    ) -> list[int]:
        """The rows that have the nearest vectors; keys settle ties."""
        entries = self._shortlist(query, None if allowed_rows is None else allowed_rows[self._owners])
        slots = self._slots[entries]
        blocks = [slots[start : start + 2_048] for start in range(0, len(slots) + 1, 2_048)]
        found = np.concatenate([cosines(self.cache.records(block), query) for block in blocks])
        order = np.argsort(-found)[: 20 * limit]
        nearest: dict[int, float] = {}
        last = 0.0
        for row, cosine in zip(self._owners[entries[order]].tolist(), found[order].tolist(), strict=True):
            if len(nearest) >= limit and cosine < last:
                break
            last = cosine
            nearest.setdefault(row, cosine)
        return sorted(nearest, key=lambda row: (-nearest[row], key_of(row)))[:limit]

    def closeness(self, rows: list[int], query: Floats) -> Closeness:
        sizes, passages = self._sizes[rows], self._passages[rows]
        offsets, places, slots = self._spread(rows, sizes)
        records = self.cache.records(slots)
        found = cosines(records, query)
        is_ask = places >= np.repeat(passages, sizes)
        passage = np.fmax.reduceat(np.where(is_ask, np.nan, found), offsets)
        lengths = np.linalg.norm(_sums(vectors_of(records), offsets, sizes), axis=1)
        return Closeness(
            passage=passage,
            ask=np.fmax.reduceat(np.where(is_ask, found, np.nan), offsets),
            asks=(sizes - passages).astype(np.int64),
            whole=np.divide(np.add.reduceat(found, offsets), np.maximum(lengths, 1e-6), dtype=np.float32),
            best=np.minimum.reduceat(np.where(found == np.repeat(passage, sizes), places, len(places)), offsets),
        )

    def row_vectors(self, rows: list[int], most: int | None = None) -> Floats:
        """For each row, the direction of the sum of its passages, or of the first few."""
        sizes = self._passages[rows] if most is None else np.minimum(self._passages[rows], most)
        offsets, _, slots = self._spread(rows, sizes)
        return unit(_sums(self.cache.vectors(slots), offsets, sizes))

    def _spread(
        self, rows: list[int], sizes: NDArray[np.int32]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int32]]:
        """So many entries of each row, end to end: where each row begins, each entry's place in its row, its slot."""
        offsets = np.cumsum(sizes) - sizes
        places = np.arange(sizes.sum()) - np.repeat(offsets, sizes)
        return offsets, places, self._slots[places + np.repeat(self._starts[rows], sizes)]

    def _shortlist(self, query: Floats, usable: Mask | None) -> NDArray[np.intp]:
        if not self.exact:
            return shortlist(self._signs, query, usable)
        return np.arange(len(self._slots)) if usable is None else np.flatnonzero(usable)


def _sums(vectors: Floats, starts: NDArray[np.intp], sizes: NDArray[np.int32]) -> Floats:
    """As `np.add.reduceat`, which goes column by column and takes several times as long."""
    sums = vectors[starts]
    for place in range(1, sizes.max(initial=0)):
        longer = np.flatnonzero(sizes > place)
        sums[longer] += vectors[starts[longer] + place]
    return sums
