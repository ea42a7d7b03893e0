"""Long text cut into passages that a small encoder can take in."""

import re

_WHOLE = 700  # characters: up to here a text is one passage
_WINDOW = 450
_BREAKS = (re.compile(r"(?<=[.!?])\s+|\n\s*|(?<=[。！？])"), re.compile(r"\s+"))


def split(text: str) -> list[str]:
    """Passages in order, each a slice of the text. Neighbours overlap by a sentence, so that no fact is cut in two."""
    if len(text) <= _WHOLE:
        return [text]
    passages = []
    start = 0
    while len(text) - start > _WINDOW * 4 // 3:
        end = _last_break(text, start + _WINDOW // 2, start + _WINDOW)
        passages.append(text[start:end].strip())
        sentences = [found.end() for found in _BREAKS[0].finditer(text, end - _WINDOW // 3, end)]
        start = next((sentence for sentence in sentences if sentence < end), end)
    passages.append(text[start:].strip())
    return [passage for passage in passages if passage] or [""]


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        if found := [match.end() for match in pattern.finditer(text, earliest, latest)]:
            return found[-1]
    return latest
