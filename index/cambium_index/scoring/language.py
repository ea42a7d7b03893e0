"""This tells text that an English model cannot read. To such a model, all text in another language sounds alike."""

import re
from collections.abc import Callable
from functools import cache

import regex
from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from cambium_index.keywords import analysis

_PLAIN_WORD = re.compile(r"(?<![\w/.=-])[^\W\d_]{2,}(?![\w/=-]|\.\w)")
_LETTER = regex.compile(r"\p{L}")
_NOT_LATIN = regex.compile(r"(?V1)[\p{L}--\p{Latin}]")
_LANGUAGES = ("german", "french", "spanish", "portuguese", "italian", "dutch", "russian")
_FEWEST_WORDS = 3
_ENGLISH_SHARE = 0.15  # of words that are stop words; English prose has about three times that


def is_in_another_script(text: str) -> bool:
    return not text.isascii() and 3 * len(_NOT_LATIN.findall(text)) > len(_LETTER.findall(text))


def is_unfamiliar(text: str, knows: Callable[[str], bool]) -> bool:
    """Tell whether it has few English stop words, and the model does not know most of it. A list of names may too."""
    if is_in_another_script(text):
        return True
    words = _PLAIN_WORD.findall(text[:500])
    english = sum(word.lower() in analysis.STOP_WORDS for word in words)
    if len(words) < _FEWEST_WORDS or english > _ENGLISH_SHARE * len(words):
        return False
    return 2 * sum(len(word) for word in words if not (knows(word) or knows(word.lower()))) > sum(map(len, words))


def without_stop_words(query: str) -> str:
    """Take out other languages' stop words, which keyword analysis would take for rare terms."""
    return _PLAIN_WORD.sub(lambda word: word[0] if _stop_filter().analyze(word[0]) else "", query).strip() or query


@cache
def _stop_filter() -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.raw()).filter(Filter.lowercase())
    for language in _LANGUAGES:
        builder = builder.filter(Filter.stopword(language))
    return builder.build()
