"""The `csv` adapter: FAQ sheets, and tables with the columns of the `json` adapter."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.base.text import tidy
from cambium.importers.reading import read_text
from cambium.importers.record import BODY, TITLE, Problems, Record, digest, record_of
from cambium.parsers.fields import Fields, plain_name

_SEPARATORS = ",;\t|"
_HEADER_ROWS = 50
_HEADER_CHARACTERS = 64 * 1024
_NAME_CHARACTERS = 200
_QUESTION = ("question", "questions", "q", "faq", "query", "problem", "symptom", "issue", "frage", "pregunta")
_ANSWER = ("answer", "answers", "a", "response", "reply", "solution", "resolution", "antwort", "réponse", "respuesta")
_KNOWN = {*_QUESTION, *_ANSWER, *BODY, *TITLE, "id", "tags", "category", "why", "asks", "status"}
_reader = partial(csv.reader, skipinitialspace=True)


class _Header(NamedTuple):
    known_columns: int
    separator: str
    line: int
    names: list[str]


def read(path: Path, name: str, problems: Problems) -> Iterator[Record]:
    csv.field_size_limit(limits.IMPORT_BYTES)  # one long cell is a record to skip, not a reason to refuse the sheet
    text = read_text(path, name, problems)
    header = _find_header(text, name)
    # Beside an answer column, a "Note" column holds remarks, and must not stand in for a missing answer.
    body = _ANSWER if set(header.names) & set(_ANSWER) else BODY
    for line, cells in _rows(text, header, name):
        where = f"line {line} of {name}"
        if not any(cells) or _names(cells[: len(header.names) + 1]) == header.names:
            continue
        fields = Fields(dict(reversed(list(zip(header.names, cells, strict=False)))))
        if any(cells[len(header.names) :]):
            remedy = f"Put quotes around text with {header.separator!r}."
            problems.skip_entry(where, f"it has more cells than the header. {remedy}")
        elif answer := fields.text(*body):
            yield _record(fields, answer, where)
        else:
            problems.skip_entry(where, "it has no answer.")


def _find_header(text: str, name: str) -> _Header:
    """The row, under any separator, that names a body column and the most others."""
    candidates = [
        _Header(len(_KNOWN.intersection(names)), separator, line, names)
        for separator in _SEPARATORS
        for line, row in enumerate(islice(_lines(text[:_HEADER_CHARACTERS]), _HEADER_ROWS), 1)
        if {*_ANSWER, *BODY}.intersection(names := _names(next(_reader([row], delimiter=separator), [])))
    ]
    if not candidates:
        raise CambiumError(
            f"{name} has no header row that names an answer column in its first {_HEADER_ROWS} lines. "
            "Add one such as `question,answer`, with commas, semicolons, tabs or bars between the columns."
        )
    return max(candidates, key=lambda header: (header.known_columns, -header.line, len(header.names)))


def _names(cells: list[str]) -> list[str]:
    names = [plain_name(re.sub(r"\(.*\)", "", cell[:_NAME_CHARACTERS])) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _rows(text: str, header: _Header, name: str) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header, each with the line on which it starts."""
    # Strict, because one unclosed quote would otherwise swallow the rows after it.
    reader = _reader(islice(_lines(text), header.line, None), delimiter=header.separator, strict=True)
    line = header.line + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = header.line + reader.line_num + 1
    except csv.Error:
        raise CambiumError(
            f"The row at line {line} of {name} has a quote that is not closed, or text after a closing quote. "
            'Put quotes around the whole cell, and write a quote inside it as "".'
        ) from None


def _record(fields: Fields, answer: str, where: str) -> Record:
    question, ref = tidy(fields.text(*_QUESTION)), fields.id
    lead = question or tidy(fields.text(*TITLE))
    content = f"{lead} — {tidy(answer)}" if lead else tidy(answer)
    twin = digest(ref, content)
    record = record_of(fields, content, slot=ref or lead or twin, where=where, ref=ref)
    record.twin = twin
    record.asks = [line for cell in record.asks for line in cell.split("\n")]
    if question:
        record.kind = fields.text("kind", "type", "category") or "faq"
        if len(question) <= limits.ASK_CHARACTERS:  # a longer one is still searched, as part of the content
            record.asks.insert(0, question)
    return record
