"""Reads cambium.toml, which names the sources and nothing else."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.following.sources import FILE_NAME, Sources, matcher
from cambium.parsers.decoding import decoded

_KEYS = ("docs", "code", "exclude", "history")
_PASTED = re.compile(r"^[^#\n]*[\xa0\u2018\u2019\u201c\u201d]", re.MULTILINE)
_WINDOWS_PATH = re.compile(r"\\\w|[\w*]\\\*")


def parse(data: bytes) -> Sources:
    """Return the sources that the file names. Raises CambiumError, which gives the key or the line."""
    text = decoded(data, FILE_NAME, lambda line: None)
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " It has curly quotes or no-break spaces; type plain ones." if _PASTED.search(text) else ""
        raise CambiumError(f"{FILE_NAME} is not valid TOML: {error}.{hint}") from None
    if misplaced := [key for key in document if key in _KEYS]:
        raise CambiumError(f"{FILE_NAME}: {misplaced[0]} must come under a line that says [sources].")
    _refuse_unknown(document, ("sources",), "")
    table = document.get("sources", {})
    if not isinstance(table, dict):
        raise CambiumError(f"{FILE_NAME}: sources must be one table, written [sources].")
    _refuse_unknown(table, _KEYS, "sources.")
    if not isinstance(history := table.get("history", False), bool):
        raise CambiumError(f"{FILE_NAME}: sources.history must be true or false, without quotes.")
    return Sources(_patterns(table, "docs"), _patterns(table, "exclude"), history, _patterns(table, "code"))


def _refuse_unknown(table: Mapping[str, Any], known: Sequence[str], prefix: str) -> None:
    if unknown := [key for key in table if key not in known]:
        near = get_close_matches(unknown[0].lower(), known, 1)
        advice = f"Did you mean {near[0]}?" if near else f"It takes only [sources], with {', '.join(_KEYS)}."
        raise CambiumError(f"{FILE_NAME}: {prefix}{one_line(unknown[0], 60)} is not a known key. {advice}")


def _patterns(table: Mapping[str, Any], key: str) -> tuple[str, ...]:
    given = table.get(key, [])
    lines = [given] if isinstance(given, str) else given
    if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
        raise CambiumError(f'{FILE_NAME}: sources.{key} must be a list of patterns in quotes, such as ["docs/*.md"].')
    patterns = tuple(re.sub(r"^(!?)\.(/|$)", r"\1/", line.strip()) for line in lines if line.strip())
    for pattern in patterns:
        if fault := _fault(pattern):
            raise CambiumError(f"{FILE_NAME}: the pattern '{one_line(pattern, 80)}' in sources.{key} {fault}.")
    return tuple("*" if pattern == "/" else pattern for pattern in patterns)


def _fault(pattern: str) -> str:
    if ".." in pattern.split("/"):
        return "leaves the repository"
    if _WINDOWS_PATH.search(pattern) or re.search(r"[\x00-\x1f]", pattern):
        return "has a backslash; separate folders with /"
    if re.search(r"\{.*,.*\}", pattern):
        return "has braces, which git does not expand; give one pattern for each"
    try:
        matcher([pattern])
    except (ValueError, re.error):
        return "is not one that .gitignore would take"
    return ""
