"""Corrects a query's misspelt words to words that the documents use."""

import re
from collections.abc import Callable, Mapping
from itertools import islice

from rapidfuzz import process
from rapidfuzz.distance import OSA

from cambium_index.keywords import analysis

_PLAIN_WORD = re.compile(r"(?<![\w/.'’-])[A-Za-z][a-z]{3,}(?![\w/'’-]|\.\w)")
_TWO_SLIPS_FROM = 9  # letters
_MOST_CORRECTIONS = 16


class Speller:
    def __init__(self, starting_with: Callable[[str], Mapping[str, int]]) -> None:
        """`starting_with` gives the documents' words that have a first letter, and how often each is used."""
        self._starting_with = starting_with

    def corrections(self, query: str, is_word: Callable[[str], bool]) -> dict[str, str]:
        """The nearest known word for each word of the query that `is_word` rejects."""
        words = dict.fromkeys(word.lower() for word in _PLAIN_WORD.findall(query))
        rejected = (word for word in words if not any(map(is_word, _forms(word))))
        unknown = (word for word in rejected if word not in self._starting_with(word[0]))
        return {word: nearest for word in islice(unknown, _MOST_CORRECTIONS) if (nearest := self._nearest(word))}

    def _nearest(self, word: str) -> str:
        slips = 2 if len(word) >= _TWO_SLIPS_FROM else 1
        uses = self._starting_with(word[0])
        near = process.extract(word, uses.keys(), scorer=OSA.distance, score_cutoff=slips, limit=None)
        ranked = sorted((gap, -uses[known], known) for known, gap, _ in near if known not in analysis.STOP_WORDS)
        return ranked[0][2] if ranked else ""


def _forms(word: str) -> list[str]:
    """The word, and what it may be an inflection of: "pinged" is no typo of "pinned"."""
    stems = [word.removesuffix(ending) for ending in ("s", "d", "ed", "ing") if word.endswith(ending)]
    return [word, *(stem for stem in stems if len(stem) >= 4)]


def corrected(query: str, corrections: dict[str, str]) -> str:
    return _PLAIN_WORD.sub(lambda found: corrections.get(found[0].lower(), found[0]), query) if corrections else query
