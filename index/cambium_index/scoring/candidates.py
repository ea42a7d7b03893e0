"""A query is analysed, keywords and vectors propose candidates, and each candidate gets a column of signals."""

import math
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cambium_index.document import EVERYTHING, OPEN_QUESTION, PROJECT, SECONDARY, Filter
from cambium_index.keywords import analysis, spelling
from cambium_index.keywords.keyword_index import Rows
from cambium_index.scoring import queries
from cambium_index.storage.corpus import Corpus, Cosines, Mask, Pool
from cambium_index.vectors.vector_index import runs
from cambium_models.vectors import Floats, unit

CANDIDATES = 30  # by keyword and by vector; more than any reply shows, so that a relevance never depends on the limit
_SECONDARY_CANDIDATES = 8
_KEYWORD_DEPTH = 200  # matches that get their own keyword score
_FLOOR = 0.6  # of the last of those scores: about what a candidate beyond them has
_GUESS_PULL = 0.6
_USUAL_ASKS = 3
_STRAY_PASSAGE = 0.05  # a long text's one good passage counts nearly as much as a whole text that fits
_NEIGHBOURHOOD = slice(2, 20)
_FULL_AGREEMENT = 0.25
_TELLING_IDF = 3.0  # by keywords alone, matching all of a query of one or two words says little
_RARE = 3  # sections
_MOST_NAMES = 40
_SECONDARY = [Filter(frozenset({label})) for label in SECONDARY]
_OPEN_QUESTIONS = Filter(frozenset({OPEN_QUESTION}))


class QueryEncoder(Protocol):
    def start_query(self, text: str) -> Callable[[], Floats]: ...

    def knows(self, word: str) -> bool: ...


class AnalyzedQuery(NamedTuple):
    """This is a text that is ready to be searched. Its vector is being made meanwhile."""

    text: str
    idf: dict[str, float]  # of its terms
    corrections: dict[str, str]
    vector: Callable[[], Floats] | None
    sole_holders: Sequence[int] = ()  # the rows of the one page that has some uncommon word of it


class Guess(NamedTuple):
    agreement: float  # with the query: a cosine, or with no model the share of the query's terms that it repeats
    trust: float  # from 0 for a guess about something else, to 1
    idf: dict[str, float]  # of the terms that it adds


@dataclass(frozen=True)
class Candidates:
    """These are the candidates for one part of a query. Each array has a value for each of them."""

    corpus: Corpus
    query: AnalyzedQuery
    chance: float  # that this part is what the caller wants answered
    guess: Guess | None
    rows: Rows
    signals: dict[str, Floats]
    passes_filter: Mask
    is_open_question: Mask
    tiers: NDArray[np.int8]  # 0 for docs and notes, or else 1 more than the place of its label in SECONDARY
    is_rival: Mask  # it could be the answer, and would be found with no filter
    rare: list[int]  # with a guess, the places of those that alone have an uncommon word of the query
    among: Pool  # the documents that count as the store
    vector: Floats | None  # of the query
    cosines: Cosines | None  # with the query, and then with what the guess adds

    @cached_property
    def similarity(self) -> Floats:
        """This says how alike each is to the query alone, and depends on no calibration."""
        if self.vector is not None:
            return self.signals["ask"]
        return self.signals["keywords"] * np.float32(min(1, sum(self.query.idf.values()) / _TELLING_IDF))

    @cached_property
    def likeness(self) -> Floats:
        """This is a rough score by both words and meaning, which depends on no calibration."""
        return _likeness(self.signals)

    def passage_cosines(self, place: int, count: int) -> list[list[float]]:
        """Give the cosines of a candidate's passages with the query, and with the query and its guess together."""
        assert self.cosines
        start = self.cosines.offsets[place]
        values = self.cosines.values[:, start : start + count]
        if len(values) == 1 or self.guess is None:
            return [values[0].tolist()] * 2
        pull = _GUESS_PULL * self.guess.trust
        return [values[0].tolist(), ((values[0] + pull * values[1]) / math.hypot(1, pull)).tolist()]


def retrieve(
    corpus: Corpus, query: str, encoder: QueryEncoder | None, guess: str = "", wanted: Filter = EVERYTHING
) -> list[Candidates]:
    """Find the candidates for each part of a query, the likeliest part first. Without an encoder, words alone count."""
    project = Filter(frozenset(label for label in wanted.labels if label.startswith(PROJECT)), without=wanted.without)
    pools = _pools(corpus, project, wanted)
    parts = queries.parts(query)
    texts = [part.text for part in parts] + ([guess] if guess.strip() else [])
    among = pools[0][0].wanted
    analyzed = [  # all are encoded side by side
        analyze(corpus, text, encoder, among, correct=place < len(parts)) for place, text in enumerate(texts)
    ]
    if guessed := analyzed[-1] if len(analyzed) > len(parts) else None:
        analyzed = [each._replace(sole_holders=_sole_holders(corpus, each, encoder, among)) for each in analyzed[:-1]]
    return [
        _candidates(corpus, each, part.chance, guessed, project, pools, wanted)
        for part, each in zip(parts, analyzed, strict=False)
    ]


def analyze(corpus: Corpus, text: str, encoder: QueryEncoder | None, among: Filter, *, correct: bool) -> AnalyzedQuery:
    text = unicodedata.normalize("NFC", text)

    def is_word(word: str) -> bool:
        return all(map(corpus.frequency, analysis.terms(word))) or (encoder is not None and encoder.knows(word))

    corrections = spelling.corrections(text, is_word, corpus.words, corpus.is_used) if correct else {}
    text = spelling.corrected(text, corrections)
    vector = encoder.start_query(text) if encoder else None
    return AnalyzedQuery(text, corpus.idf(text, among), corrections, vector)


def _sole_holders(corpus: Corpus, query: AnalyzedQuery, encoder: QueryEncoder | None, among: Filter) -> list[int]:
    """Find the pages that alone have a name from the query. A word that the model knows may be rare by chance."""
    found: list[int] = []
    for word in query.text.split()[:_MOST_NAMES]:
        for term in analysis.terms(word)[-1:]:  # of an identifier, the whole
            if 0 < corpus.frequency(term, among) <= _RARE and not (
                encoder and encoder.knows(word.strip("?.,!").lower())
            ):
                rows = [row for row in corpus.holders(term) if corpus.pool(among).mask[row]]
                found += rows if len(set(corpus.pages[rows].tolist())) == 1 else []
    return found


def _pools(corpus: Corpus, project: Filter, wanted: Filter) -> list[tuple[Pool, int]]:
    """Give the pools that propose candidates, each with how many. The first holds the rivals.

    A hit is judged against the whole project, so that a filter cannot make it look better. Commits and code each have
    a pool of their own.
    """
    pools = []
    present = [only.labels for only in _SECONDARY if corpus.pool(only).size]
    for one in (project,) if wanted == project else (project, wanted):
        first = corpus.pool(replace(one, without=one.without.union(*present)) if present else one)
        others = [corpus.pool(replace(one, labels=one.labels | label)) for label in present]
        sized = [(first, CANDIDATES), *((pool, _SECONDARY_CANDIDATES if first.size else CANDIDATES) for pool in others)]
        pools += [(pool, count) for pool, count in sized if pool.size]
    return pools or [(corpus.pool(project), CANDIDATES)]


def _candidates(
    corpus: Corpus,
    query: AnalyzedQuery,
    chance: float,
    guess: AnalyzedQuery | None,
    project: Filter,
    pools: Sequence[tuple[Pool, int]],
    wanted: Filter,
) -> Candidates:
    said = {*query.idf, *analysis.terms(" ".join(query.corrections))}
    added = {term: idf for term, idf in guess.idf.items() if term not in said} if guess else {}
    guess = guess if added else None  # one that repeats the query is no second witness

    matches = _Matches(corpus, query.idf, project)
    guess_matches = _Matches(corpus, added, project) if guess else None
    proposed = [matches.best(pool, count) for pool, count in pools]
    if guess_matches and not query.vector:  # or else the guess's vector proposes its candidates
        proposed = [
            own + guess_matches.best(pool, count // 3) for own, (pool, count) in zip(proposed, pools, strict=True)
        ]

    vectors, agreement = None, 0.0
    if query.vector:
        vectors = towards = query.vector()
        if guess and guess.vector:
            guessed = guess.vector()
            agreement = min(1.0, max(-1.0, float(towards @ guessed)))
            aside = unit(guessed - np.float32(agreement) * towards)
            vectors, towards = np.stack([towards, aside]), unit(towards + np.float32(_GUESS_PULL) * aside)
        vectors = np.atleast_2d(vectors)
        proposed = [own + near for own, near in zip(proposed, corpus.nearest(towards, pools), strict=True)]

    rare = [row for row in query.sole_holders if pools[0][0].mask[row]] if guess else []
    proposed[0] += rare
    rows = np.array(sorted(set().union(*proposed)), dtype=np.intp)
    unfiltered = {
        row for own, (pool, _) in zip(proposed, pools, strict=True) if _is_whole(pool, project) for row in own
    }
    is_open_question = corpus.pool(_OPEN_QUESTIONS).mask[rows]
    is_rival = ~is_open_question
    if len(unfiltered) < len(rows):
        is_rival &= np.isin(rows, list(unfiltered))
    tiers = np.zeros(len(rows), dtype=np.int8)
    for tier, secondary in enumerate(map(corpus.pool, _SECONDARY), 1):
        if secondary.size:
            tiers[secondary.mask[rows]] = tier

    signals, cosines = {"keywords": matches.scores(rows)}, None
    extra = {"keywords": guess_matches.scores(rows)} if guess_matches else {}
    if vectors is not None and len(rows):
        cosines = corpus.cosines(rows, vectors)
        asks = corpus.asks[rows]
        for name, values in _by_meaning(cosines, asks).items():
            signals[name] = values[0]
            extra[name] = values[-1]
        signals["has_asks"] = np.minimum(asks / _USUAL_ASKS, 1, dtype=np.float32)

    judged = None
    if guess:
        if cosines is None:
            repeated = sum(idf for term, idf in query.idf.items() if term in guess.idf)
            agreement = repeated / (sum(query.idf.values()) or 1)
            # Words alone cannot tell a paraphrase from a wrong guess, so half of the trust is for a shared term.
            trust = min(1.0, 0.5 + 3 * agreement)
            extra = {"keywords": extra["keywords"] * np.where(signals["keywords"] > 0, 1, 0.4)}
        else:
            rivals = (is_rival & (tiers == 0)).nonzero()[0]
            around = rivals[(-_likeness(signals)[rivals]).argsort(kind="stable")][_NEIGHBOURHOOD]
            trust = _trust(agreement, signals["whole"][around], extra["whole"][around])
        judged = Guess(agreement, trust, added)
        signals |= {f"guess_{name}": values * np.float32(trust) for name, values in extra.items()}

    return Candidates(
        corpus=corpus,
        query=query,
        chance=chance,
        guess=judged,
        rows=rows,
        signals=signals,
        passes_filter=corpus.pool(wanted).mask[rows],
        is_open_question=is_open_question,
        tiers=tiers,
        is_rival=is_rival,
        rare=rows.searchsorted(rare).tolist(),
        among=pools[0][0],
        vector=None if vectors is None or cosines is None else vectors[0],
        cosines=cosines,
    )


def _is_whole(pool: Pool, project: Filter) -> bool:
    wanted = pool.wanted
    return replace(wanted, labels=wanted.labels.difference(SECONDARY), without=project.without) == project


class _Matches:
    """These are the keyword scores of one search, from which each pool takes its best."""

    def __init__(self, corpus: Corpus, idf: Mapping[str, float], among: Filter) -> None:
        self._corpus, self._idf = corpus, idf
        self._rows, self._scores = corpus.matches(idf, among, _KEYWORD_DEPTH)
        self._is_cut_off = len(self._rows) == _KEYWORD_DEPTH
        self._by_row = dict(zip(self._rows.tolist(), self._scores.tolist(), strict=True))
        self._floor = _FLOOR * float(self._scores[-1]) if self._is_cut_off else 0.0

    def best(self, pool: Pool, count: int) -> list[int]:
        rows = self._rows[pool.mask[self._rows]]
        if self._is_cut_off and len(rows) < min(count // 3, pool.size) and count == CANDIDATES:
            # Others have taken nearly every place, so this pool is searched by itself.
            rows, scores = self._corpus.matches(self._idf, pool.wanted, 2 * count)
            self._by_row = dict(zip(rows.tolist(), (_FLOOR * scores).tolist(), strict=True)) | self._by_row
            rows = rows[pool.mask[rows]]
        return list(rows[:count].tolist())

    def scores(self, rows: Rows) -> Floats:
        known, floor = self._by_row.get, self._floor
        return np.array([known(row, floor) for row in rows.tolist()], dtype=np.float32)


def _by_meaning(cosines: Cosines, asks: Rows) -> dict[str, Floats]:
    """Give each signal with a line for the query, and one for the guess."""
    values, offsets, counts, norms = cosines
    passage = best = np.maximum.reduceat(values, offsets, axis=1)
    if asks.any():
        of_passages = values.copy()
        of_passages[:, runs(offsets + counts - asks, asks)[1]] = -1
        passage = np.maximum.reduceat(of_passages, offsets, axis=1)
    whole = np.add.reduceat(values, offsets, axis=1) / norms
    return {"passage": passage, "ask": best, "whole": np.maximum(whole, passage - np.float32(_STRAY_PASSAGE))}


def _likeness(signals: Mapping[str, Floats]) -> Floats:
    if "whole" not in signals:
        return signals["keywords"]
    return np.asarray(0.3 * signals["keywords"] + (signals["ask"] + signals["whole"]) / 2, dtype=np.float32)


def _trust(agreement: float, query: Floats, aside: Floats) -> float:
    """Any two texts about one project agree a little. How much shows in their cosines with the documents around."""
    own = float(query.sum())
    guess = agreement * own + math.sqrt(1 - agreement**2) * float(aside.sum())
    expected = 1.5 * own * guess / (len(query) + 1) ** 2
    return min(1.0, max(0.0, (agreement - expected) / _FULL_AGREEMENT))
