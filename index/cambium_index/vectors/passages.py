"""Long text is cut into passages that a small encoder can take in."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import xxhash

from cambium_index.document import Document

WHOLE = 700  # characters: up to here a text is one passage
_WINDOW = 450
_SHORTEST_PARAGRAPH = 40
_LONGEST_HEADING = 200
_SHORT_NOTE = 300
_HEADING_AS_CONTEXT = 120
_TOPIC_CHARACTERS = 100
_PARAGRAPH_END = re.compile(r"(?<=[.!?])[ \t\r]*\n[ \t\r]*\n\s*")
_LINK = re.compile(r"!?\[([^\[\]\n]*)\]\([^()\n]*\)")
_MARKUP = re.compile(r"https?://\S+|</\w+>|<\w+(?: \w+=[^<>\n]*| ?/)>|:\w+(?::\w+)?:(?=`)|```\w*|[`*]+|[-=~^:|]{3,}")
_BREAKS = (re.compile(r"(?<=[.!?])\s+|\n\s*|(?<=[。！？])"), re.compile(r"\s+"))


class Piece(NamedTuple):
    """A piece is one text to embed: a passage with its context, or an ask."""

    key: int
    text: str
    is_ask: bool
    start: int = 0  # of the passage, in the document's text
    end: int = 0


def pieces(document: Document) -> list[Piece]:
    """Give a document's passages, each under its heading and over its topics, and then its asks."""
    text, found = document.text, list[Piece]()
    title = heading(text)[:_HEADING_AS_CONTEXT]
    topics = " ".join(document.topics)[:_TOPIC_CHARACTERS]
    for start, end in spans(text):
        embedded = "\n".join(filter(None, (title if found else "", text[start:end], topics)))
        embedded = _without_markup(embedded).strip() or embedded
        found.append(Piece(text_key(embedded, False), embedded, False, start, end))
    return found + [Piece(text_key(ask, True), ask, True) for ask in document.asks]


def text_key(text: str, is_ask: bool) -> int:
    return xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass"), is_ask)


def spans(text: str) -> list[tuple[int, int]]:
    """Give the start and end of each passage. A paragraph stands alone, or the talk around a fact drowns it."""
    found, start = [], -1
    for passage in split(text):
        start = text.find(passage, start + 1)
        found.append((start, start + len(passage)))
    return found


def split(text: str) -> list[str]:
    if len(text) <= WHOLE:
        return [text]
    return [passage for paragraph in _paragraphs(text) for passage in _windows(paragraph) if passage] or [""]


def heading(text: str) -> str:
    """Give the first line, if more follows and it is not simply a note's first sentence."""
    line, _, rest = text[: 2 * _LONGEST_HEADING].lstrip().partition("\n")
    ending = line.rstrip()[-1:]
    stands_apart = not rest.partition("\n")[0].strip() or ending == "?" or (ending != "." and len(text) > _SHORT_NOTE)
    return line.strip() if rest.strip() and len(line) <= _LONGEST_HEADING and stands_apart else ""


def _without_markup(text: str) -> str:
    """Take out addresses, tags and marks, which use up a small encoder's attention and say nothing."""
    return re.sub(r"[ \t]+", " ", _MARKUP.sub("", _LINK.sub(r"\1", text)))


def _paragraphs(text: str) -> Iterator[str]:
    start = 0
    for gap in _PARAGRAPH_END.finditer(text):
        if min(gap.start() - start, len(text) - gap.end()) >= _SHORTEST_PARAGRAPH:
            yield text[start : gap.start()]
            start = gap.end()
    yield text[start:]


def _windows(text: str) -> Iterator[str]:
    """Neighbours overlap by a sentence, so that no fact is cut in two."""
    start = 0
    while len(text) > WHOLE and len(text) - start > _WINDOW * 4 // 3:
        end = _last_break(text, start + _WINDOW // 2, start + _WINDOW)
        yield text[start:end].strip()
        sentences = [found.end() for found in _BREAKS[0].finditer(text, end - _WINDOW // 3, end)]
        start = next((sentence for sentence in sentences if sentence < end), end)
    yield text[start:].strip()


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if found := [match.end() for match in pattern.finditer(text, earliest, latest)]:
            return found[-1]
    return latest
