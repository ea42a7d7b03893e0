"""This gathers what the search page shows: what an agent would be told, and why. It counts no recall."""

import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cambium.base import limits
from cambium.base.errors import CambiumError, Refusal
from cambium.following import attachments
from cambium.following.generated import generated_asks
from cambium.notes.items import SCOPES, ScopedItem
from cambium.recall import feedback, pipeline
from cambium.recall.reply import RecallReply, Result, WeakMatch
from cambium.runtime.call import Call
from cambium.servers.ui.browsing import Context, Query, chosen
from cambium.stores.catalog import Catalog
from cambium_index.keywords import analysis

_MOST_WORDS = 20
_PUNCTUATION = "".join(set(string.punctuation) - set("+#_"))
# A calibration chooses its own parts; one that is not listed here is shown under its name.
LABELS = {
    "keywords": "Keyword match",
    "pairs": "Your words side by side",
    "passage": "Meaning of its closest passage",
    "ask": "Meaning of its closest ask or passage",
    "whole": "Meaning of the whole item",
    "has_asks": "Correction for having asks",
    "bias": "Starting point for every item",
    "score": "Strength of the match",
    "behind_best": "Distance behind the best hit",
    "runners_up": "How well other items match",
    "expected_score": "What an answer should score",
    "query_length": "Length of the query",
    "store_size": "Size of the store",
    "full_coverage": "Share of your words that it has",
    "both_legs": "Overlap of keywords and meaning",
    "close_rivals": "Other items that match nearly as well",
    "manual": "It is a section of the docs",
    "manual_score": "Strength of the match, for a section",
    "manual_rivals": "Other sections may answer too",
    "guess_score": "How much of the match is your guess",
    "part_of_query": "It matches one part of a long query",
    "guess_keywords": "Keywords that your guess adds",
    "guess_pairs": "Words of your guess side by side",
    "guess_passage": "Your guess and its closest passage",
    "guess_ask": "Your guess and its asks or passages",
    "guess_whole": "Your guess and the whole item",
    "guess_trust": "Correction for having a guess",
    "guess_echo": "Your guess repeats the query",
}
# For an item with no asks, the index measures its closest passage in their place.
_STAND_INS = {"ask": "passage", "guess_ask": "guess_passage"}


class ScorePart(NamedTuple):
    """This is one term of a sum."""

    label: str
    value: float
    share: float  # of the largest part, from 0 to 1


@dataclass(frozen=True)
class Explanation:
    """This is what the page shows under "Why this answer"."""

    named: bool  # the query gives the item's id or its file, so nothing was scored
    part_of_query: str  # if it matched one part of a long query
    only_a_lead: str  # why, if its score was held down
    found: list[str]
    missing: list[str]
    corrections: Mapping[str, str]
    rank_parts: list[ScorePart]
    confidence_parts: list[ScorePart]


def explained(query: str, figures: Mapping[str, Any], *, has_asks: bool = True) -> Explanation:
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
    rank = dict(figures.get("score_parts", {}))
    for name in () if has_asks else rank.keys() & _STAND_INS:
        rank[_STAND_INS[name]] = rank.get(_STAND_INS[name], 0) + rank.pop(name)
    return Explanation(
        named="named" in figures,
        part_of_query=figures.get("part_of_query", ""),
        only_a_lead=figures.get("only_a_lead", ""),
        found=found[:_MOST_WORDS],
        missing=missing[:_MOST_WORDS],
        corrections=corrections,
        rank_parts=_parts(rank),
        confidence_parts=_parts(figures.get("log_odds_parts", {})),
    )


def _parts(values: Mapping[str, float]) -> list[ScorePart]:
    largest = max(map(abs, values.values()), default=0.0)
    return [
        ScorePart(LABELS.get(name, name.replace("_", " ").capitalize()), value, abs(value) / largest)
        for name, value in sorted(values.items(), key=lambda pair: -pair[1])
        if round(value, 1)  # as it is shown
    ]


def search(call: Call, query: Query) -> Context:
    """With `gap`, the person is looking for the item that answers that question."""
    text, guess, scope = query.get("q", ""), query.get("guess", ""), chosen(query, "scope", "auto", *SCOPES)
    if not text.strip():
        return {"scope": scope, "reply": None}
    try:
        limits.checked_query(text)
        limits.checked_guess(guess)
    except CambiumError as error:
        raise Refusal("bad_query", str(error)) from None

    def find(within: str) -> RecallReply:
        only = pipeline.filters(call, within)
        return pipeline.find(call, text, None, only, explain=True, count=False, guess=guess, judge=True)

    def row(hit: Result | WeakMatch, held: ScopedItem) -> Context:
        explanation = explained(text, hit.get("explanation", {}), has_asks=_has_asks(held))
        return {
            **hit,
            "held": held,
            "explanation": explanation,
            "terms": set(analysis.terms(" ".join([text, *explanation.corrections.values()]))),
            "refuted": hit not in reply["results"] and feedback.is_refuted(call, held.item, text),
        }

    def rows(hits: list[Result] | list[WeakMatch]) -> list[Context]:
        return [row(hit, held) for hit in hits if (held := catalog.get(hit["id"]))]

    reply = find(scope)
    elsewhere = find("auto")["results"] if scope != "auto" and not reply["results"] else []
    catalog = call.space.catalog()
    return {
        "scope": scope,
        "reply": reply,
        "answers": rows(reply["results"]),
        "leads": rows(reply["weak_matches"]),
        "answered_in": list(dict.fromkeys(result["scope"] for result in elsewhere)),
        "retired": _retired_by_id(catalog, text),
        "ask": feedback.gist(query.get("gap") or text),
    }


def _has_asks(held: ScopedItem) -> bool:
    return bool(held.item.asks or generated_asks(held.item))


def _retired_by_id(catalog: Catalog, text: str) -> list[ScopedItem]:
    """The index holds only active items."""
    names = dict.fromkeys([text, text.strip(), *(word.strip(string.punctuation) for word in text.split())])
    named = filter(None, map(catalog.get, filter(None, names)))
    return [held for held in named if held.item.status not in ("active", attachments.STATUS)]
