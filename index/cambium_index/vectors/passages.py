"""Long text cut into passages that a small encoder can take in."""

import re
from collections.abc import Iterator

WHOLE = 700  # characters: up to here a text is one passage
_WINDOW = 450
_SHORTEST_PARAGRAPH = 40
_LONGEST_HEADING = 200
_SHORT_NOTE = 300
_HEADING_AS_CONTEXT = 120
_PARAGRAPH_END = re.compile(r"(?<=[.!?])[ \t\r]*\n[ \t\r]*\n\s*")
_BREAKS = (re.compile(r"(?<=[.!?])\s+|\n\s*|(?<=[。！？])"), re.compile(r"\s+"))


def split(text: str) -> list[str]:
    """Passages in order, each a slice of the text. A paragraph stands alone, or the talk around a fact drowns it."""
    if len(text) <= WHOLE:
        return [text]
    return [passage for paragraph in _paragraphs(text) for passage in _windows(paragraph) if passage] or [""]


def in_context(text: str) -> list[str]:
    """The passages as they are embedded: each under the text's heading, if it has one."""
    first, *others = split(text)
    title = heading(text)[:_HEADING_AS_CONTEXT] if others else ""
    return [first, *(f"{title}\n{passage}" if title else passage for passage in others)]


def heading(text: str) -> str:
    """The first line, if more follows and it is not simply a note's first sentence."""
    line, _, rest = text[: 2 * _LONGEST_HEADING].lstrip().partition("\n")
    ending = line.rstrip()[-1:]
    stands_apart = not rest.partition("\n")[0].strip() or ending == "?" or (ending != "." and len(text) > _SHORT_NOTE)
    return line.strip() if rest.strip() and len(line) <= _LONGEST_HEADING and stands_apart else ""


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
