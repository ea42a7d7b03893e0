"""The documents and both legs at one moment. It never changes, so any number of searches may read it at once."""

import copy
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray

from cambium_index.disk.spans import text_checksum
from cambium_index.document import EVERYTHING, Document, Filter
from cambium_index.keywords.sparse import SparseLeg
from cambium_index.storage import segment
from cambium_index.storage.segment import Segment
from cambium_index.vectors.dense import DenseLeg, Mask, Needs
from cambium_index.vectors.vector_cache import VectorCache

Part = tuple[Segment, Mask]  # and which of its rows count

_EDGE_PUNCTUATION = "\"'`()[]<>,.?!:;"
_LOOKS_LIKE_AN_ID = re.compile(r"(?=.*\d)[a-z]+[-_:].{2,}")
_REMEMBERED_FILTERS = 32


class Corpus:
    def __init__(
        self, documents: Iterable[Document] = (), cache: VectorCache | None = None, *, parts: Sequence[Part] = ()
    ) -> None:
        """Documents that are given here are indexed in memory."""
        if stamped := {found.key: (text_checksum(repr(found)), found) for found in documents}:
            parts = [*parts, (segment.build(stamped.values()), np.ones(len(stamped), dtype=bool))]
        self.parts = parts
        self.documents = _Documents(parts)  # by row
        self.rows = _Rows(self.documents)  # by key
        self.key_of = self.documents.key_of
        self.sparse = SparseLeg([part.terms for part, _ in parts], self.documents.live, self.documents.allowed)
        self.with_asks = sum(int(np.count_nonzero(part.needs.asks[live])) for part, live in parts)
        self.dense = self._dense(cache) if cache else None

    def __len__(self) -> int:
        return len(self.documents)

    @cached_property
    def version(self) -> int:
        """Equal for equal documents, in any process."""
        return int(self.stamps().sum())

    def with_vectors(self, cache: VectorCache) -> "Corpus":
        """The same documents, with the vectors that the cache has now."""
        other = copy.copy(self)
        other.dense = self._dense(cache)
        return other

    def sample(self, count: int, among: Filter = EVERYTHING) -> list[int]:
        """Rows picked as if at random, by the hash of their opening text. A few edits change few of the picks."""
        needs = Needs.joined([part.needs for part, _ in self.parts])
        rows = np.flatnonzero(self.documents.live if (allowed := self.allowed(among)) is None else allowed)
        openings = needs.keys[(np.cumsum(needs.sizes) - needs.sizes)[rows]]
        return list(rows[np.argsort(openings)[:count]].tolist())

    def allowed(self, wanted: Filter) -> Mask | None:
        """By row, whether it passes the filter; None if there is no filter."""
        return self.documents.allowed(wanted)

    def count(self, wanted: Filter) -> int:
        allowed = self.allowed(wanted)
        return len(self) if allowed is None else int(np.count_nonzero(allowed))

    def named_by(self, query: str) -> list[int]:
        """The rows that the query is a name of, or gives the id of."""
        text = query.casefold().strip()
        words = (word.strip(_EDGE_PUNCTUATION) for word in text.split())
        names = {text, text.strip(_EDGE_PUNCTUATION), *filter(_LOOKS_LIKE_AN_ID.fullmatch, words)}
        return sorted(set(self.documents.marked("name", names).tolist()))

    def stamps(self) -> NDArray[np.uint64]:
        return np.concatenate([np.empty(0, np.uint64), *(part.table["stamp"][live] for part, live in self.parts)])

    def _dense(self, cache: VectorCache) -> DenseLeg:
        cache.refresh()
        return DenseLeg(cache, Needs.joined([part.needs for part, _ in self.parts]), self.documents.live)


class _Documents(Mapping[int, Document]):
    """Rows are numbered through the segments. A document is read when it is asked for."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._segments = [part for part, _ in parts]
        self._starts = list(accumulate(map(len, self._segments), initial=0))
        self._masks: dict[Filter, Mask] = {}
        self.live = np.concatenate([np.empty(0, dtype=bool), *(live for _, live in parts)])
        self.times = np.concatenate([np.empty(0), *(part.table["time"] for part in self._segments)])
        self.key_of = list(chain.from_iterable(part.keys for part in self._segments)).__getitem__
        self._count = int(np.count_nonzero(self.live))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[int]:
        return iter(np.flatnonzero(self.live).tolist())

    def __getitem__(self, row: int) -> Document:
        if not (0 <= row < len(self.live) and self.live[row]):
            raise KeyError(row)
        place = bisect_right(self._starts, row) - 1
        return self._segments[place].document(row - self._starts[place])

    def marked(self, kind: str, texts: Iterable[str]) -> NDArray[np.int32]:
        """The live rows that have any of these keys, names or labels."""
        marks = [segment.mark(kind, text) for text in texts]
        found = [
            rows + start
            for part, start in zip(self._segments, self._starts, strict=False)
            for mark in marks
            if len(rows := part.rows_marked(mark))
        ]
        joined = np.concatenate(found) if found else np.empty(0, dtype=np.int32)
        return np.compress(self.live[joined], joined)

    def allowed(self, wanted: Filter) -> Mask | None:
        if not wanted:
            return None
        if (mask := self._masks.get(wanted)) is None:
            mask = self.live & (self.times >= (-np.inf if wanted.since is None else wanted.since))
            choices = [("label", labels) for labels in wanted.choices]
            for kind, texts in choices if wanted.keys is None else [*choices, ("key", wanted.keys)]:
                has_one = np.zeros_like(mask)
                has_one[self.marked(kind, texts)] = True
                mask &= has_one
            mask[self.marked("label", wanted.without)] = False
            if len(self._masks) > _REMEMBERED_FILTERS:
                self._masks.clear()
            self._masks[wanted] = mask
        return mask


class _Rows(Mapping[str, int]):
    def __init__(self, documents: _Documents) -> None:
        self._documents = documents

    def __len__(self) -> int:
        return len(self._documents)

    def __iter__(self) -> Iterator[str]:
        return map(self._documents.key_of, self._documents)

    def __getitem__(self, key: str) -> int:
        if not len(rows := self._documents.marked("key", [key])):
            raise KeyError(key)
        return int(rows[0])
