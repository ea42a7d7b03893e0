"""A query's hits, best first, each with its relevance."""

from cambium_index.document import Filter, Hit
from cambium_index.scoring import confidence
from cambium_index.scoring.corpus import Corpus
from cambium_index.scoring.evidence import Evidence, QueryEncoder, gather
from cambium_models.calibration import Calibration


def rank(
    corpus: Corpus,
    query: str,
    encoder: QueryEncoder | None,
    calibration: Calibration,
    wanted: Filter,
    threshold: float,
    limit: int,
    *,
    guess: str = "",
    explain: bool = False,
) -> list[Hit]:
    allowed = corpus.allowed(wanted)
    named = sorted(corpus.documents[row].key for row in corpus.named_by(query) if allowed is None or allowed[row])
    hits = [Hit(key, 1.0, True, {"named": "the query gives its id"} if explain else {}) for key in named]
    evidence = gather(corpus, query, encoder, wanted)
    if evidence.keys:
        judged = confidence.judge(evidence, calibration)
        for place in judged.order[:limit]:
            if evidence.keys[place] not in named:
                relevance = float(judged.relevance[place])
                explanation = _explanation(evidence, judged, calibration, place) if explain else {}
                hits.append(Hit(evidence.keys[place], relevance, relevance > threshold, explanation))
    return hits[:limit]


def _explanation(
    evidence: Evidence, judged: confidence.Judgement, calibration: Calibration, place: int
) -> dict[str, object]:
    """`score_parts` add up to the score, which ranks; `log_odds_parts` add up to the log-odds of the relevance."""
    signals = {name: float(evidence.signals[name][place]) for name in calibration.ranking}
    terms = dict(zip(evidence.terms, evidence.counts[place], strict=True))
    return {
        "score": round(float(judged.scores[place]), 3),
        "signals": {name: round(value, 3) for name, value in signals.items()},
        "score_parts": {name: round(value * calibration.ranking[name], 3) for name, value in signals.items()},
        "log_odds_parts": {
            name: round(weight * float(judged.features[name][place]), 3)
            for name, weight in calibration.confidence.items()
        },
        "matched_terms": [term for term, present in terms.items() if present],
        "missing_terms": [term for term, present in terms.items() if not present],
        "corrections": evidence.corrections,
    }
