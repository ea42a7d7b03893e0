"""The vector leg: sign bits pick a shortlist, and the stored vectors score it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from cambium_index.document import Document
from cambium_index.vectors import passages
from cambium_index.vectors.vector_cache import VectorCache, text_key
from cambium_models.vectors import Floats

Mask = NDArray[np.bool_]

_EXACT_UP_TO = 1_500  # vectors
_SHORTLIST = 400
_SHORTLIST_SHARE = 1 / 250  # of all vectors, on top of that
_TOPIC_CHARACTERS = 100
_QUEUE_FRONT = 256
_BLOCK = 16_384  # vectors compared at once, which keeps the scratch arrays in the processor's cache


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


def pieces(document: Document) -> list[Piece]:
    """A document's passages, then its asks."""
    asks = [Piece(text_key(ask, True), ask, True) for ask in document.asks]
    return [passage_piece(passage, document.topics) for passage in passages.split(document.text)] + asks


def passage_piece(passage: str, topics: tuple[str, ...]) -> Piece:
    text = f"{passage}\n{' '.join(topics)[:_TOPIC_CHARACTERS]}" if topics else passage
    return Piece(text_key(text, False), text, False)


class DenseLeg:
    def __init__(self, cache: VectorCache) -> None:
        self.cache = cache
        self.exact = False  # scan every vector, however many: for measuring the shortlist
        self.waiting: dict[int, list[Piece]] = {}  # rows whose vectors are not all there
        self._spans: dict[int, tuple[int, int, int]] = {}  # by row: its first entry, its first ask, and the end
        self._count = 0
        self._slots = np.empty(0, dtype=np.int32)
        self._owners = np.empty(0, dtype=np.int32)  # -1 once the row is removed
        self._bits = np.empty((cache.width // 64, 0), dtype=np.uint64)
        self._lengths = np.empty(0, dtype=np.float32)  # at a row's first entry: of the sum of its vectors
        self._removed = 0

    @property
    def entries(self) -> int:
        """How many vectors the rows use or will use, roughly."""
        return self._count - self._removed + 4 * len(self.waiting)

    def update(self, added: Mapping[int, Document], removed: Mapping[int, Document]) -> None:
        for row in removed:
            self.waiting.pop(row, None)
            start, _, end = self._spans.pop(row, (0, 0, 0))
            self._owners[start:end] = -1
            self._removed += end - start
        if added:
            self.cache.refresh()
        self._attach(added)

    def attach_ready(self) -> None:
        """Start serving the waiting rows whose vectors have arrived."""
        self.cache.refresh()
        slots = self.cache.slots
        # Rows are embedded in order, so in a long queue only the front can be ready.
        front = dict(islice(self.waiting.items(), _QUEUE_FRONT))
        while ready := {row: parts for row, parts in front.items() if all(part.key in slots for part in parts)}:
            self._attach(ready)
            front = dict(islice(self.waiting.items(), _QUEUE_FRONT))

    def used_keys(self) -> set[int]:
        used = set(self._slots[: self._count][self._owners[: self._count] >= 0].tolist())
        keys = {key for key, slot in list(self.cache.slots.items()) if slot in used}
        return keys | {piece.key for row in self.waiting.values() for piece in row}

    def candidates(
        self, query: Floats, allowed_rows: Mask | None, limit: int, key_of: Callable[[int], str] = str
    ) -> list[int]:
        """The rows that have the nearest vectors; keys settle ties."""
        owners = self._owners[: self._count]
        usable = (owners >= 0) & allowed_rows[owners] if allowed_rows is not None else None
        if usable is None and self._removed:
            usable = owners >= 0
        entries = self._shortlist(query, usable)
        blocks = np.array_split(entries, len(entries) // 2_048 + 1)
        cosines = np.concatenate([self.cache.cosines(self._slots[block], query) for block in blocks])
        order = np.argsort(-cosines)[: 20 * limit]
        nearest: dict[int, float] = {}
        last = 0.0
        for row, cosine in zip(owners[entries[order]].tolist(), cosines[order].tolist(), strict=True):
            if len(nearest) >= limit and cosine < last:
                break
            last = cosine
            nearest.setdefault(row, cosine)
        return sorted(nearest, key=lambda row: (-nearest[row], key_of(row)))[:limit]

    def closeness(self, rows: list[int], query: Floats) -> Closeness:
        starts, ask_starts, ends = np.array([self._spans[row] for row in rows], dtype=np.int64).reshape(-1, 3).T
        sizes = ends - starts
        offsets = np.cumsum(sizes) - sizes
        entries = np.arange(sizes.sum()) + np.repeat(starts - offsets, sizes)
        is_ask = entries >= np.repeat(ask_starts, sizes)
        cosines = self.cache.cosines(self._slots[entries], query)
        return Closeness(
            passage=np.fmax.reduceat(np.where(is_ask, np.nan, cosines), offsets),
            ask=np.fmax.reduceat(np.where(is_ask, cosines, np.nan), offsets),
            asks=ends - ask_starts,
            whole=np.divide(np.add.reduceat(cosines, offsets), self._lengths[starts], dtype=np.float32),
        )

    def _shortlist(self, query: Floats, usable: Mask | None) -> NDArray[np.intp]:
        count = self._count if usable is None else int(np.count_nonzero(usable))
        if self.exact or count <= _EXACT_UP_TO:
            return np.arange(self._count) if usable is None else np.flatnonzero(usable)
        signs = np.packbits(query > 0).view(np.uint64)[:, None]
        # The query's small components are mostly noise in a comparison of signs, so only its larger half votes.
        strength = np.abs(query)
        voters = np.packbits(strength > np.partition(strength, len(query) * 2 // 5)[len(query) * 2 // 5])
        distances = np.empty(self._count, dtype=np.uint16)
        for start in range(0, self._count, _BLOCK):
            differing = self._bits[:, start : min(start + _BLOCK, self._count)] ^ signs
            differing &= voters.view(np.uint64)[:, None]
            np.bitwise_count(differing).sum(axis=0, dtype=np.uint16, out=distances[start : start + _BLOCK])
        if usable is not None:
            distances[~usable] = np.iinfo(np.uint16).max
        wanted = min(count - 1, _SHORTLIST + int(count * _SHORTLIST_SHARE))
        # Everything as near as the last one is taken, so that the order of entries cannot matter.
        return np.flatnonzero(distances <= np.partition(distances, wanted)[wanted])

    def _attach(self, rows: Mapping[int, Document | list[Piece]]) -> None:
        slots: list[int] = []
        owners: list[int] = []
        for row, given in rows.items():
            parts = pieces(given) if isinstance(given, Document) else given
            found = [slot for part in parts if (slot := self.cache.slots.get(part.key)) is not None]
            if len(found) < len(parts):
                self.waiting[row] = parts
                continue
            self.waiting.pop(row, None)
            start = self._count + len(slots)
            self._spans[row] = start, start + sum(not part.is_ask for part in parts), start + len(parts)
            slots += found
            owners += [row] * len(found)
        if slots:
            self._append(np.array(slots, dtype=np.int32), np.array(owners, dtype=np.int32))

    def _append(self, slots: NDArray[np.int32], owners: NDArray[np.int32]) -> None:
        start, end = self._count, self._count + len(slots)
        if end > len(self._slots):
            spare = end * 5 // 4 + 256 - len(self._slots)
            self._slots, self._owners = np.pad(self._slots, (0, spare)), np.pad(self._owners, (0, spare))
            self._lengths = np.pad(self._lengths, (0, spare))
            self._bits = np.pad(self._bits, ((0, 0), (0, spare)))
        self._slots[start:end], self._owners[start:end] = slots, owners
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        for block in np.array_split(np.arange(len(firsts)), len(firsts) // 256 + 1):
            low, high = firsts[block[0]], firsts[block[-1] + 1] if block[-1] + 1 < len(firsts) else len(slots)
            vectors = self.cache.vectors(slots[low:high])
            self._bits[:, start + low : start + high] = np.packbits(vectors > 0, axis=1).view(np.uint64).T
            sums = _sums(vectors, firsts[block] - low)
            self._lengths[start + firsts[block]] = np.maximum(np.linalg.norm(sums, axis=1), 1e-6)
        self._count = end


def _sums(vectors: Floats, starts: NDArray[np.intp]) -> Floats:
    """As `np.add.reduceat`, which goes column by column and takes several times as long."""
    sizes, sums = np.diff(starts, append=len(vectors)), vectors[starts]
    for place in range(1, sizes.max()):
        longer = np.flatnonzero(sizes > place)
        sums[longer] += vectors[starts[longer] + place]
    return sums
