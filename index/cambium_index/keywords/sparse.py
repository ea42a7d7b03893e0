"""The keyword leg: tantivy finds the candidates by BM25, and they are scored again on exact statistics.

Tantivy knows one segment at a time, removed rows included, so its own scores depend on the order of past edits.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cambium_index.document import Filter
from cambium_index.keywords import analysis, postings
from cambium_index.keywords.spelling import Speller
from cambium_index.keywords.terms import Terms

Mask = NDArray[np.bool_]

_K1 = 1.2
_B = 0.75
_UNSEEN_DOCUMENTS = 20  # added to the count, so that a word in a store of one note can still be rare
_USUAL_LENGTH = 50
_RARITY = 1.25  # beside a vector leg, which has the gist, rare terms are worth a little more than in plain BM25
_MOST_QUERY_TERMS = 64
_FEW_ROWS = 1_000
_FROM_EACH_SEGMENT = 1 / 6  # of the candidates: a small segment's idea of the usual length is off
_REMEMBERED_TERMS = 20_000


class Match(NamedTuple):
    """How a document matches a query's terms. Each number is a share of the terms' total weight."""

    bm25: float
    coverage: float  # of the terms that it has at all
    pairs: float  # of those that stand side by side in it, as they do in the query
    counts: list[int]


class SparseLeg:
    def __init__(self, parts: Sequence[Terms], live: Mask, allowed: Callable[[Filter], Mask | None]) -> None:
        """Rows are numbered through the parts. `allowed` gives the live rows that pass a filter."""
        self._parts = parts
        self._starts = list(accumulate((len(part.lengths) for part in parts), initial=0))
        self._live = live
        self._allowed = allowed
        self._count = int(np.count_nonzero(live))
        self._lengths = np.concatenate([np.empty(0, np.uint32), *(part.lengths for part in parts)])
        self._usual_length = (int(self._lengths[live].sum()) + _USUAL_LENGTH) / (self._count + 1)
        self._frequencies: dict[str, int] = {}
        self._vocabulary = _Vocabulary(parts, [np.flatnonzero(~mask) for mask in self._split(live)])
        self.speller = Speller(self._vocabulary.starting_with)

    def frequency(self, term: str) -> int:
        """How many documents have the term."""
        if (known := self._frequencies.get(term)) is None:
            if len(self._frequencies) > _REMEMBERED_TERMS:
                self._frequencies.clear()
            ever = sum(part.postings.frequency(term) for part in self._parts)
            known = self._frequencies[term] = ever - self._vocabulary.removed_terms[term.encode()]
        return known

    def has_word(self, word: str) -> bool:
        return all(map(self.frequency, analysis.terms(word)))

    def weights(self, query: str) -> dict[str, float]:
        """Each term's inverse document frequency, scaled so that a term in no document has 1."""
        weights = {term: self._weight(term) for term in analysis.terms(query)}
        if len(weights) > _MOST_QUERY_TERMS:  # a pasted log: keep its rarest terms that can match
            kept = sorted(weights, key=lambda term: (not self.frequency(term), -weights[term]))
            return {term: weights[term] for term in kept[:_MOST_QUERY_TERMS]}
        return weights

    def candidates(self, terms: Iterable[str], wanted: Filter, limit: int) -> list[int]:
        weights = {term: self._weight(term) for term in terms if self.frequency(term)}
        allowed = self._allowed(wanted)
        masks = self._split(self._live if allowed is None else allowed)
        found = [
            [(score, start + row) for score, row in _best_of(part, weights, wanted, mask, limit)]
            for part, start, mask in zip(self._parts, self._starts, masks, strict=False)
        ]
        leaders = (hits[: int(limit * _FROM_EACH_SEGMENT)] for hits in found)
        return list(dict.fromkeys(row for _, row in chain(sorted(chain(*found), reverse=True)[:limit], *leaders)))

    def best(
        self, weights: Mapping[str, float], wanted: Filter, limit: int, key_of: Callable[[int], str]
    ) -> dict[int, Match]:
        """The rows with the highest exact scores; keys settle ties."""
        matches = self.match(self.candidates(weights, wanted, limit * 2), weights)
        return dict(sorted(matches.items(), key=lambda entry: (-entry[1].bm25, key_of(entry[0])))[:limit])

    def match(self, rows: Iterable[int], weights: Mapping[str, float]) -> dict[int, Match]:
        needles = [f" {term} ".encode() for term in weights]
        total = sum(weights.values())
        shares = [weight / total for weight in weights.values()]
        rows = list(rows)
        texts = self._texts(rows)
        matches = {}
        for row, length in zip(rows, self._lengths[rows].tolist(), strict=True):
            spaced = texts[row]
            counts = list(map(spaced.count, needles))
            damping = _K1 * (1 - _B + _B * length / self._usual_length)
            bm25 = coverage = pairs = 0.0
            for place in compress(range(len(counts)), counts):
                bm25 += shares[place] * counts[place] * (_K1 + 1) / (counts[place] + damping)
                coverage += shares[place]
                if place and counts[place - 1]:
                    left, right = needles[place - 1 : place + 1]
                    if left + right in spaced or right + left in spaced:
                        pairs += (shares[place - 1] + shares[place]) / 2
            matches[row] = Match(bm25, coverage, pairs, counts)
        return matches

    def _weight(self, term: str) -> float:
        count = self._count + _UNSEEN_DOCUMENTS + 1
        return float((math.log(count / (self.frequency(term) + 0.5)) / math.log(count / 0.5)) ** _RARITY)

    def _split(self, mask: Mask) -> list[Mask]:
        return [mask[start:end] for start, end in zip(self._starts, self._starts[1:], strict=False)]

    def _texts(self, rows: list[int]) -> dict[int, bytes]:
        by_part: defaultdict[int, list[int]] = defaultdict(list)
        for row in rows:
            by_part[bisect_right(self._starts, row) - 1].append(row)
        texts: dict[int, bytes] = {}
        for place, own in by_part.items():
            start = self._starts[place]
            texts.update(zip(own, self._parts[place].texts.several([row - start for row in own]), strict=True))
        return texts


class _Vocabulary:
    """What the parts hold, less their removed rows. Each share is worked out when a query first needs it."""

    def __init__(self, parts: Sequence[Terms], removed: list[NDArray[np.intp]]) -> None:
        self._parts = list(zip(parts, removed, strict=True))
        self._by_initial: dict[str, dict[str, int]] = {}

    @cached_property
    def removed_terms(self) -> Counter[bytes]:
        return Counter(
            term for part, rows in self._parts for text in part.texts.each(rows) for term in set(text.split())
        )

    @cached_property
    def _removed_words(self) -> Counter[str]:
        return sum((part.words_of(rows) for part, rows in self._parts), Counter())

    def starting_with(self, initial: str) -> dict[str, int]:
        if initial not in self._by_initial:
            uses: Counter[str] = Counter()
            for part, _ in self._parts:
                uses.update(part.words(initial))
            uses.subtract({word: count for word, count in self._removed_words.items() if word[0] == initial})
            self._by_initial[initial] = dict(+uses)
        return self._by_initial[initial]


def _best_of(
    part: Terms, weights: Mapping[str, float], wanted: Filter, usable: Mask, limit: int
) -> list[tuple[float, int]]:
    count = int(np.count_nonzero(usable))
    if not count or (query := part.postings.query(weights)) is None:
        return []
    # A filter stops tantivy from skipping, so while most rows pass it is quicker to ask for more and drop some.
    asked = limit if count == len(usable) else 2 * limit
    narrow = 2 * count < len(usable)
    while True:
        if narrow and (count <= _FEW_ROWS or wanted.keys is not None):
            narrowed = postings.among(query, np.flatnonzero(usable).tolist())
        else:
            narrowed = postings.filtered(query, wanted) if narrow and wanted else query
        hits = part.postings.best(narrowed, asked)
        found = hits if count == len(usable) else [hit for hit in hits if usable[hit[1]]]
        if len(found) >= min(limit, count) or len(hits) < asked:
            return found[:limit]
        asked, narrow = 2 * asked, True
