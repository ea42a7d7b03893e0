"""Decides which of a model's asks are worth keeping."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cambium.base import limits
from cambium.enrich.prompt import prompt_for
from cambium.notes.items import Item
from cambium.notes.secret_check import secret_kinds
from cambium.runtime import documents
from cambium_index.document import Filter
from cambium_index.scoring.candidates import QueryEncoder, retrieve
from cambium_index.storage.corpus import Corpus

MOST_ASKS = 5
_FEWEST_LETTERS = 4
_GARBLED = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffd]")
_ABOUT_THE_PROMPT = re.compile(r"(?i)\b(?:the|this) (note|text above|problem above)\b")
_MARGIN = 0.1  # by which a rival must lead, since an ask helps most where its item is a close second
_UNRELATED = 0.1  # by meaning; by keyword, a good ask may have nothing in common with its item


class Fit(NamedTuple):
    own: float
    rival: float  # of the best other item
    by_meaning: bool


def well_formed(item: Item, asks: Iterable[str], dropped: Counter[str]) -> list[str]:
    """The distinct ones that could be someone's query. It counts the others in `dropped`, by reason."""
    prompt = _words(prompt_for([item]))
    kept: dict[str, str] = {}
    for ask in asks:
        if len(kept) == MOST_ASKS:
            break
        if fault := _fault(ask, item, prompt):
            dropped[fault] += 1
        else:
            kept.setdefault(_words(ask), ask)
    return list(kept.values())


def fitting(
    corpus: Corpus, encoder: QueryEncoder | None, found: Mapping[str, list[str]]
) -> tuple[dict[str, list[str]], Counter[str]]:
    """Of the asks by item, those that point at their own item; and how many did not, by reason."""
    uses = Counter(_words(ask) for asks in found.values() for ask in asks)
    kept: dict[str, list[str]] = {item_id: [] for item_id in found}
    dropped: Counter[str] = Counter()
    for item_id, asks in found.items():
        for ask in asks:
            own, rival, by_meaning = fit(corpus, encoder, item_id, ask)
            if rival > own + _MARGIN:
                dropped["fits_another_item"] += 1
            elif (by_meaning and own < _UNRELATED) or (uses[_words(ask)] > 1 and own <= rival):
                dropped["off_topic"] += 1
            else:
                kept[item_id].append(ask)
    return kept, dropped


def fit(corpus: Corpus, encoder: QueryEncoder | None, item_id: str, ask: str) -> Fit:
    """By likeness and not by relevance, which sinks for every item when the words differ."""
    own_row = documents.without_history(Filter(keys=frozenset([item_id])))
    found = retrieve(corpus, ask, encoder, wanted=own_row)[0]
    own, rivals = found.likeness[found.passes_filter], found.likeness[found.is_rival & ~found.passes_filter]
    return Fit(float(own.max(initial=0)), float(rivals.max(initial=0)), found.vector is not None)


def _fault(ask: str, item: Item, prompt: str) -> str:
    is_text = sum(map(str.isalpha, ask)) >= _FEWEST_LETTERS and not _GARBLED.search(ask)
    if len(ask) > limits.ASK_CHARACTERS or not is_text:
        return "malformed"
    if secret_kinds(ask):
        return "holds_a_secret"
    if _words(ask) in prompt:
        return "copied"
    is_about_the_prompt = (named := _ABOUT_THE_PROMPT.search(ask)) and named[1].lower() not in item.content.lower()
    return "off_topic" if is_about_the_prompt else ""


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
