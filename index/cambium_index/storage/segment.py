"""A segment holds all that is derived from some documents' text: a keyword index, and columns by row.

It never changes. The corpus says which of its rows count.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cambium_index.document import Document
from cambium_index.keywords import keyword_index
from cambium_index.keywords.keyword_index import KeywordIndex, Rows
from cambium_index.vectors import passages
from cambium_index.vectors.vector_index import Vectors
from cambium_system.background import checkpoint


class Entry(NamedTuple):
    """An entry is one document, analysed and ready to be put in a segment."""

    content_hash: int
    key: bytes
    time: float
    text_hash: int
    page: int
    is_section: bool
    keywords: keyword_index.Analyzed
    pieces: list[tuple[int, int, int]]  # the key, start and end of each passage, and then of each ask
    asks: int


def entry(content_hash: int, document: Document) -> Entry:
    checkpoint()
    pieces = passages.pieces(document)
    return Entry(
        content_hash,
        document.key.encode(errors="surrogatepass"),
        document.time,
        passages.text_key(document.text, False),
        passages.text_key(document.page, False) if document.page else content_hash,
        bool(document.page or passages.heading(document.text)),
        keyword_index.analyze(document),
        [(piece.key, piece.start, piece.end) for piece in pieces],
        len(document.asks),
    )


class Columns(NamedTuple):
    """Each column has a value for each row, unless its comment says otherwise."""

    hashes: NDArray[np.uint64]
    by_hash: Rows  # the rows in the order of their hashes
    times: NDArray[np.float64]
    texts: NDArray[np.uint64]  # hashes, which copies share
    pages: NDArray[np.uint64]
    is_section: NDArray[np.bool_]  # it is part of a page, or has a heading
    lengths: NDArray[np.int32]  # in terms
    asks: NDArray[np.int32]
    first_pieces: Rows  # and the end of the last row's
    piece_keys: NDArray[np.uint64]  # by piece
    piece_spans: NDArray[np.int32]  # by piece, its start and end in the text
    key_starts: Rows  # and the end of the last row's
    key_bytes: NDArray[np.uint8]  # all keys, end to end


@dataclass(eq=False)
class Segment:
    columns: Columns
    keywords: KeywordIndex
    folder: Path | None = None  # where it is saved
    vectors: dict[str, Vectors] = field(default_factory=dict)  # by the encoder's fingerprint, once they are loaded
    _labelled: dict[frozenset[str], Rows] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns.hashes)

    @property
    def avgdl(self) -> float:
        return float(self.columns.lengths.mean()) if len(self) else 0.0

    def key(self, row: int) -> str:
        starts = self.columns.key_starts
        return self.columns.key_bytes[starts[row] : starts[row + 1]].tobytes().decode(errors="surrogatepass")

    def labelled(self, labels: frozenset[str]) -> Rows:
        """Give the rows that have any of these labels."""
        if (rows := self._labelled.get(labels)) is None:
            if len(self._labelled) > 256:
                self._labelled.clear()
            rows = self._labelled[labels] = self.keywords.tagged(keyword_index.tag("label", name) for name in labels)
        return rows

    def places_in(self, hashes: NDArray[np.uint64], order: Rows) -> Rows:
        """Give each row's place among some hashes, or -1. `order` sorts those hashes."""
        places = np.full(len(self), -1, dtype=np.intp)
        if len(hashes):
            own = self.columns.hashes[self.columns.by_hash]  # a search for sorted values stays in the CPU's cache
            found = order[np.minimum(hashes[order].searchsorted(own), len(hashes) - 1)]
            places[self.columns.by_hash] = np.where(hashes[found] == own, found, -1)
        return places


def build(entries: Iterable[Entry], folder: Path | None = None, avgdl: float = 0) -> Segment:
    """Make a segment, with its keyword index in a folder or in memory."""
    kept: list[Entry] = []

    def analyzed() -> Iterator[keyword_index.Analyzed]:
        for one in entries:
            yield one.keywords
            kept.append(one._replace(keywords=one.keywords._replace(fields="")))  # the terms are most of its size

    keywords = KeywordIndex.build(analyzed(), folder, avgdl)
    hashes = np.array([one.content_hash for one in kept], dtype=np.uint64)
    pieces = np.array([piece for one in kept for piece in one.pieces], dtype=np.uint64).reshape(-1, 3)
    columns = Columns(
        hashes=hashes,
        by_hash=np.argsort(hashes),
        times=np.array([one.time for one in kept], dtype=np.float64),
        texts=np.array([one.text_hash for one in kept], dtype=np.uint64),
        pages=np.array([one.page for one in kept], dtype=np.uint64),
        is_section=np.array([one.is_section for one in kept], dtype=bool),
        lengths=np.array([one.keywords.length for one in kept], dtype=np.int32),
        asks=np.array([one.asks for one in kept], dtype=np.int32),
        first_pieces=np.cumsum([0, *(len(one.pieces) for one in kept)]),
        piece_keys=pieces[:, 0].copy(),
        piece_spans=pieces[:, 1:].astype(np.int32),
        key_starts=np.cumsum([0, *(len(one.key) for one in kept)]),
        key_bytes=np.frombuffer(b"".join(one.key for one in kept), np.uint8),
    )
    return Segment(columns, keywords)
