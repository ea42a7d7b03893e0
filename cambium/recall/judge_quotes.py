"""This finds where a model's quote stands in an item. Words must agree, while spacing, case and markup need not."""

import re
from collections.abc import Iterator, Sequence
from unicodedata import normalize

from cambium.notes.secret_check import MASK

Span = tuple[int, int]

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han, where each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f])+")
# These are the words that a reader does not see: a link's target, a tag, an entity, and a role's name.
_UNSEEN = re.compile(r"(?<=\])(?:\([^()\s]*\)|\[[^\[\]\n]*\])|<[^<>\n]*>|&#?\w+;|:[\w:]{1,20}:(?=`)|\{\w+\}(?=`)")
_OMISSION = re.compile(rf"\[…[^\]\n]*\]|\.\.\.|…|{re.escape(MASK)}")
_SENTENCE_END = re.compile(r"(?<=[.!?:])\s+|\n\s*\n")
_FEWEST_WORDS = 3
_FEWEST_WORDS_OF_A_PART = 6
_MOST_PARTS = 4
_FEWEST_LETTERS = 8
_LONGEST = 600  # characters


def locate(quote: str, text: str) -> Span | None:
    """Return where the quote stands in the text, or None.

    A quote may leave words out if it marks them with dots. If it joins sentences that stand apart, the longest counts.
    """
    sentences = sorted(_SENTENCE_END.split(quote), key=len, reverse=True)[:_MOST_PARTS]
    parts = (part for part in sentences if part != quote and len(_WORD.findall(part)) >= _FEWEST_WORDS_OF_A_PART)
    return next(filter(None, (_whole(part, text) for part in (quote, *parts))), None)


def _whole(quote: str, text: str) -> Span | None:
    for wanted, searched in ((quote, text), (_as_seen(quote), _as_seen(text))):
        pieces = [words for piece in _OMISSION.split(wanted) if (words := list(map(_plain, _WORD.findall(piece))))]
        if not any(map(_is_telling, pieces)):
            continue
        spans = list(_in_order(pieces, searched))
        if len(spans) == len(pieces):
            start, end = spans[0][0], spans[-1][1]
            if end - start > _LONGEST:
                start, end = max(spans, key=lambda span: span[1] - span[0])
            return _with_punctuation(text, start, end)
    return None


def _in_order(pieces: Sequence[list[str]], text: str) -> Iterator[Span]:
    found = list(_WORD.finditer(text))
    line = f" {' '.join(_plain(word[0]) for word in found)} "
    at = 0
    for piece in pieces:
        if (at := line.find(joined := f" {' '.join(piece)} ", at)) < 0:
            return
        first = line.count(" ", 0, at)
        yield found[first].start(), found[first + len(piece) - 1].end()
        at += len(joined) - 1


def _with_punctuation(text: str, start: int, end: int) -> Span:
    """Widen a span to the marks that touch it, such as an option's dashes or a full stop."""
    if end - start > _LONGEST:
        end = max(text.rfind(" ", start, start + _LONGEST), start + _LONGEST // 2)
    while start and not (text[start - 1].isspace() or text[start - 1].isalnum() or text[start - 1] in "。、，"):
        start -= 1
    while end < len(text) and not (text[end].isspace() or text[end].isalnum()):
        end += 1
    return start, end


def _is_telling(words: list[str]) -> bool:
    """A value or a name may be a whole answer, but a short word or two stand in any text."""
    letters = "".join(words)
    return len(words) >= _FEWEST_WORDS or len(letters) >= _FEWEST_LETTERS or any(map(str.isdigit, letters))


def _as_seen(text: str) -> str:
    return _UNSEEN.sub(lambda unseen: " " * len(unseen[0]), text)


def _plain(word: str) -> str:
    return normalize("NFKC", word).casefold().replace(" ", "")
