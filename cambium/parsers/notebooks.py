"""Turns a Jupyter notebook into Markdown, in which each line keeps its number in the notebook's file."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from cambium.base.errors import CambiumError
from cambium.parsers.markdown_published import fenced
from cambium.parsers.page import Line

_SOURCE = re.compile(r'"source"\s*+:\s*+')
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
# The options by which nbdev and Quarto keep a cell's source off the page, and the tags of Jupyter Book and nbconvert.
_HIDING_OPTION = re.compile(r"#\s?\|\s*+(?:hide|exporti|default_exp|(?:echo|include):\s*+false)\b", re.I)
_HIDING_TAG = re.compile(r"remove[-_](?:cell|input)")
_OPTION = re.compile(r"#\s?\|")


def lines_of(text: str, name: str) -> list[Line]:
    """Return the Markdown cells, and the code cells as examples. Outputs are left out."""
    try:
        notebook = json.loads(text)
        cells = [(cell, "".join(cell.get("source", ""))) for cell in notebook["cells"]]
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "")
        shown = [(cell["cell_type"], rows) for cell, rows in _located(cells, text) if not _is_hidden(cell, rows)]
    except json.JSONDecodeError as error:
        raise CambiumError(f"{name} is not a valid notebook: line {error.lineno} is not JSON. Save it again.") from None
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
        raise CambiumError(f"{name} is not a notebook of format 4. Open it in Jupyter and save it again.") from None
    lines: list[Line] = []
    for kind, rows in shown:
        code = [row for row in rows if not _OPTION.match(row.text)] if kind == "code" else []
        if any(row.text for row in code):
            lines += [*fenced(code, f"cell.{language}"), code[-1].saying("")]
        elif kind == "markdown" or (kind == "raw" and not lines and rows[0].text == "---"):  # front matter
            lines += [*rows, rows[-1].saying("")]
    return lines


def _located(cells: list[tuple[Any, str]], text: str) -> Iterator[tuple[Any, list[Line]]]:
    """Yield each cell with its lines. The JSON parser gives no positions, so each source is looked for in turn."""
    keys, decoder = _SOURCE.finditer(text), json.JSONDecoder()
    number, counted = 1, 0
    for cell, source in cells:
        if "source" not in cell:
            continue
        values = ((key.end(), *decoder.raw_decode(text, key.end())) for key in keys)
        start, end = next(((start, end) for start, value, end in values if value == cell["source"]), (0, 0))
        numbers = [number]
        for index, string in enumerate(_STRING.finditer(text, start, end)):
            number, counted = number + text.count("\n", counted, string.start()), string.start()
            piece = json.loads(string[0])
            numbers[-1] = number if piece or not index else numbers[-1]
            numbers += [number] * piece.count("\n")
        rows = source.replace("\r", "").rstrip().split("\n")
        yield cell, [Line(row, numbers[min(index, len(numbers) - 1)]) for index, row in enumerate(rows)]


def _is_hidden(cell: Any, rows: list[Line]) -> bool:
    metadata = cell.get("metadata", {})
    is_tagged = metadata.get("nbsphinx") == "hidden" or any(map(_HIDING_TAG.fullmatch, metadata.get("tags", ())))
    # Options open a cell, and further down they are examples. In nbdev, a heading that ends in a dash is not shown.
    options = takewhile(lambda text: not text or text.startswith(("#", "%")), (row.text for row in rows))
    is_dashed = cell["cell_type"] == "markdown" and len(rows) == 1 and re.fullmatch("#+ .* -", rows[0].text)
    return bool(is_tagged or is_dashed or any(map(_HIDING_OPTION.match, options)))
