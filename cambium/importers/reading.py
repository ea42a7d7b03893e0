"""Files to text and text to JSON, within the limits."""

import json
import re
import stat
from pathlib import Path
from typing import Any

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.importers.record import Problems
from cambium.parsers.decoding import decoded

_HEAD_BYTES = 64 * 1024
# Parsed, each of these takes some 70 bytes, however short it is in the file.
_MOST_CONTAINERS = 1_000_000
_MOST_VALUES = 12_000_000
_NEXT_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\\n]++|\\.)*+"?)*+([\[\]{}]|\Z)')


def checked_size(path: Path) -> int:
    try:
        status = path.stat()
    except OSError as error:
        raise _unreadable(path, error) from error
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device has no size, and may never end
        raise CambiumError(f"{path} is not a regular file. Give the path of one.")
    refuse_oversize(status.st_size, str(path))
    return status.st_size


def refuse_oversize(size: int, name: str) -> None:
    if size > limits.IMPORT_BYTES:
        raise CambiumError(f"{name} is over the limit of {limits.IMPORT_BYTES >> 20} MB. Import it in smaller parts.")


def read_bytes(path: Path, most: int = -1) -> bytes:
    checked_size(path)
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise _unreadable(path, error) from error


def read_text(path: Path, name: str, problems: Problems) -> str:
    return decoded(read_bytes(path), name, problems.warn)


def read_json_text(path: Path, name: str, problems: Problems) -> str:
    """The file's text. Its start is checked first, since runaway nesting nearly always shows there."""
    _refuse_unwieldy(read_bytes(path, _HEAD_BYTES).partition(b"\0")[0].decode(errors="ignore"), name)
    return read_text(path, name, problems)


def parse_json(text: str, name: str) -> Any:
    """Parse JSON, keeping numbers as typed. It raises JSONDecodeError, which `not_json` words for the user."""
    _refuse_unwieldy(text, name)
    return json.loads(text, parse_int=str, parse_float=str, strict=False)


def json_document(text: str, name: str) -> Any:
    try:
        return parse_json(text, name)
    except json.JSONDecodeError as error:
        raise not_json(name, error) from None


def not_json(name: str, error: json.JSONDecodeError) -> CambiumError:
    if not error.doc.strip():
        return CambiumError(f"{name} is empty. If it should hold something, export it again.")
    return CambiumError(
        f"{name} is not valid JSON at line {error.lineno}, column {error.colno} ({error.msg.removesuffix(' at')}). "
        "Mend it there or, if it was cut short, export it again."
    )


def _refuse_unwieldy(text: str, name: str) -> None:
    """Counts the brackets and commas of the first value, building nothing."""
    depth = containers = end = 0
    for found in _NEXT_BRACKET.finditer(text):
        opens = found[1] in ("[", "{")
        depth, containers, end = depth + (1 if opens else -1), containers + opens, found.end()
        if depth > limits.JSON_DEPTH:
            raise CambiumError(f"{name} nests JSON deeper than the limit of {limits.JSON_DEPTH}. Flatten it.")
        if depth <= 0 or containers > _MOST_CONTAINERS:
            break
    if containers > _MOST_CONTAINERS or text.count(",", 0, end) > _MOST_VALUES:
        raise CambiumError(
            f"{name} is over the limit of {_MOST_CONTAINERS:,} objects and arrays, or {_MOST_VALUES:,} values. "
            "Import it in smaller parts."
        )


def _unreadable(path: Path, error: OSError) -> CambiumError:
    return CambiumError(f"Could not read {path}: {error.strerror}. Check the path and its permissions.")
