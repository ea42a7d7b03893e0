"""The `json` adapter: an array, JSON Lines, one record, or an object that wraps a list."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cambium.base.text import distinct, tidy
from cambium.importers.reading import not_json, parse_json, read_json_text
from cambium.importers.record import BODY, TITLE, Legacy, Problems, Record, digest, record_of
from cambium.parsers.fields import Fields

_WRAPPERS = ("memories", "items", "records", "data", "entries")
_FIRST_LINE = re.compile(r"\S.*")
_FILLED_LINE = re.compile(r".+")
_OBJECT_LINE = re.compile(r"^[ \t]*\{.*\}[ \t]*$", re.MULTILINE)


def read(path: Path, name: str, problems: Problems) -> Iterator[Record]:
    graph = Graph()
    for where, value in values(path, problems, name):
        if not isinstance(value, dict):
            problems.skip_entry(where, "it is not an object.")
        elif record := _record(fields := Fields(value), where):
            yield record
        elif not graph.take(fields, where):
            problems.skip_entry(where, f"it has no text under {', '.join(BODY[:-1])} or {BODY[-1]}.")
    yield from graph.records()


def values(path: Path, problems: Problems, name: str = "") -> Iterator[tuple[str, object]]:
    """Each record of the file, with where it stands."""
    name = name or path.name
    text = read_json_text(path, name, problems)
    try:
        document = parse_json(text, name)
    except json.JSONDecodeError as error:
        if not _is_json_lines(text):
            raise not_json(name, error) from None
        return _lines(text, name, problems)
    return ((f"record {number} of {name}", value) for number, value in enumerate(_unwrapped(document), 1))


def _is_json_lines(text: str) -> bool:
    """Whether it is JSON Lines. A document that was cut short is not, even if it has a record on each line."""
    first = _FIRST_LINE.search(text)
    if first is None or first[0].rstrip().endswith(("[", "{", ",")) or not text[first.end() :].strip():
        return False
    return bool(_OBJECT_LINE.search(text))


def _lines(text: str, name: str, problems: Problems) -> Iterator[tuple[str, object]]:
    number, counted = 1, 0
    for found in _FILLED_LINE.finditer(text):  # splitlines would also cut at U+2028
        number, counted = number + text.count("\n", counted, found.start()), found.start()
        where = f"line {number} of {name}"
        if line := found[0].lstrip("\ufeff").rstrip().removesuffix(","):
            try:
                yield from ((where, value) for value in _unwrapped(parse_json(line, where)))
            except json.JSONDecodeError as error:
                cause = error.msg.removesuffix(" at")
                problems.skip_entry(where, f"it is not valid JSON at column {error.colno} ({cause}).")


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


class Graph:
    """Gathers the entities and relations of MCP's reference memory server, which may come in any order."""

    def __init__(self) -> None:
        self._entities: list[tuple[str, Fields]] = []
        self._relations: list[tuple[str, str, str, str]] = []

    def take(self, fields: Fields, where: str) -> bool:
        """Whether it is an entity or a relation."""
        start, verb, end = fields.text("from"), fields.text("relation_type"), fields.text("to")
        if start and verb and end:
            self._relations.append((where, start, end, f"{start} {verb.replace('_', ' ')} {end}"))
        elif fields.text("name") and fields.text("observations", "entity_type"):
            self._entities.append((where, fields))
        else:
            return False
        return True

    def records(self) -> Iterator[Record]:
        """One record for each entity with its relations, and one for each relation that has no entity here."""
        names = {fields.text("name") for _, fields in self._entities}
        related: dict[str, list[str]] = defaultdict(list)
        for where, start, end, sentence in self._relations:
            if owner := next((name for name in (start, end) if name in names), ""):
                related[owner].append(sentence)
            else:
                yield Record(slot=sentence, where=where, content=sentence, kind="relation", twin=digest(sentence))
        for where, fields in self._entities:
            name, kind = fields.text("name"), fields.text("entity_type")
            lines = distinct([*fields.texts("observations"), *related[name]]) or [kind]
            content = f"{name} — " + "\n".join(lines)
            record = record_of(fields, content, slot=name, where=where, ref=name)
            yield replace(record, kind=kind or "entity", twin=digest(name, tidy(content)), is_named=True)
