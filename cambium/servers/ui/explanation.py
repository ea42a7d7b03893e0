"""Why a hit ranked and scored as it did, for someone who has not read how the index works."""

import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cambium_index.keywords import analysis

_MOST_WORDS = 20
_PUNCTUATION = "".join(set(string.punctuation) - set("+#_"))
# A calibration chooses its own parts; one that is not listed here is shown under its name.
_LABELS = {
    "keywords": "Keyword match",
    "pairs": "Your words side by side",
    "passage": "Meaning of its closest passage",
    "ask": "Meaning of its closest ask",
    "whole": "Meaning of the whole item",
    "has_asks": "Correction for having asks",
    "bias": "Starting point for every item",
    "score": "Strength of the match",
    "behind_best": "Distance behind the best hit",
    "runners_up": "How well other items match",
    "expected_score": "How well an answer to such a query should match",
    "query_length": "Length of the query",
    "store_size": "Size of the store",
    "full_coverage": "Share of your words that it has",
    "both_legs": "Overlap of keywords and meaning",
}


class Part(NamedTuple):
    label: str
    value: float
    share: float  # of the largest part, from 0 to 1


@dataclass(frozen=True)
class Explanation:
    named: bool  # the query is the item's id, so nothing was scored
    found: list[str]
    missing: list[str]
    corrections: Mapping[str, str]
    rank_parts: list[Part]
    confidence_parts: list[Part]


def explained(query: str, figures: Mapping[str, Any]) -> Explanation:
    """The index speaks of stems, so they are traced back to the words that were typed."""
    corrections = figures.get("corrections", {})
    matched, unmatched = set(figures.get("matched_terms", ())), set(figures.get("missing_terms", ()))
    found, missing = [], []
    typed = (token.strip(_PUNCTUATION) for token in query.split())
    for word in dict.fromkeys(corrections.get(word.lower(), word) for word in typed):
        terms = analysis.terms(word)
        if matched.intersection(terms):
            found.append(f"{word} (in part)" if unmatched.intersection(terms) else word)
        elif unmatched.intersection(terms):
            missing.append(word)
    return Explanation(
        named="named" in figures,
        found=found[:_MOST_WORDS],
        missing=missing[:_MOST_WORDS],
        corrections=corrections,
        rank_parts=_parts(figures.get("score_parts", {})),
        confidence_parts=_parts(figures.get("log_odds_parts", {})),
    )


def _parts(values: Mapping[str, float]) -> list[Part]:
    largest = max(map(abs, values.values()), default=0.0)
    return [
        Part(_LABELS.get(name, name.replace("_", " ").capitalize()), value, abs(value) / largest)
        for name, value in sorted(values.items(), key=lambda pair: -pair[1])
        if value
    ]
