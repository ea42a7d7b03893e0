"""Corrects a query's misspelt words to words that the documents use."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from itertools import islice

from rapidfuzz import process
from rapidfuzz.distance import OSA

from cambium_index.keywords import analysis

_PLAIN_WORD = re.compile(r"(?<![\w/.'’-])[A-Za-z][a-z]{3,}(?![\w/'’-]|\.\w)")
_TWO_SLIPS_FROM = 9  # letters
_MOST_CORRECTIONS = 16


class Speller:
    def __init__(self, uses: Mapping[str, int] | None = None) -> None:
        self.uses: Counter[str] = Counter(uses)  # words are never dropped, so new ones are always at the end
        self._by_initial: defaultdict[str, list[str]] = defaultdict(list)
        self._sorted = 0

    def add(self, text: str) -> None:
        self.uses.update(analysis.words(text))

    def remove(self, text: str) -> None:
        self.uses.subtract(analysis.words(text))

    def corrections(self, query: str, is_word: Callable[[str], bool]) -> dict[str, str]:
        """The nearest known word for each word of the query that `is_word` rejects."""
        if self._sorted < len(self.uses):
            for word in islice(self.uses, self._sorted, None):
                self._by_initial[word[0]].append(word)
            self._sorted = len(self.uses)
        words = dict.fromkeys(word.lower() for word in _PLAIN_WORD.findall(query))
        unknown = (word for word in words if not self.uses[word] and not any(map(is_word, _forms(word))))
        return {word: nearest for word in islice(unknown, _MOST_CORRECTIONS) if (nearest := self._nearest(word))}

    def _is_target(self, word: str) -> bool:
        return self.uses[word] > 0 and word not in analysis.STOP_WORDS

    def _nearest(self, word: str) -> str:
        slips = 2 if len(word) >= _TWO_SLIPS_FROM else 1
        near = process.extract(word, self._by_initial[word[0]], scorer=OSA.distance, score_cutoff=slips, limit=None)
        ranked = sorted((distance, -self.uses[known], known) for known, distance, _ in near if self._is_target(known))
        return ranked[0][2] if ranked else ""


def _forms(word: str) -> list[str]:
    """The word, and what it may be an inflection of: "pinged" is no typo of "pinned"."""
    stems = [word.removesuffix(ending) for ending in ("s", "d", "ed", "ing") if word.endswith(ending)]
    return [word, *(stem for stem in stems if len(stem) >= 4)]


def corrected(query: str, corrections: dict[str, str]) -> str:
    return _PLAIN_WORD.sub(lambda found: corrections.get(found[0].lower(), found[0]), query) if corrections else query
