"""What both legs know about a query, its guess, and their best candidates."""

import math
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cambium_index.document import EVERYTHING, OPEN_QUESTION, Filter
from cambium_index.keywords import analysis, spelling
from cambium_index.keywords.sparse import Match
from cambium_index.scoring.corpus import Corpus
from cambium_index.vectors import passages
from cambium_models.vectors import Floats, unit

CANDIDATES = 30  # from each leg; more than any reply shows, so that a relevance never depends on the limit
_GUESS_CANDIDATES = 10
_GUESS_PULL = 0.6
_USUAL_ASKS = 3
_STRAY_PASSAGE = 0.05  # a long text's one good passage counts nearly as much as a whole text that fits
_NEAREST = 5
_NEIGHBOURHOOD = slice(2, 20)
_FULL_AGREEMENT = 0.25
_OPEN_QUESTIONS = Filter(frozenset({OPEN_QUESTION}))


class QueryEncoder(Protocol):
    def start_query(self, text: str) -> Callable[[], Floats]: ...

    def knows(self, word: str) -> bool: ...


class Asked(NamedTuple):
    """A text that is ready for both legs. Its vector is being made meanwhile."""

    words: int
    weights: dict[str, float]  # of its terms
    corrections: dict[str, str]
    vector: Callable[[], Floats] | None


class Guessed(NamedTuple):
    agreement: float  # with the query: a cosine, or with no model the share of the query's terms that it repeats
    trust: float  # from 0 for a guess about something else, to 1
    weights: dict[str, float]  # of the terms that it adds


@dataclass(frozen=True)
class Evidence:
    """Each array has one entry for each key."""

    keys: list[str]  # in sorted order, which settles ties
    signals: dict[str, Floats]
    coverage: Floats  # the share of the query's term weight that it has
    counts: list[list[int]]  # by term
    nearest_passage: NDArray[np.intp] | None
    passes_filter: NDArray[np.bool_]
    is_open_question: NDArray[np.bool_]
    is_rival: NDArray[np.bool_]  # it could be the answer, and is found with no filter
    asked: Asked
    vector: Floats | None  # of the query
    guessed: Guessed | None
    stored: int  # documents
    manual: float  # the share of the nearest documents that read like a manual: long, or under a heading
    nearest_has_heading: bool
    towards: Floats | None = None


def ask(corpus: Corpus, text: str, encoder: QueryEncoder | None, *, correct: bool = True) -> Asked:
    """With no encoder, it is for the keyword leg alone."""
    sparse = corpus.sparse
    text = unicodedata.normalize("NFC", text)

    def is_word(word: str) -> bool:
        return sparse.has_word(word) or (encoder is not None and encoder.knows(word))

    corrections = sparse.speller.corrections(text, is_word) if correct else {}
    text = spelling.corrected(text, corrections)
    vector = encoder.start_query(text) if encoder else None
    return Asked(len(text.split()), sparse.weights(text), corrections, vector)


def gather(corpus: Corpus, asked: Asked, guess: Asked | None = None, wanted: Filter = EVERYTHING) -> Evidence:
    """Only what a guess adds to the query counts: one that repeats it is no second witness.

    A hit is judged against the whole store, so that a filter cannot make it look better. Only what a filter is
    `without` is no rival.
    """
    sparse, dense, key_of = corpus.sparse, corpus.dense, corpus.key_of
    said = {*asked.weights, *analysis.terms(" ".join(asked.corrections))}
    added = {term: weight for term, weight in guess.weights.items() if term not in said} if guess else {}
    filters = list(dict.fromkeys([Filter(without=wanted.without), wanted]))
    matches = [sparse.best(asked.weights, only, CANDIDATES, key_of) for only in filters]
    by_words = added and not asked.vector  # or else the guess's vector proposes its candidates
    guess_matches = [sparse.best(added, only, _GUESS_CANDIDATES, key_of) if by_words else {} for only in filters]
    found = [{*first, *second} for first, second in zip(matches, guess_matches, strict=True)]
    vector = aside = towards = None
    agreement = 0.0
    if asked.vector and dense:
        towards = vector = dense.cache.padded(asked.vector())
        if added and guess and guess.vector:
            guess_vector = dense.cache.padded(guess.vector())
            agreement = float(np.clip(vector @ guess_vector, -1, 1))
            aside = unit(guess_vector - np.float32(agreement) * vector)
            towards = unit(vector + np.float32(_GUESS_PULL) * aside)
        for only, rows_found in zip(filters, found, strict=True):
            rows_found.update(dense.candidates(towards, corpus.allowed(only), CANDIDATES, key_of))

    rows = sorted(found[0] | found[-1], key=key_of)
    is_open_question = _among(corpus, rows, _OPEN_QUESTIONS)
    is_rival = np.array([row in found[0] for row in rows], dtype=bool) & ~is_open_question
    own = _measured(corpus, rows, asked.weights, matches[0] | matches[-1], vector)
    signals = own.signals
    nearest = np.flatnonzero(is_rival)[np.argsort(-likeness(signals)[is_rival], kind="stable")]
    guessed = None
    if added and guess:
        other = _measured(corpus, rows, added, guess_matches[0] | guess_matches[-1], aside).signals
        other.pop("has_asks", None)
        if aside is None:
            repeated = sum(weight for term, weight in asked.weights.items() if term in guess.weights)
            agreement = repeated / (sum(asked.weights.values()) or 1)
            # Words alone cannot tell a paraphrase from a wrong guess, so half of the trust is for a shared term.
            trust = min(1.0, 0.5 + 3 * agreement)
            other = {name: values * np.where(own.coverage > 0, 1, 0.4) for name, values in other.items()}
        else:
            around = nearest[_NEIGHBOURHOOD]
            trust = _trust(agreement, signals["whole"][around], other["whole"][around]) if rows else 0.0
        guessed = Guessed(agreement, trust, added)
        signals = signals | {f"guess_{name}": (values * trust).astype(np.float32) for name, values in other.items()}
    texts = [corpus.documents[rows[place]].text for place in nearest[:_NEAREST]]
    return Evidence(
        keys=list(map(key_of, rows)),
        signals=signals,
        coverage=own.coverage,
        counts=own.counts,
        nearest_passage=own.nearest_passage,
        passes_filter=_among(corpus, rows, wanted),
        is_open_question=is_open_question,
        is_rival=is_rival,
        asked=asked,
        vector=vector,
        guessed=guessed,
        stored=len(corpus),
        manual=sum(len(text) > passages.WHOLE or bool(passages.heading(text)) for text in texts) / max(len(texts), 1),
        nearest_has_heading=any(map(passages.heading, texts[:1])),
        towards=towards,
    )


def likeness(signals: Mapping[str, Floats]) -> Floats:
    """A rough score that depends on no calibration."""
    if "whole" not in signals:
        return signals["keywords"]
    return np.asarray(0.3 * signals["keywords"] + (signals["ask"] + signals["whole"]) / 2, dtype=np.float32)


class _Measured(NamedTuple):
    signals: dict[str, Floats]
    coverage: Floats
    counts: list[list[int]]
    nearest_passage: NDArray[np.intp] | None


def _measured(
    corpus: Corpus, rows: list[int], weights: Mapping[str, float], known: dict[int, Match], vector: Floats | None
) -> _Measured:
    matches = known | corpus.sparse.match([row for row in rows if row not in known], weights)
    bm25, coverage, pairs = np.array([matches[row][:3] for row in rows], dtype=np.float32).reshape(-1, 3).T
    # BM25+ (Lv and Zhai, 2011): having a term at all is worth as much as how often, which is fairer to long notes.
    signals = {"keywords": (bm25 + coverage) / 2, "pairs": pairs}
    counts = [matches[row].counts for row in rows]
    if vector is None or corpus.dense is None or not rows:
        return _Measured(signals, coverage, counts, None)
    closeness = corpus.dense.closeness(rows, vector)
    signals |= {
        "passage": closeness.passage,
        "ask": np.fmax(closeness.ask, closeness.passage),
        "whole": np.maximum(closeness.whole, closeness.passage - _STRAY_PASSAGE),
        "has_asks": np.minimum(closeness.asks / _USUAL_ASKS, 1, dtype=np.float32),
    }
    return _Measured(signals, coverage, counts, closeness.best)


def _trust(agreement: float, query: Floats, aside: Floats) -> float:
    """Any two texts about one project agree a little. How much shows in their cosines with the documents around."""
    guess = agreement * query + math.sqrt(1 - agreement**2) * aside
    expected = 1.5 * float(query.sum()) * float(guess.sum()) / (len(query) + 1) ** 2
    return min(1.0, max(0.0, (agreement - expected) / _FULL_AGREEMENT))


def _among(corpus: Corpus, rows: list[int], wanted: Filter) -> NDArray[np.bool_]:
    allowed = corpus.allowed(wanted)
    return np.ones(len(rows), dtype=bool) if allowed is None else allowed[rows]
