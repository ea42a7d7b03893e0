"""Files to text and text to JSON, within the limits."""

import json
import re
import stat
from pathlib import Path
from typing import Any

import charset_normalizer

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.sources.record import Notes

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "cp1252"]  # short texts cannot tell other code pages apart
_HEAD_BYTES = 64 * 1024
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


def decoded(data: bytes, name: str, notes: Notes) -> str:
    """The text, with \\n at the end of each line."""
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise CambiumError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    text = str(match)
    if (null := text.find("\0")) >= 0:
        line = text.count("\n", 0, null) + 1
        raise CambiumError(f"{name} has a null character at line {line}, so it is not plain text. Save it as UTF-8.")
    if match.encoding == "cp1252":
        notes.warn(f"{name} is not UTF-8, and was read as Windows-1252. If letters look wrong, save it as UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, notes: Notes) -> str:
    return decoded(read_bytes(path), path.name, notes)


def read_json_text(path: Path, notes: Notes) -> str:
    """Runaway nesting nearly always shows at the start, which spares reading the rest."""
    head = read_bytes(path, _HEAD_BYTES)
    _refuse_deep(head.decode(json.detect_encoding(head), errors="ignore"), path.name)
    return read_text(path, notes)


def parse_json(text: str, name: str) -> Any:
    """Numbers stay the text that was typed. Raises JSONDecodeError, which `not_json` words for the user."""
    _refuse_deep(text, name)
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


def _refuse_deep(text: str, name: str) -> None:
    """Counts the brackets of the first value, building nothing."""
    depth = 0
    for found in _NEXT_BRACKET.finditer(text):
        depth += 1 if found[1] in ("[", "{") else -1
        if depth <= 0:
            return
        if depth > limits.JSON_DEPTH:
            raise CambiumError(f"{name} nests JSON deeper than the limit of {limits.JSON_DEPTH}. Flatten it.")


def _unreadable(path: Path, error: OSError) -> CambiumError:
    return CambiumError(f"Could not read {path}: {error.strerror}. Check the path and its permissions.")
