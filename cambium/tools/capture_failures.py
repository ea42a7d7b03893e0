"""Hooks remember recent failures here, so that the note which is captured about one can take its fingerprint.

No output is kept. A failure is its fingerprints, short checksums of its words, and the signs of its vector.
"""

import json
import math
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cambium.base.text import encodable
from cambium.notes import fingerprint
from cambium.notes.fingerprint import Failure
from cambium.notes.items import Item
from cambium.runtime.workspace import Workspace

_KEPT_SECONDS = 4 * 3_600
_MOST_KEPT = 20
_FRESH_SECONDS = 1_800
_MOST_FRESH = 3
# Evidence that a note is about a failure is counted in shared words. A note that follows a failure closely needs less.
_ENOUGH, _ENOUGH_IF_FRESH = 4.0, 2.5
# Likeness of meaning adds to it, beyond the cosine that a note on another subject often has.
_USUAL_COSINE, _COSINE_OF_A_WORD = 0.1, 0.125
_MOST_CHARACTERS = 1_000
_ANY_ERROR = "error errno exception fatal fail failure not no cannot unable found such invalid file directory line"
_ANY_ERROR += " type value name call use run return expect miss"


class _Remembered(NamedTuple):
    general: str
    particular: str
    files: list[int]
    words: list[int]
    command: list[int]
    signs: str


def remember(space: Workspace, failure: Failure, command: str) -> None:
    record = _Remembered(
        failure.general,
        failure.particular,
        sorted(_checksums(_terms(" ".join(failure.files)))),
        sorted(_checksums(_telling_words(failure.text) - _terms(command))),
        sorted(_checksums(_telling_words(command))),
        "".join("1" if part > 0 else "0" for part in _vector(space, failure.text)),
    )
    with suppress(OSError):  # the hook still has its answer to give
        space.home.create()
        _folder(space).mkdir(parents=True, exist_ok=True)
        (_folder(space) / failure.general).write_text(json.dumps(record), encoding="utf-8")
        for place, (age, path) in enumerate(_newest_first(space)):
            if place >= _MOST_KEPT or age > _KEPT_SECONDS:
                path.unlink()


def of_error(space: Workspace, item: Item, error: str) -> list[str]:
    """Return the fingerprint of an error that was given with a note."""
    failure = fingerprint.of(error)
    if not failure.general:
        return []
    _forget(space, failure.general)
    return [failure.particular if _terms(" ".join(failure.files)) <= _terms(_text(item)) else failure.general]


def claim(space: Workspace, item: Item) -> list[str]:
    """Return the fingerprint of the recent failure that a note is about, if any. No later note can then take it."""
    if not (recent := list(_recent(space))):
        return []
    words = _checksums(_terms(_text(item)))
    vector = _vector(space, "\n".join([*item.asks[:3], item.content]))
    fitting = []
    for failure, enough in recent:
        if shared := len(words.intersection(failure.words)):  # a note that only names the tool may be about anything
            shared += not words.isdisjoint(failure.command)
        if (evidence := shared + _meaning(failure.signs, vector)) >= enough:
            fitting.append((evidence, failure))
    if not fitting:
        return []
    failure = max(fitting)[1]
    _forget(space, failure.general)
    # A note that names the missing file is about that file, and not about every file that goes missing.
    return [failure.particular if words.issuperset(failure.files) else failure.general]


def shared_words(item: Item, failure: Failure) -> int:
    return len(_terms(_text(item)) & _telling_words(failure.text))


def _telling_words(text: str) -> set[str]:
    """Return the terms of a text, less numbers and the words that any error has."""
    return {term for term in _terms(text) - _terms(_ANY_ERROR) if len(term) > 1 and not term[0].isdigit()}


def _recent(space: Workspace) -> Iterator[tuple[_Remembered, float]]:
    """Give each remembered failure, with the evidence that a note needs to take it."""
    for place, (age, path) in enumerate(_newest_first(space)):
        with suppress(OSError, ValueError, TypeError):  # a hook is writing it
            if age <= _KEPT_SECONDS:
                is_fresh = place < _MOST_FRESH and age < _FRESH_SECONDS
                yield _Remembered(*json.loads(path.read_bytes())), _ENOUGH_IF_FRESH if is_fresh else _ENOUGH


def _forget(space: Workspace, general: str) -> None:
    with suppress(OSError):
        (_folder(space) / general).unlink()


def _newest_first(space: Workspace) -> list[tuple[float, Path]]:
    ages = []
    for path in _folder(space).glob("*"):
        with suppress(OSError):  # another capture took it
            ages.append((time.time() - path.stat().st_mtime, path))
    return sorted(ages)


def _folder(space: Workspace) -> Path:
    return space.home.path / "hooks" / "failures"


def _text(item: Item) -> str:
    return "\n".join([item.content, item.why, *item.asks, *item.tags])


def _terms(text: str) -> set[str]:
    from cambium_index.keywords import analysis

    return set(analysis.terms(encodable(text)))


def _checksums(terms: Iterable[str]) -> set[int]:
    """Return sixteen bits for each term: enough to compare a note's few words, while many words share each value."""
    return {zlib.crc32(term.encode()) & 0xFFFF for term in terms}


def _vector(space: Workspace, text: str) -> list[float]:
    ready = space.search.engine.loader.ready
    return list(map(float, ready.encoder.query(encodable(text[:_MOST_CHARACTERS])))) if ready else []


def _meaning(signs: str, vector: list[float]) -> float:
    """Return the evidence in the cosine of two unit vectors, estimated from one and the signs of the other."""
    if not vector or len(signs) != len(vector):
        return 0.0
    agreement = sum(part if sign == "1" else -part for sign, part in zip(signs, vector, strict=True))
    return (agreement * math.sqrt(math.pi / 2 / len(vector)) - _USUAL_COSINE) / _COSINE_OF_A_WORD
