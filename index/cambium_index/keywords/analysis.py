"""Text to keyword terms: stems, the parts and the whole of identifiers, versions, and pairs of CJK characters."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import Generic, TypeVar

import regex
from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

T = TypeVar("T")

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_LETTERS = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+"
_RUN = regex.compile(rf"(?V1)([{_UNSPACED}]+)|({_LETTERS}(?:[._\-/:\\]+{_LETTERS})*(?:\+\+|\#(?!\w))?)")
_VERSION = re.compile(r"(?<![\d.])[vV]?(\d+(?:\.\d+)+)")
_PART = regex.compile(r"\p{Lu}{2,}s(?!\p{Ll})|\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{Lm}\p{M}]+|\p{N}+")
_JOINERS = re.compile(r"[._\-/:\\]+")
_CONTRACTION = re.compile(r"(?i)(?<=\w)(?:n['’]t|['’](?:s|re|ve|ll|d|m))\b")
_WORD = regex.compile(r"\p{Lu}?\p{Ll}{3,}")
_SEGMENT_BREAKS = re.compile(r"[./:\\ ]+")
_EDGE_PUNCTUATION = "\"'`()[]{},.?!:;"
_LONGEST_TERM = 80
_MEMO_ENTRIES = 300_000

# "no" and "not" stay: they change what a rule says.
STOP_WORDS = frozenset(
    """a about after again all also am an and any anyone anything are as at be because been before being both but by ca
    can could did do does doing for from get gets got had has have having he hello her here hey hi him his how i if in
    into is it its just me might my of on onto or other our ours please really she should so some someone something
    such than thanks that the their them then there these they this those to too us very was we were what when where
    whether which while who whom why will with wo would you your""".split()  # noqa: SIM905
)
_STEMMER = TextAnalyzerBuilder(Tokenizer.raw()).filter(Filter.ascii_fold()).filter(Filter.stemmer("english")).build()


class _Memo(dict[str, T], Generic[T]):
    """Most tokens repeat, and a plain lookup keeps the analysis of a large store to a fraction of a second."""

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, token: str) -> T:
        if len(self) > _MEMO_ENTRIES:
            self.clear()
        value = self[token] = self._compute(token)
        return value


def terms(text: str) -> list[str]:
    return list(chain.from_iterable(map(_TERMS.__getitem__, text.split())))


def words(text: str) -> Iterator[str]:
    """The plain words, in lower case and unstemmed: what a misspelling can be corrected to."""
    return chain.from_iterable(map(_WORDS.__getitem__, text.split()))


def forget() -> None:
    """After a large store, the memos hold tens of megabytes that no query needs."""
    for memo in (_TERMS, _WORDS, _STEMS):
        memo.clear()


def _token_terms(token: str) -> tuple[str, ...]:
    word = token.strip(_EDGE_PUNCTUATION)
    if word != token:
        return _TERMS[word]
    if word.isascii() and word.isalpha() and word[1:].islower():
        return () if word.lower() in STOP_WORDS else (_STEMS[word.lower()],)
    found: list[str] = []
    text = _CONTRACTION.sub("", unicodedata.normalize("NFKC", token))
    # `regex` would hand over the interpreter lock at each call, and getting it back costs more than the match.
    for unspaced, compound in _RUN.findall(text, concurrent=False):
        if unspaced:
            found += [*unspaced, *(first + second for first, second in pairwise(unspaced))]
        else:
            found += _compound_terms(compound)
    return tuple(found)


def _compound_terms(compound: str) -> list[str]:
    if compound[-1] in "+#":  # C++, C#
        *before, last = _JOINERS.split(compound)
        return [*chain.from_iterable(map(_compound_terms, before)), last.casefold()[:_LONGEST_TERM]]
    found = []
    # A version is never split into its numbers, or 3.11.4 would match 3.4.11; it also matches its release line.
    for version in _VERSION.findall(compound):
        numbers = version.split(".")[:4]
        found += [".".join(numbers[:length])[:_LONGEST_TERM] for length in range(2, len(numbers) + 1)]
    rest = _VERSION.sub(" ", compound) if found else compound
    parts = [part.casefold() for part in _PART.findall(rest, concurrent=False)]
    spellings = [part for part in parts if part not in STOP_WORDS]
    if len(parts) > 1:
        # Joined up, snake_case, camelCase and kebab-case meet; so does each segment of a path or a dotted name.
        segments = [*_SEGMENT_BREAKS.split(rest), *([] if found else [rest])]
        joined = dict.fromkeys(_JOINERS.sub("", segment).casefold() for segment in segments)
        spellings += [whole for whole in joined if whole and whole not in parts]
    return found + [_STEMS[spelling] for spelling in spellings]


_STEMS = _Memo(lambda word: "".join(_STEMMER.analyze(word[:_LONGEST_TERM])))
_TERMS = _Memo(_token_terms)
_WORDS = _Memo(
    lambda token: tuple(word.lower() for word in _WORD.findall(unicodedata.normalize("NFC", token), concurrent=False))
)
