"""This finds the values and names that a text shares with a file, and that have since left the file."""

import re

_TERM = re.compile(r"\w+(?:(?<=\d)[.,]\d\w*)*")
_NUMBER = re.compile(r"(\d{1,3}(?:[,_]\d{3})+|\d+)[A-Za-z]{0,3}")  # perhaps with a unit
_NAME = re.compile(r"\d|_|[a-z][A-Z]")
_CODE = re.compile(r"`([^`\n]+)`")
# A plain word is a value where it is all of a string, or all that is assigned.
_VALUE = re.compile(r"""(["'])(\w+)\1|^[ \t]*[\w.-]+[ \t]*[:=][ \t]*(\w+)[ \t\r]*$""", re.MULTILINE)
_MOST_LISTED = 3


def lost(text: str, before: bytes, now: bytes) -> list[str]:
    """Return the text's values and names that `before` has and `now` lacks, as the text spells them."""
    old, named = before.decode(errors="replace"), _terms(text)
    if not (shared := named.keys() & _terms(old).keys()):
        return []
    marked = _terms(" ".join([*_CODE.findall(text), *(quoted or bare for _, quoted, bare in _VALUE.findall(old))]))
    telling = [key for key, term in named.items() if key in shared and (key in marked or _NAME.search(term))]
    present = _terms(now.decode(errors="replace")) if telling else {}
    return [named[key] for key in telling if key not in present]


def listed(found: list[str]) -> str:
    return ", ".join(found[:_MOST_LISTED])


def _terms(text: str) -> dict[str, str]:
    """Return the spelling of each term, by a key that ignores case, units and the separators of thousands."""
    return {
        re.sub("[,_]", "", number[1]) if (number := _NUMBER.fullmatch(term)) else term.casefold(): term
        for term in dict.fromkeys(_TERM.findall(text))
    }
