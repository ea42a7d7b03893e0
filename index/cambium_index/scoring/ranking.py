"""A query's hits, best first, each with its relevance and whether that is enough."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from cambium_index.document import EVERYTHING, OPEN_QUESTION, Clues, Filter, Hit, Passage, Ranking
from cambium_index.scoring import confidence, manner, queries
from cambium_index.scoring.confidence import Judgement, probability
from cambium_index.scoring.corpus import Corpus
from cambium_index.scoring.evidence import Evidence, QueryEncoder, ask, gather
from cambium_index.scoring.queries import Part
from cambium_index.vectors import passages
from cambium_index.vectors.dense import pieces
from cambium_models.calibration import Calibration

Found = list[tuple[Part, Evidence]]

_MOSTLY = 0.5
_TINY_STORE = 10  # documents
_FEW_TERMS = 3
_RELATED = 0.15  # a cosine
_GUESSED_TERMS = 0.5  # beside the query's own, in picking the passage to show
_PARTLY_READ = (
    "The query is long, so only its errors, its questions and its first and last sentences were searched by meaning. "
    "If its point is elsewhere, ask that alone."
)


@dataclass(frozen=True)
class Request:
    query: str
    limit: int
    wanted: Filter = EVERYTHING
    false_answer_rate: float = 0.1
    guess: str = ""
    explain: bool = False


def rank(
    corpus: Corpus, request: Request, encoder: QueryEncoder | None, calibration: Calibration, level: float
) -> Ranking:
    """`level` is the store's, from self-probing."""
    return ranked(corpus, request, evidence_for(corpus, request, encoder), calibration, level)


def evidence_for(corpus: Corpus, request: Request, encoder: QueryEncoder | None) -> Found:
    parts = queries.parts(request.query)
    asked = [ask(corpus, part.text, encoder) for part in parts]  # all are encoded side by side
    guess = ask(corpus, request.guess, encoder, correct=False) if request.guess.strip() else None
    return [(part, gather(corpus, each, guess, request.wanted)) for part, each in zip(parts, asked, strict=True)]


def threshold_for(found: Found, false_answer_rate: float, calibration: Calibration, level: float) -> float:
    weights = calibration.guessed if any(evidence.guessed for _, evidence in found) else calibration.bare
    likeliest = (evidence for part, evidence in found if part.chance >= found[0][0].chance)
    in_manual = any(evidence.nearest_has_heading or evidence.manual > _MOSTLY for evidence in likeliest)
    return probability(weights.threshold(false_answer_rate, level, in_manual=in_manual))


def ranked(corpus: Corpus, request: Request, found: Found, calibration: Calibration, level: float) -> Ranking:
    threshold = threshold_for(found, request.false_answer_rate, calibration, level)

    allowed = corpus.allowed(request.wanted)
    named = sorted(corpus.key_of(row) for row in corpus.named_by(request.query) if allowed is None or allowed[row])
    hits = [Hit(key, 1.0, True, {"named": "the query gives its id"} if request.explain else {}) for key in named]
    for part, evidence in found:
        if evidence.keys:
            hits += _hits(request, part, evidence, confidence.judge(evidence, calibration), threshold)
    best: dict[str, Hit] = {}
    for hit in sorted(hits, key=lambda hit: -hit.relevance):
        best.setdefault(hit.key, hit)
    hybrid = found[0][1].vector is not None
    warnings = (_PARTLY_READ,) if hybrid and queries.is_too_long(request.query) else ()
    return Ranking(
        [_located(corpus, found[0][1], hit) for hit in islice(best.values(), request.limit)],
        "hybrid" if hybrid else "keyword",
        threshold,
        warnings,
    )


def _hits(request: Request, part: Part, evidence: Evidence, judged: Judgement, threshold: float) -> Iterator[Hit]:
    small_talk = manner.is_small_talk(part.text)
    terms = evidence.asked.weights
    if guessed := evidence.guessed:
        terms = terms | {term: weight * guessed.trust * _GUESSED_TERMS for term, weight in guessed.weights.items()}
    left = request.limit
    for place in judged.order:
        if not (left and evidence.passes_filter[place]):
            continue
        only_a_lead = "the query is small talk" if small_talk else ""
        if evidence.is_open_question[place] and OPEN_QUESTION not in request.wanted.labels:
            only_a_lead = "it is a question, and no answer"
        elif guessed and not _is_supported(evidence, place):
            only_a_lead = "only the guess speaks for it"
        elif _rests_on_one_word(evidence, place):
            only_a_lead = "one shared word says little in so small a store"
        left -= small_talk or not only_a_lead  # a lead may sink, and leave its place to another hit
        relevance = probability(judged.log_odds[place] + math.log(part.chance))
        if only_a_lead:
            relevance *= threshold / 2
        explanation = {}
        if request.explain:
            explanation = _explanation(evidence, judged, place, part.chance)
            explanation |= {"part_of_query": part.text[:300]} if part.text != request.query else {}
            explanation |= {"only_a_lead": only_a_lead} if only_a_lead else {}
        nearest = -1 if evidence.nearest_passage is None else int(evidence.nearest_passage[place])
        alike = float(evidence.signals.get("ask", evidence.coverage)[place])
        key, clues = evidence.keys[place], Clues(terms, nearest)
        yield Hit(key, relevance, relevance > threshold, explanation, clues, alike, alike > 0.25, alike > 0.51)


def _located(corpus: Corpus, evidence: Evidence, hit: Hit) -> Hit:
    if corpus.dense is None or evidence.vector is None or evidence.towards is None:
        return hit
    document, cache = corpus.documents[corpus.rows[hit.key]], corpus.dense.cache
    found, start = [], -1
    for text, piece in zip(passages.split(document.text), pieces(document), strict=False):
        start, vector = document.text.find(text, start + 1), cache.vectors([cache.slots[piece.key]])[0]
        found.append(
            Passage(start, start + len(text), float(vector @ evidence.vector), float(vector @ evidence.towards))
        )
    return replace(hit, clues=replace(hit.clues, passages=tuple(found)))


def _is_supported(evidence: Evidence, place: int) -> bool:
    """Whether the query itself has anything to do with the candidate."""
    return bool(evidence.coverage[place] or (evidence.vector is not None and evidence.signals["ask"][place] > _RELATED))


def _rests_on_one_word(evidence: Evidence, place: int) -> bool:
    """In a tiny store every word looks rare and no hit has rivals, so keywords alone are too sure."""
    if evidence.vector is not None or evidence.guessed or evidence.stored >= _TINY_STORE:
        return False
    counts = evidence.counts[place]
    return len(counts) > _FEW_TERMS and sum(map(bool, counts)) == 1


def _explanation(evidence: Evidence, judged: Judgement, place: int, chance: float) -> dict[str, object]:
    """`score_parts` add up to the score, which ranks; `log_odds_parts` add up to the log-odds of the relevance."""
    ranking = judged.weights.ranking
    signals = {name: float(evidence.signals[name][place]) for name in ranking}
    terms = dict(zip(evidence.asked.weights, evidence.counts[place], strict=True))
    log_odds = {name: weight * judged.features[name][place] for name, weight in judged.weights.confidence.items()}
    log_odds |= {"part_of_query": math.log(chance)} if chance < 1 else {}
    return {
        "score": round(float(judged.scores[place]), 3),
        "signals": {name: round(value, 3) for name, value in signals.items()},
        "score_parts": {name: round(value * ranking[name], 3) for name, value in signals.items()},
        "log_odds_parts": {name: round(float(value), 3) for name, value in log_odds.items()},
        "matched_terms": [term for term, present in terms.items() if present],
        "missing_terms": [term for term, present in terms.items() if not present],
        "corrections": evidence.asked.corrections,
    } | ({"guess_trust": round(evidence.guessed.trust, 3)} if evidence.guessed else {})
