"""An item's version is a short digest of each field that people edit.

It is computed and never stored, so it is right whoever edits the file. It also tells which fields have changed since,
which is all that merging two edits needs.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from cambium.base.errors import CambiumError, Refusal
from cambium.base.text import distinct, one_line
from cambium.notes.items import Item

TEXT = ("content", "why", "valid_while", "example")  # what a person judges

_LETTERS = {
    "content": "c",
    "why": "w",
    "valid_while": "p",
    "example": "e",
    "asks": "a",
    "tags": "t",
    "files": "f",
    "kind": "k",
    "type": "y",
    "status": "s",
}
FIELDS = tuple(_LETTERS)
_USUAL = {"kind": "note", "type": "memory", "status": "active"}  # left out like empty fields, to keep versions short
_DIGITS = 5
_PART = re.compile(rf"([a-z])([0-9a-f]{{{_DIGITS}}})")
_LINE_END = re.compile(r"\r\n?")


def version(item: Item) -> str:
    return _joined(_digests(item))


def of_text(item: Item) -> str:
    """Return a version that changes only with what the item says."""
    return _joined(_digests(item, TEXT))


def require(item: Item, seen: str, fields: Iterable[str] = TEXT) -> None:
    """Refuse if one of these fields has changed since the version `seen`. An empty version names none."""
    if seen and (changed := _changed(item, _parsed(seen), fields)):
        raise Refusal(
            "conflict",
            f"Someone changed the {' and '.join(changed)} of {item.id} after it was read, so nothing was done. "
            "Read it again, then decide.",
            id=item.id,
            version=version(item),
            conflicts=[{"field": name, "theirs": getattr(item, name, None)} for name in changed],
        )


def was_retired(seen: str) -> bool:
    return bool(seen and _parsed(seen)["status"])


def rebased(item: Item, seen: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return those given fields that the caller edited. Refuse if someone else edited one of them otherwise."""
    if not seen:
        return dict(given)
    before, now = _parsed(seen), _digests(item)
    mine = {name: _digest(name, value) for name, value in given.items() if name in _LETTERS}
    edited = [name for name in mine if mine[name] not in (before[name], now[name])]
    if clashes := _changed(item, before, edited):
        raise Refusal(
            "conflict",
            f"Someone else changed the {' and '.join(clashes)} of {item.id} too, so nothing was saved. "
            "Compare the two, then save again.",
            id=item.id,
            version=version(item),
            conflicts=[{"field": name, "yours": given[name], "theirs": getattr(item, name, None)} for name in clashes],
            # With the present version, fields that are sent again as they were read would pass for edits.
            version_to_overwrite=_joined(before | {name: now[name] for name in clashes}),
        )
    return {name: value for name, value in given.items() if name in edited or name not in mine}


def _changed(item: Item, before: Mapping[str, str], fields: Iterable[str]) -> list[str]:
    now = _digests(item, [name for name in fields if name in _LETTERS])
    return [name for name in now if now[name] != before[name]]


def _digests(item: Item, fields: Iterable[str] = _LETTERS) -> dict[str, str]:
    values = vars(item) | (item.model_extra or {})  # pydantic is slow to find that an attribute is missing
    # Most fields are empty, and every hit shows a version.
    return {name: _digest(name, value) if (value := values.get(name)) or name == "content" else "" for name in fields}


def _digest(name: str, value: object) -> str:
    if isinstance(value, list):
        value = distinct(list(map(str, value)))
    elif isinstance(value, str):
        value = _LINE_END.sub("\n", value)  # a browser sends back other line ends than it was given
    if name != "content" and (not value or value == _USUAL.get(name)):
        return ""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:_DIGITS]


def _joined(digests: Mapping[str, str]) -> str:
    return "".join(_LETTERS[name] + digest for name, digest in digests.items() if digest)


def _parsed(seen: str) -> dict[str, str]:
    parts = dict(_PART.findall(seen))
    if _PART.sub("", seen) or _LETTERS["content"] not in parts:
        raise CambiumError(f"{one_line(seen, 80)!r} is not a version. Give the `version` that came with the item.")
    return {name: parts.get(letter, "") for name, letter in _LETTERS.items()}
