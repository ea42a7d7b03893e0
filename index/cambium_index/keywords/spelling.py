"""A query's misspelt words are corrected to words that the documents use."""

import re
from collections.abc import Callable, Mapping
from itertools import islice

from rapidfuzz import process
from rapidfuzz.distance import OSA

from cambium_index.keywords import analysis

_PLAIN_WORD = re.compile(r"(?<![\w/.'’-])[A-Za-z][a-z]{3,}(?![\w/'’-]|\.\w)")
_TWO_SLIPS_FROM = 9  # letters
_MOST_CORRECTIONS = 16


def corrections(
    query: str,
    is_word: Callable[[str], bool],
    starting_with: Callable[[str], Mapping[str, int]],
    is_used: Callable[[str], bool],
) -> dict[str, str]:
    """Give the nearest word in use for each word of the query that `is_word` rejects.

    `starting_with` gives the indexed words that have a first letter, each with the number of documents that have it.
    """

    def nearest(word: str) -> str:
        slips, uses = 2 if len(word) >= _TWO_SLIPS_FROM else 1, starting_with(word[0])
        near = process.extract(word, uses.keys(), scorer=OSA.distance, score_cutoff=slips, limit=None)
        ranked = sorted((gap, -uses[known], known) for known, gap, _ in near if known not in analysis.STOP_WORDS)
        return next((known for _, _, known in ranked if is_used(known)), word)

    words = dict.fromkeys(word.lower() for word in _PLAIN_WORD.findall(query))
    unknown = (word for word in words if not (is_word(word) or any(map(is_word, _stems(word)))))
    return {word: known for word in islice(unknown, _MOST_CORRECTIONS) if (known := nearest(word)) != word}


def _stems(word: str) -> list[str]:
    """Give what a word may be an inflection of: "pinged" is no typo of "pinned"."""
    stems = [word.removesuffix(ending) for ending in ("s", "d", "ed", "ing") if word.endswith(ending)]
    return [stem for stem in stems if len(stem) >= 4]


def corrected(query: str, corrections: dict[str, str]) -> str:
    return _PLAIN_WORD.sub(lambda found: corrections.get(found[0].lower(), found[0]), query) if corrections else query
