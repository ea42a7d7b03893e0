"""What both legs know about a query and its best candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cambium_index import spelling
from cambium_index.corpus import Corpus
from cambium_index.document import EVERYTHING, Filter
from cambium_models.vectors import Floats

CANDIDATES = 30  # from each leg; more than any reply shows, so that a relevance never depends on the limit


class QueryEncoder(Protocol):
    def start_query(self, text: str) -> Callable[[], Floats]: ...

    def knows(self, word: str) -> bool: ...


@dataclass(frozen=True)
class Evidence:
    keys: list[str]  # in sorted order, which settles ties
    signals: dict[str, Floats]  # for each candidate
    term_weights: dict[str, float]
    present: Floats  # by candidate and term
    corrections: dict[str, str]
    searched: int  # how many documents passed the filter


def gather(corpus: Corpus, query: str, encoder: QueryEncoder | None, wanted: Filter = EVERYTHING) -> Evidence:
    """With no encoder, the keyword leg's evidence alone."""
    sparse = corpus.sparse
    corrections = sparse.speller.corrections(
        query, lambda word: sparse.has_word(word) or (encoder is not None and encoder.knows(word))
    )
    query = spelling.corrected(query, corrections)
    encoding = encoder.start_query(query) if encoder else None
    weights = sparse.weights(query)
    rows = set(sparse.candidates(weights, wanted, CANDIDATES))
    allowed = corpus.allowed(wanted)
    dense = corpus.dense
    if encoding and dense:
        vector = dense.cache.padded(encoding())
        rows.update(dense.candidates(vector, allowed, CANDIDATES))
    by_key = sorted((corpus.documents[row].key, row) for row in rows)
    ordered = [row for _, row in by_key]

    matches = sparse.match(ordered, weights)
    shares = np.array(list(weights.values()), dtype=np.float32)
    signals = {
        "bm25": matches.bm25,
        "coverage": (matches.present * shares).sum(axis=1) / max(float(shares.sum()), 1e-6),
    }
    if encoding and dense and ordered:
        closeness = dense.closeness(ordered, vector)
        has_asks = ~np.isnan(closeness.ask)
        signals |= {
            "passage": closeness.passage,
            "ask": np.where(has_asks, closeness.ask, closeness.passage),
            "whole": closeness.whole,
            "has_asks": has_asks.astype(np.float32),
        }
    searched = len(corpus) if allowed is None else int(np.count_nonzero(allowed))
    return Evidence([key for key, _ in by_key], signals, weights, matches.present, corrections, searched)
