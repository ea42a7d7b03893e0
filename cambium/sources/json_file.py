"""The `json` adapter: an array, JSON Lines, one record, or an object that wraps a list."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from cambium.sources.fields import BODY, TITLE, Fields
from cambium.sources.reading import not_json, parse_json, read_json_text
from cambium.sources.record import Legacy, Notes, Record, digest, tidy

_WRAPPERS = ("memories", "items", "records", "data", "entries")
_FIRST_LINE = re.compile(r"\S.*")
_OBJECT_LINE = re.compile(r"^[ \t]*\{.*\}[ \t]*$", re.MULTILINE)


def read(path: Path, notes: Notes) -> Iterator[Record]:
    for where, value in values(path, notes):
        if not isinstance(value, dict):
            notes.skip(where, "it is not an object.")
        elif record := _record(Fields(value), where):
            yield record
        else:
            notes.skip(where, f"it has no text under {', '.join(BODY[:-1])} or {BODY[-1]}.")


def values(path: Path, notes: Notes) -> Iterator[tuple[str, object]]:
    """Each record of the file, with where it stands."""
    text, name = read_json_text(path, notes), path.name
    try:
        document = parse_json(text, name)
    except json.JSONDecodeError as error:
        if not _is_json_lines(text):
            raise not_json(name, error) from None
        return _lines(text, name, notes)
    return ((f"record {number} of {name}", value) for number, value in enumerate(_unwrapped(document), 1))


def _is_json_lines(text: str) -> bool:
    """A document that was cut short must be an error, even if it has a record on each line."""
    first = _FIRST_LINE.search(text)
    if first is None or first[0].rstrip().endswith(("[", "{", ",")) or not text[first.end() :].strip():
        return False
    return bool(_OBJECT_LINE.search(text))


def _lines(text: str, name: str, notes: Notes) -> Iterator[tuple[str, object]]:
    for number, line in enumerate(text.split("\n"), 1):  # splitlines would also cut at U+2028
        where = f"line {number} of {name}"
        if line := line.lstrip("\ufeff").rstrip():
            try:
                yield from ((where, value) for value in _unwrapped(parse_json(line, where)))
            except json.JSONDecodeError as error:
                notes.skip(where, f"it is not valid JSON at column {error.colno} ({error.msg.removesuffix(' at')}).")


def _unwrapped(document: object) -> list[object]:
    if isinstance(document, dict) and not (fields := Fields(document)).text(*BODY):
        for name in _WRAPPERS:
            if isinstance(members := fields.value(name), list):
                return members
        if any(document.get(name) == [] for name in _WRAPPERS):
            return []
    return document if isinstance(document, list) else [document]


def _record(fields: Fields, where: str) -> Record | None:
    if not (body := fields.text(*BODY)):
        return None
    title, ref = fields.text(*TITLE), fields.id
    content = f"{title} — {body}" if title and title != body else body
    twin = digest(ref, tidy(content))
    record = fields.record(content, slot=ref or twin, where=where, ref=ref)
    record.twin = twin
    if ref:
        record.legacy = Legacy("import", id_mark=f"json:{ref}")
    else:
        text_mark = hashlib.sha1(content.encode(errors="replace"), usedforsecurity=False).hexdigest()[:12]
        record.legacy = Legacy("import", text_mark=f"json:h:{text_mark}")
    return record
