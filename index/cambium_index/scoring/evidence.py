"""What both legs know about a query and its best candidates."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cambium_index.document import EVERYTHING, Filter
from cambium_index.keywords import spelling
from cambium_index.scoring.corpus import Corpus
from cambium_models.vectors import Floats

CANDIDATES = 30  # from each leg; more than any reply shows, so that a relevance never depends on the limit
_USUAL_ASKS = 3


class QueryEncoder(Protocol):
    def start_query(self, text: str) -> Callable[[], Floats]: ...

    def knows(self, word: str) -> bool: ...


@dataclass(frozen=True)
class Evidence:
    keys: list[str]  # in sorted order, which settles ties
    signals: dict[str, Floats]  # for each candidate
    coverage: Floats  # for each candidate: the share of the query's term weight that it has
    terms: list[str]
    counts: list[list[int]]  # by candidate and term
    corrections: dict[str, str]
    words: int  # in the query
    searched: int  # how many documents passed the filter
    vector: Floats | None  # of the query


def gather(corpus: Corpus, query: str, encoder: QueryEncoder | None, wanted: Filter = EVERYTHING) -> Evidence:
    """With no encoder, the keyword leg's evidence alone."""
    sparse = corpus.sparse
    query = unicodedata.normalize("NFC", query)
    corrections = sparse.speller.corrections(
        query, lambda word: sparse.has_word(word) or (encoder is not None and encoder.knows(word))
    )
    query = spelling.corrected(query, corrections)
    encoding = encoder.start_query(query) if encoder else None
    weights = sparse.weights(query)
    key_of = corpus.key_of
    matches = sparse.best(weights, wanted, CANDIDATES, key_of)
    allowed = corpus.allowed(wanted)
    dense = corpus.dense
    vector = None
    if encoding and dense:
        vector = dense.cache.padded(encoding())
        rows = dense.candidates(vector, allowed, CANDIDATES, key_of)
        matches |= sparse.match([row for row in rows if row not in matches], weights)
    rows = sorted(matches, key=key_of)
    bm25, coverage, pairs = np.array([matches[row][:3] for row in rows], dtype=np.float32).reshape(-1, 3).T
    # BM25+ (Lv and Zhai, 2011): having a term at all is worth as much as how often, which is fairer to long notes.
    signals = {"keywords": (bm25 + coverage) / 2, "pairs": pairs}
    if vector is not None and dense and rows:
        closeness = dense.closeness(rows, vector)
        signals |= {
            "passage": closeness.passage,
            "ask": np.fmax(closeness.ask, closeness.passage),
            "whole": closeness.whole,
            "has_asks": np.minimum(closeness.asks / _USUAL_ASKS, 1, dtype=np.float32),
        }
    return Evidence(
        keys=list(map(key_of, rows)),
        signals=signals,
        coverage=coverage,
        terms=list(weights),
        counts=[matches[row].counts for row in rows],
        corrections=corrections,
        words=len(query.split()),
        searched=corpus.count(wanted),
        vector=vector,
    )
