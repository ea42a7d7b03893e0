"""This marks the words of a text that another text lacks."""

import re
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

Run = tuple[str, bool]  # some text, and whether it differs

_WORD_OR_GAP = re.compile(r"\w+|\W+")
_SHOWN_WHOLE = 1_200  # characters
_CONTEXT = 120
_EXACTLY_COMPARED = 1_000  # words and gaps; beyond that, the commonest are passed over, or it takes seconds


def marked(text: str, other: str) -> list[Run]:
    """A long text is cut where the two agree, so that a difference shows wherever it is."""
    runs = _runs(_WORD_OR_GAP.findall(text), _WORD_OR_GAP.findall(other))
    if len(text) <= _SHOWN_WHOLE:
        return runs
    return [(_cut(run, _SHOWN_WHOLE // 2 if differs else _CONTEXT), differs) for run, differs in runs]


def _runs(words: list[str], others: list[str]) -> list[Run]:
    start = _shared_start(words, others)
    end = _shared_start(words[start:][::-1], others[start:][::-1])
    middle, other_middle = words[start : len(words) - end], others[start : len(others) - end]
    is_long = max(len(middle), len(other_middle)) > _EXACTLY_COMPARED
    changes = SequenceMatcher(None, middle, other_middle, autojunk=is_long).get_opcodes()
    inner = [(middle[first:last], change != "equal") for change, first, last, _, _ in changes]
    runs = [(words[:start], False), *inner, (words[len(words) - end :], False)]
    return [("".join(run), differs) for run, differs in runs if run]


def _shared_start(words: list[str], others: list[str]) -> int:
    return sum(takewhile(bool, map(eq, words, others)))


def _cut(run: str, kept: int) -> str:
    return run if len(run) <= 3 * kept else f"{run[:kept]} […] {run[-kept:]}"
