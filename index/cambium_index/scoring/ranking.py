"""Candidates' signals are fused into a score, which ranks them, and into the probability that each is an answer."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from heapq import merge
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cambium_index.document import EVERYTHING, OPEN_QUESTION, Clues, Document, Filter, Hit, Mode, Passage
from cambium_index.keywords import analysis
from cambium_index.scoring import queries
from cambium_index.scoring.candidates import Candidates, QueryEncoder, retrieve
from cambium_index.storage.corpus import Corpus, Mask
from cambium_models.calibration import FAQ, MANUAL, NOTES, Calibration, Weights

Numbers = NDArray[np.float64]
Features = dict[str, Numbers | float]  # a float is the same for all candidates

_RUNNERS_UP = 5
_CROWD = 20
_LARGE_STORE = 256  # documents
_MANUAL_FROM = 100  # documents
_LONG_QUERY = 50  # words
_ECHO = (0.35, 0.75)  # the cosines between which a guess goes from agreeing with the query to repeating it
_TINY_STORE = 10  # documents
_RELATED = 0.15  # a cosine
# These are set so that the rule takes few right answers away from the fitted notes with asks.
_NEARER, _REWORDED = 0.15, 0.65  # cosines
_MUCH_UNKNOWN = 0.4  # of a query's weight, in terms that no document has
_GUESSED_TERMS = 0.5  # beside the query's own, in picking the passage to show
_POINTERS = 3
_NEARLY = 0.8  # of the cut-off for being on topic, which is enough for the hits behind one that clears it
_PARTLY_READ = (
    "The query is long, so only its errors, its questions and its first and last sentences were searched by meaning. "
    "If its point is elsewhere, ask that alone."
)


@dataclass(frozen=True)
class Request:
    query: str
    wanted: Filter = EVERYTHING
    false_answer_rate: float = 0.1
    guess: str = ""


class Scored(NamedTuple):
    """This is one part of a query, with a score and log-odds for each of its candidates."""

    candidates: Candidates
    weights: Weights
    scores: Numbers
    features: Features
    log_odds: Numbers
    order: list[int]  # best first


class Ranked(NamedTuple):
    """This is one document's place in a ranking. Only those that are shown become a `Hit`."""

    relevance: float
    key: str
    tier: int = 0  # above 0 for code and commits
    part: Scored | None = None  # None if the query names it
    place: int = 0  # among that part's candidates


@dataclass
class Ranking:
    corpus: Corpus
    request: Request
    encoder: QueryEncoder | None
    calibration: Calibration
    parts: list[Scored]
    threshold: float
    warnings: tuple[str, ...] = ()

    @property
    def mode(self) -> Mode:
        return "hybrid" if self.encoder else "keyword"

    def __iter__(self) -> Iterator[Ranked]:
        """Give the documents that pass the filter: those that the query names, and then the likeliest first."""
        corpus, allowed = self.corpus, self.corpus.pool(self.request.wanted).mask
        seen = {row for row in corpus.named_by(self.request.query) if allowed[row]}
        yield from (Ranked(1.0, key) for key in sorted(map(corpus.key, seen)))
        for doubt, number, _, place in merge(*(_in_order(part, number) for number, part in enumerate(self.parts))):
            part = self.parts[number]
            if (row := int(part.candidates.rows[place])) not in seen:
                seen.add(row)
                yield Ranked(probability(-doubt), corpus.key(row), int(part.candidates.tiers[place]), part, place)

    def passes(self, key: str) -> bool:
        return bool(self.corpus.pool(self.request.wanted).mask[self.corpus.tagged("key", [key])].any())

    def is_question(self, ranked: Ranked) -> bool:
        """Tell whether it is an open question, which answers nothing, and the filter did not ask for those."""
        is_asked_for = OPEN_QUESTION in self.request.wanted.labels
        return bool(ranked.part and not is_asked_for and ranked.part.candidates.is_open_question[ranked.place])

    def why_weak(self, ranked: Ranked, document: Callable[[], Document]) -> str:
        """Say why its relevance is not to be trusted, or nothing."""
        if ranked.part is None:
            return ""
        found, place = ranked.part.candidates, ranked.place
        if self._misses_the_subject(found, place, document):
            return "it matches an ask, but leaves out what that ask is about"
        has_words = found.signals["keywords"][place] > 0
        if found.guess:
            is_related = has_words or (found.vector is not None and found.similarity[place] > _RELATED)
            return "" if is_related else "only the guess speaks for it"
        # In a tiny store every word looks rare and no hit has rivals, so keywords alone are too sure.
        is_tiny = found.vector is None and found.among.size < _TINY_STORE and len(found.query.idf) > 3
        if is_tiny and len(self._matched_terms(ranked.key, found)) == 1:
            return "one shared word says little in so small a store"
        return ""

    def hit(self, ranked: Ranked, relevance: float, confident: bool, *, explain: bool = False) -> Hit:
        """Make the hit to show, once the caller has decided on it."""
        if ranked.part is None:
            return Hit(
                ranked.key,
                relevance,
                confident,
                {"named": "the query gives its id or its path"} if explain else {},
                on_topic=True,
            )
        (found, weights, scores, _, _, order), place = ranked.part, ranked.place
        terms, passages = found.query.idf, []
        if guess := found.guess:
            terms = terms | {term: idf * guess.trust * _GUESSED_TERMS for term, idf in guess.idf.items()}
        if found.cosines:
            spans = self.corpus.spans(int(found.rows[place]))
            cosines = zip(spans, *found.passage_cosines(place, len(spans)), strict=True)
            passages = [Passage(start, end, alone, guessed) for (start, end), alone, guessed in cosines]
        similarity, cut_off = float(found.similarity[place]), self.calibration.on_topic
        return Hit(
            key=ranked.key,
            relevance=relevance,
            confident=confident,
            explanation=self._explanation(ranked.key, ranked.part, place) if explain else {},
            clues=Clues(terms, tuple(passages)),
            similarity=similarity,
            near=bool(scores[order[0]] > weights.near_score and scores[place] > weights.lead_score),
            on_topic=similarity > cut_off or (similarity > _NEARLY * cut_off and topicality(ranked.part) > cut_off),
        )

    def _misses_the_subject(self, found: Candidates, place: int, document: Callable[[], Document]) -> bool:
        """Tell whether a hit rests on an ask's other words: "the office's address" on "the office's VPN address"."""
        if (
            not (self.encoder and found.cosines)
            or found.vector is None
            or found.signals["ask"][place] <= found.signals["passage"][place]
        ):
            return False
        held, asked = document(), found.query.idf
        end = found.cosines.offsets[place] + found.cosines.counts[place]
        if len(held.asks) != self.corpus.asks[found.rows[place]]:  # it has changed since it was indexed
            return False
        ask = held.asks[found.cosines.values[0, end - len(held.asks) : end].argmax()]
        terms = set(analysis.terms(ask))
        subject = terms.intersection(analysis.terms(held.text))
        if not (left_out := subject - asked.keys()):
            return False
        shared, similarity = terms & asked.keys(), found.similarity[place]
        if 2 * len(shared) > len(asked):  # it is that ask in part, so the question is whether it is nearer to the rest
            rest = " ".join(word for word in ask.split() if left_out.isdisjoint(analysis.terms(word)))
            return bool(np.vdot(self.encoder.start_query(rest)(), found.vector) > similarity + _NEARER)
        unknown = sum(idf for term, idf in asked.items() if not self.corpus.frequency(term)) / (
            sum(asked.values()) or 1
        )
        return bool(len(shared) == 1 and left_out == subject and unknown > _MUCH_UNKNOWN and similarity < _REWORDED)

    def _matched_terms(self, key: str, found: Candidates) -> list[str]:
        return [term for term in found.query.idf if self.corpus.frequency(term, Filter(keys=frozenset([key])))]

    def _explanation(self, key: str, part: Scored, place: int) -> dict[str, object]:
        """`score_parts` add up to the score, which ranks; `log_odds_parts` add up to the log-odds of the relevance."""
        found, weights = part.candidates, part.weights
        signals = {name: float(found.signals[name][place]) for name in weights.ranking}
        values = {name: np.broadcast_to(value, part.scores.shape)[place] for name, value in part.features.items()}
        log_odds = {name: weight * values[name] for name, weight in weights.confidence.items()}
        log_odds |= {"part_of_query": math.log(found.chance)} if found.chance < 1 else {}
        matched = self._matched_terms(key, found)
        explanation: dict[str, object] = {
            "score": round(float(part.scores[place]), 3),
            "signals": {name: round(value, 3) for name, value in signals.items()},
            "score_parts": {name: round(value * weights.ranking[name], 3) for name, value in signals.items()},
            "log_odds_parts": {name: round(float(value), 3) for name, value in log_odds.items()},
            "matched_terms": matched,
            "missing_terms": [term for term in found.query.idf if term not in matched],
            "corrections": found.query.corrections,
        }
        explanation |= {"guess_trust": round(found.guess.trust, 3)} if found.guess else {}
        return explanation | ({"part_of_query": found.query.text[:300]} if len(self.parts) > 1 else {})


def rank(corpus: Corpus, request: Request, encoder: QueryEncoder | None, calibration: Calibration) -> Ranking:
    found = retrieve(corpus, request.query, encoder, request.guess, request.wanted)
    parts = [scored(part, calibration) for part in found if len(part.rows)]
    weights, kind = (parts[0].weights, kind_of(parts[0])) if parts else (calibration.bare, NOTES)
    threshold = probability(weights.threshold(request.false_answer_rate, kind))
    warnings = (_PARTLY_READ,) if encoder and queries.is_too_long(request.query) else ()
    return Ranking(corpus, request, encoder, calibration, parts, threshold, warnings)


def scored(found: Candidates, calibration: Calibration) -> Scored:
    weights = calibration.guessed if found.guess else calibration.bare
    scores = fused(found, weights.ranking)
    order = np.lexsort((found.corpus.hashes[found.rows], -scores))  # the hash settles ties the same way everywhere
    # Docs and notes are judged as if there were no code or history. Those are judged against them too.
    is_first = found.tiers == 0
    values = features(found, scores, found.is_rival & is_first, weights, calibration.expectation_vector)
    groups = [is_first & ~found.is_open_question]
    if not is_first.all():
        for name, value in _against(scores, found.is_rival, found, weights.answer_score).items():
            values[name] = np.where(is_first, values[name], value)
        groups.append(~is_first)
    log_odds = _weighted(values, weights.confidence) + np.full(len(scores), math.log(found.chance))
    for group in groups:  # so that the confident hits are the first ones
        ordered = order[group[order]]
        log_odds[ordered] = np.minimum.accumulate(log_odds[ordered])
    return Scored(found, weights, scores, values, log_odds, order.tolist())


def fused(found: Candidates, weights: Mapping[str, float]) -> Numbers:
    scores: Numbers = np.array(list(weights.values())) @ np.array([found.signals[name] for name in weights])
    if found.rare:  # a guess must not bury the only match for a name, so that keeps the rank that the query gave it
        alone = found.likeness
        place = max(found.rare, key=alone.__getitem__)
        rank = np.count_nonzero(alone > alone[place])
        scores[place] = max(scores[place], np.sort(scores)[-1 - rank] + 1e-3)
    return scores


def features(found: Candidates, scores: Numbers, rivals: Mask, weights: Weights, expectation: Numbers) -> Features:
    """Give what the probability is worked out from. Most others that were tried gained nothing on held-out projects."""
    signals, corpus = found.signals, found.corpus
    is_section = corpus.is_section[found.rows].astype(float)
    coverage = np.minimum(signals["keywords"], 1, dtype=float)
    values: Features = {
        "bias": 1.0,
        "score": scores,
        "store_size": math.log(min(max(found.among.size, 1), _LARGE_STORE)),
        "query_length": math.log1p(min(len(found.query.text.split()), _LONG_QUERY)),
        "full_coverage": coverage * coverage,
        # A manual has much on a subject that does not solve the problem, so a high score says less there.
        "manual": is_section,
        "manual_score": is_section * (scores - weights.answer_score),
        **_against(scores, rivals, found, weights.answer_score),
    }
    if found.vector is not None:
        # A symptom in everyday words scores low even against the right note, and a precise question scores high
        # against any note on its subject. The query's vector tells which to expect.
        values["expected_score"] = float(found.vector @ expectation)
        values["both_legs"] = coverage * signals["whole"]  # shared words raise both, and must not count twice
        values["has_asks"] = signals["has_asks"].astype(float)
    if guess := found.guess:
        values["guess_trust"] = guess.trust
        values["guess_echo"] = min(max(guess.agreement, _ECHO[0]), _ECHO[1]) - _ECHO[0]
        values["guess_score"] = _weighted(signals, {n: w for n, w in weights.ranking.items() if n.startswith("guess")})
    return values


def _against(scores: Numbers, rivals: Mask, found: Candidates, clear: float) -> Features:
    """Give the features that compare each candidate with its rivals."""
    by_text = dict(sorted(zip(found.corpus.texts[found.rows[rivals]].tolist(), scores[rivals].tolist(), strict=True)))
    distinct = sorted(by_text.values(), reverse=True)  # copies count once, with the best of their scores
    best = min(distinct[0], clear) if distinct else 0.0
    # Candidates that reach the score of a clear answer may well all answer, so they do not count against each other.
    others = [score for score in distinct[1:] if score < clear][:_CROWD]
    close = math.log1p(sum([math.exp(score - best) for score in others]))
    return {
        "behind_best": np.maximum(best - scores, 0),
        # A question that nothing answers is about equally near to many notes on its subject.
        "runners_up": sum(others[:_RUNNERS_UP]) / (len(others[:_RUNNERS_UP]) + 0.5),
        "close_rivals": close,
        "manual_rivals": found.corpus.is_section[found.rows] * close,  # there, several sections often answer
    }


def kind_of(part: Scored) -> str:
    """Tell the kind of store from its size and its best hit, for the threshold."""
    found = part.candidates
    rivals = (place for place in part.order if found.is_rival[place] and not found.tiers[place])
    if not found.corpus.is_section[found.rows[next(rivals, part.order[0])]]:
        return NOTES
    return MANUAL if found.among.size >= _MANUAL_FROM else FAQ


def topicality(part: Scored) -> float:
    """Give the highest similarity among the first few hits."""
    return float(part.candidates.similarity[part.order[:_POINTERS]].max())


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def _in_order(part: Scored, number: int) -> list[tuple[float, int, int, int]]:
    doubts, passes = (-part.log_odds).tolist(), part.candidates.passes_filter.tolist()
    return sorted([(doubts[place], number, rank, place) for rank, place in enumerate(part.order) if passes[place]])


def _weighted(values: Mapping[str, NDArray[np.floating] | float], weights: Mapping[str, float]) -> Numbers:
    shared, columns, factors = 0.0, [], []
    for name, weight in weights.items():
        if isinstance(value := values[name], float):
            shared += weight * value
        else:
            columns.append(value)
            factors.append(weight)
    total: Numbers = np.array(factors) @ np.array(columns) + shared
    return total
