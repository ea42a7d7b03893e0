"""The corpus is the index at one moment. It never changes, so any number of searches may read it at once.

It is a base segment and a delta of what the base lacks. Rows and pieces are numbered through both.
"""

import copy
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from cambium_index.document import EVERYTHING, Document, Filter, Listing
from cambium_index.keywords import analysis
from cambium_index.keywords.keyword_index import Rows, tag
from cambium_index.storage import segment
from cambium_index.storage.segment import Segment
from cambium_index.vectors import passages
from cambium_index.vectors.embeddings import Embedder
from cambium_index.vectors.vector_index import Queries, Vectors, runs
from cambium_models.vectors import Floats

Mask = NDArray[np.bool_]

_UNSEEN_DOCUMENTS = 20  # added to the count, so that a word in a store of one note can still be rare
_IDF_POWER = 1.25  # beside vectors, which have the gist, rare terms are worth a little more than in plain BM25
_MOST_QUERY_TERMS = 64
_EDGE_PUNCTUATION = "\"'`()[]<>,.?!:;"
_LOOKS_LIKE_AN_ID = re.compile(r"(?=.*\d)[a-z]+[-_:].{2,}")
_FEW_ROWS = 50
_REMEMBERED_FILTERS = 128


class Pool:
    """A pool is the live rows that pass a filter."""

    def __init__(self, wanted: Filter, mask: Mask, parts: Sequence["_Part"]) -> None:
        self.wanted = wanted
        self.mask = mask
        self.size = int(np.count_nonzero(mask))
        self._parts = parts

    @cached_property
    def pieces(self) -> list[Rows]:
        """These are the pieces of its rows, for each segment."""
        return [
            np.flatnonzero(self.mask[start : start + len(part)].repeat(np.diff(part.columns.first_pieces)))
            for part, start in self._parts
        ]


class _Part(NamedTuple):
    segment: Segment
    start: int  # the number of its first row


class Cosines(NamedTuple):
    """These are the cosines of some rows' pieces, with a line for each query."""

    values: Floats
    offsets: Rows  # where each row's pieces begin: its passages, then its asks
    counts: Rows
    norms: Floats  # of the sum of each row's vectors


class Corpus:
    def __init__(self, listing: Listing, segments: Sequence[Segment], places: Sequence[Rows]) -> None:
        """`places` gives, for each segment's rows, their places in the listing, or -1 where they no longer count."""
        self.listing = listing
        self.segments = segments
        self.vectors: Sequence[Vectors] = ()  # for each segment, once every live row has them
        self._parts = [_Part(part, sum(map(len, segments[:number]))) for number, part in enumerate(segments)]
        self._places = _joined(places)
        self.live = self._places >= 0
        self._size = int(np.count_nonzero(self.live))
        self.hashes, self.times, self.texts, self.pages, self.is_section, self.asks = (
            _joined([getattr(part.columns, name) for part in segments])
            for name in ("hashes", "times", "texts", "pages", "is_section", "asks")
        )
        self._pools: dict[Filter, Pool] = {}
        self._words: dict[str, Counter[str]] = {}

    @classmethod
    def of(cls, documents: Iterable[Document] = (), embedder: Embedder | None = None) -> "Corpus":
        """Index some documents in memory, and embed them if there is an embedder."""
        held = list({document.key: document for document in documents}.values())
        hashes = [xxhash.xxh3_64_intdigest(ascii(document).encode()) for document in held]
        listing = Listing(None, np.array(hashes, dtype=np.uint64), lambda places: [held[place] for place in places])
        part = segment.build(map(segment.entry, hashes, held))
        corpus = cls(listing, [part], [np.arange(len(held))])
        if embedder is None:
            return corpus
        embedder.embed(piece for document in held for piece in passages.pieces(document))
        codes = embedder.cache.codes(part.columns.piece_keys)
        return corpus.with_vectors([Vectors.of(codes, part.columns.first_pieces)])

    def __len__(self) -> int:
        return self._size

    def with_vectors(self, vectors: Sequence[Vectors]) -> "Corpus":
        other = copy.copy(self)
        other.vectors = vectors
        return other

    def key(self, row: int) -> str:
        part, start = self._part_of(row)
        return part.key(row - start)

    def documents(self, rows: Sequence[int] | Rows) -> Iterator[Document]:
        """Read these rows' documents from their stores, since the index keeps no text."""
        return iter(self.listing.documents(self._places[rows].tolist()))

    def document(self, row: int) -> Document:
        return next(self.documents([row]))

    def piece_keys(self, rows: Mask) -> NDArray[np.uint64]:
        chosen = Pool(EVERYTHING, rows, self._parts).pieces
        return _joined([part.columns.piece_keys[own] for part, own in zip(self.segments, chosen, strict=True)])

    def spans(self, row: int) -> list[list[int]]:
        """Give the start and end of each of a row's passages."""
        part, start = self._part_of(row)
        first, end = part.columns.first_pieces[row - start : row - start + 2].tolist()
        return list(part.columns.piece_spans[first : end - self.asks[row]].tolist())

    def pool(self, wanted: Filter = EVERYTHING) -> Pool:
        if (pool := self._pools.get(wanted)) is None:
            mask = self.live.copy() if wanted.since is None else self.live & (self.times >= wanted.since)
            for labels in wanted.choices:
                mask &= self._labelled(labels)
            if wanted.without:
                mask &= ~self._labelled(wanted.without)
            if wanted.keys is not None:
                mask &= np.isin(np.arange(len(mask)), self.tagged("key", wanted.keys))
            if len(self._pools) > _REMEMBERED_FILTERS:
                self._pools.clear()
            pool = self._pools[wanted] = Pool(wanted, mask, self._parts)
        return pool

    def tagged(self, kind: str, texts: Iterable[str]) -> list[int]:
        """Give the live rows that have any of these keys or names."""
        tags = [tag(kind, text) for text in texts]
        rows = (row + start for part, start in self._parts for row in part.keywords.tagged(tags).tolist())
        return [row for row in rows if self.live[row]]

    def label_values(self, prefix: str, most: int) -> list[str]:
        """List the values of the labels that begin so. The index has only hashes, so a document of each is read."""
        left, found = self.live.copy(), set[str]()
        while left.any() and (most := most - 1) >= 0:
            row = int(left.argmax())
            labels = frozenset(label for label in self.document(row).labels if label.startswith(prefix))
            left &= ~self._labelled(labels)
            left[row] = False
            found |= labels
        return sorted(label.removeprefix(prefix) for label in found)

    def named_by(self, query: str) -> list[int]:
        """Give the rows that the query is a name of, or gives the id of."""
        text = query.casefold().strip()
        words = (word.strip(_EDGE_PUNCTUATION) for word in text.split())
        names = {text, text.strip(_EDGE_PUNCTUATION), *filter(_LOOKS_LIKE_AN_ID.fullmatch, words)}
        return self.tagged("name", names - {""})

    def frequency(self, term: str, among: Filter = EVERYTHING) -> int:
        """Count the documents that have a term. Removed ones count until the base is made again."""
        return sum([part.keywords.frequency(term, among) for part in self.segments])

    def holders(self, term: str) -> list[int]:
        """Give a few of the live rows that have a term."""
        rows = self.matches({term: 1.0}, EVERYTHING, _FEW_ROWS)[0]
        return list(rows[self.live[rows]].tolist())

    def is_used(self, word: str) -> bool:
        return all(map(self.holders, analysis.terms(word)))

    def words(self, initial: str) -> Mapping[str, int]:
        """Give the words that begin with a letter, each with the number of documents that use it or did."""
        if initial not in self._words:
            self._words[initial] = sum(
                (Counter(dict(part.keywords.words(initial))) for part in self.segments), Counter()
            )
        return self._words[initial]

    def idf(self, text: str, among: Filter = EVERYTHING) -> dict[str, float]:
        """Give each term's inverse document frequency, scaled so that a term in no document has 1."""
        counts = {term: self.frequency(term, among) for term in analysis.terms(text)}
        if len(counts) > _MOST_QUERY_TERMS:  # a pasted log: keep its rarest terms that can match
            kept = set(sorted(counts, key=lambda term: counts[term] or math.inf)[:_MOST_QUERY_TERMS])
            counts = {term: count for term, count in counts.items() if term in kept}
        size = self.pool(among).size + _UNSEEN_DOCUMENTS + 1
        most = math.log(size / 0.5)
        return {
            term: (math.log(max(size / (count + 0.5), 1.01)) / most) ** _IDF_POWER for term, count in counts.items()
        }

    def matches(self, weights: Mapping[str, float], among: Filter, limit: int) -> tuple[Rows, Floats]:
        """Give the best rows by keyword and their scores, best first. Rows that no longer count are among them."""
        total = sum(weights.values())
        shares = {term: weight / total for term, weight in weights.items()}
        found = [part.keywords.search(shares, among, limit) for part in self.segments]
        if len(found) == 1:
            return found[0]
        rows = np.concatenate([own + start for (own, _), (_, start) in zip(found, self._parts, strict=True)])
        scores = np.concatenate([own for _, own in found])
        order = (-scores).argsort(kind="stable")[:limit]
        return rows[order], scores[order]

    def nearest(self, query: Floats, pools: Sequence[tuple[Pool, int]]) -> list[list[int]]:
        """Give, from each pool, so many rows that have the nearest vectors."""
        most, whole = max(count for _, count in pools), Queries.of(query[None])
        found: list[list[tuple[Rows, Floats]]] = [[] for _ in pools]
        for number, ((part, start), vectors) in enumerate(zip(self._parts, self.vectors, strict=True)):
            shortlists = vectors.shortlists(query, [(pool.pieces[number], count / most) for pool, count in pools])
            for own, pieces in zip(found, shortlists, strict=True):
                owners = part.columns.first_pieces.searchsorted(pieces, "right") + (start - 1)
                own.append((owners, vectors.cosines(pieces, whole)[0]))
        nearest = []
        for own, (_, count) in zip(found, pools, strict=True):
            owners, cosines = map(_joined, zip(*own, strict=True))
            ordered = owners[np.lexsort((self.hashes[owners], -cosines))]
            nearest.append(list(dict.fromkeys(ordered.tolist()))[:count])
        return nearest

    def cosines(self, rows: Rows, queries: Floats) -> Cosines:
        """Compare every vector of some rows, given in ascending order, with each query."""
        whole, found = Queries.of(queries), []
        for part, vectors, own in self._by_segment(rows):
            first = part.columns.first_pieces[own]
            counts = part.columns.first_pieces[own + 1] - first
            found.append((vectors.cosines(runs(first, counts)[1], whole), counts, vectors.norms[own]))
        values, counts, norms = map(_joined, zip(*found, strict=True))
        return Cosines(values, counts.cumsum() - counts, counts, norms)

    def directions(self, rows: Rows, most: int) -> Floats:
        """Give, for some rows in ascending order, the direction of the sum of their first few passages."""
        found = []
        for part, vectors, own in self._by_segment(rows):
            first = part.columns.first_pieces[own]
            counts = part.columns.first_pieces[own + 1] - first - part.columns.asks[own]
            found.append(vectors.directions(first, np.minimum(counts, most)))
        return np.concatenate(found)

    def _by_segment(self, rows: Rows) -> Iterator[tuple[Segment, Vectors, Rows]]:
        for (part, start), vectors in zip(self._parts, self.vectors, strict=True):
            own = rows if len(self._parts) == 1 else rows[(rows >= start) & (rows < start + len(part))] - start
            yield part, vectors, own

    def _part_of(self, row: int) -> _Part:
        return self._parts[-1] if row >= self._parts[-1].start else self._parts[0]

    def _labelled(self, labels: frozenset[str]) -> Mask:
        mask = np.zeros(len(self.live), dtype=bool)
        for part, start in self._parts:
            mask[part.labelled(labels) + start] = True
        return mask


def _joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1)
