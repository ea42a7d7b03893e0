"""The `json` adapter: an array, JSON Lines, one record, or an object that wraps a list."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from cambium.base.text import tidy
from cambium.importers.loose_record import BODY, TITLE, record_of
from cambium.importers.memory_graph import Graph
from cambium.importers.reading import not_json, parse_json, read_json_text
from cambium.importers.record import Legacy, Notes, Record, digest
from cambium.parsers.fields import Fields

_WRAPPERS = ("memories", "items", "records", "data", "entries")
_FIRST_LINE = re.compile(r"\S.*")
_FILLED_LINE = re.compile(r".+")
_OBJECT_LINE = re.compile(r"^[ \t]*\{.*\}[ \t]*$", re.MULTILINE)


def read(path: Path, name: str, notes: Notes) -> Iterator[Record]:
    graph = Graph()
    for where, value in values(path, notes, name):
        if not isinstance(value, dict):
            notes.skip_entry(where, "it is not an object.")
        elif record := _record(fields := Fields(value), where):
            yield record
        elif not graph.take(fields, where):
            notes.skip_entry(where, f"it has no text under {', '.join(BODY[:-1])} or {BODY[-1]}.")
    yield from graph.records()


def values(path: Path, notes: Notes, name: str = "") -> Iterator[tuple[str, object]]:
    """Each record of the file, with where it stands."""
    name = name or path.name
    text = read_json_text(path, name, notes)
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
    number, counted = 1, 0
    for found in _FILLED_LINE.finditer(text):  # splitlines would also cut at U+2028
        number, counted = number + text.count("\n", counted, found.start()), found.start()
        where = f"line {number} of {name}"
        if line := found[0].lstrip("\ufeff").rstrip().removesuffix(","):
            try:
                yield from ((where, value) for value in _unwrapped(parse_json(line, where)))
            except json.JSONDecodeError as error:
                cause = error.msg.removesuffix(" at")
                notes.skip_entry(where, f"it is not valid JSON at column {error.colno} ({cause}).")


def _unwrapped(document: object) -> list[object]:
    if isinstance(document, dict) and not (fields := Fields(document)).text(*BODY):
        for name in _WRAPPERS:
            if isinstance(members := fields.value(name), list):
                return members
        if isinstance(entities := fields.value("entities"), list):
            return [*entities, *fields.members("relations")]
        if any(document.get(name) == [] for name in _WRAPPERS):
            return []
    return document if isinstance(document, list) else [document]


def _record(fields: Fields, where: str) -> Record | None:
    if not (body := fields.text(*BODY)):
        return None
    title, ref = fields.text(*TITLE), fields.id
    content = f"{title} — {body}" if title and title != body else body
    twin = digest(ref, tidy(content))
    record = record_of(fields, content, slot=ref or twin, where=where, ref=ref)
    record.twin = twin
    if ref:
        record.legacy = Legacy("import", id_mark=f"json:{ref}")
    else:
        text_mark = hashlib.sha1(content.encode(errors="replace"), usedforsecurity=False).hexdigest()[:12]
        record.legacy = Legacy("import", text_mark=f"json:h:{text_mark}")
    return record
