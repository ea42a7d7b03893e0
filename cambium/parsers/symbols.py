"""Reads a source file as a page that has one section for each documented symbol. The code is never run."""

import re
import textwrap
from pathlib import PurePosixPath
from typing import NamedTuple

from cambium.base.text import one_line
from cambium.parsers.decoding import decoded
from cambium.parsers.page import Line, Page, Section, Skipped, trimmed
from cambium.parsers.pages import parts

PYTHON = (".py", ".pyi")
LANGUAGES = {
    **dict.fromkeys(PYTHON, "python"),
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    ".tsx": "tsx",
}
_SIGNATURE_CHARACTERS = 1_000
_GENERATED_NAME = re.compile(r"(?:_pb2(?:_grpc)?\.pyi?|\.pb(?:\.\w+)?\.go|[.-]min\.[cm]?js|[._]generated\.\w+)$")
# The comments, and perhaps a docstring, above the first line of code.
_HEADER = re.compile(r"""(?:\s++|(?:#|//).*+|/\*(?s:.*?)\*/|r?(\"""|''')(?s:.*?)\1)*+""")
_GENERATED = re.compile(
    r"@generated\b|^\W*+(?:(?:this|the) (?:\w++ ){1,2}(?:is|was|has been) |code |file )?"
    r"(?:(?:auto(?:matically|-)?|machine)[- ]?generated|generated (?:by|from|automatically|with|file|code))\b"
    r"|generated\b.{0,200}\bdo not (?:edit|modify)",
    re.IGNORECASE | re.MULTILINE,
)
_LICENCE = re.compile(
    r"\W*+(?:copyright\b|c\) *\d|©|spdx-|licen[cs]e:|@?licen[cs]e\s+(?-i:[A-Z])|licensed (?:under|to)"
    r"|permission is hereby|(?:the )?(?:mit|bsd|isc|apache) licen[cs]e|(?:use of )?this source code (?:form )?is"
    r"|all rights reserved|this (?:\w++ ){1,2}is (?:free software|licensed|distributed|part of))",
    re.IGNORECASE,
)


class Symbol(NamedTuple):
    name: str  # within its file, such as "Queue.put"; empty for the file's own documentation
    line: int
    signature: str
    doc: list[Line]
    opens_file: bool = False  # nothing comes before its comment, which may therefore be a licence header


def read_code(path: str, data: bytes) -> Page:
    """Return the documented symbols of a file that has one of the endings in LANGUAGES."""
    warnings: list[str] = []
    page = Page(decoded(data, path, warnings.append), warnings=warnings)
    place = PurePosixPath(path)
    if _GENERATED_NAME.search(place.name) or _GENERATED.search(_header(page.source)):
        page.unpublished = "it is generated."
        return page
    if (language := LANGUAGES[place.suffix.lower()]) == "python":
        from cambium.parsers import symbols_python

        try:
            found, title = symbols_python.Module(page.source).symbols, _module_name(place)
        except SyntaxError as error:
            page.skipped.append(Skipped(error.lineno or 1, "the file", f"this Python cannot parse it: {error.msg}."))
            return page
    else:
        from cambium.parsers import symbols_tree

        found, title = symbols_tree.symbols(page.source, language), ""
    for symbol in found:
        if section := _section(symbol, title or ("" if symbol.name else place.name)):
            page.sections += parts(section)
    return page


def dedented(doc: list[Line]) -> list[Line]:
    """Return a docstring or a comment without its margin. The first line may follow the opening marks."""
    rest = textwrap.dedent("\n".join(line.text.rstrip() for line in doc[1:])).split("\n")
    return trimmed([*(line.saying(line.text.strip()) for line in doc[:1]), *map(Line.saying, doc[1:], rest)])


def _header(source: str) -> str:
    found = _HEADER.match(source, 0, 4_000)
    return found[0] if found else ""


def _module_name(place: PurePosixPath) -> str:
    return re.sub(r"^(?:.*/)?src/|/__init__$", "", str(place.with_suffix(""))).replace("/", ".")


def _section(symbol: Symbol, title: str) -> Section | None:
    doc = symbol.doc
    if symbol.opens_file and (licence := [at for at, line in enumerate(doc) if _LICENCE.match(line.text)]):
        doc = [] if symbol.name else doc[: licence[0]]
    if not any(re.search(r"[^\W\d_]", line.text) for line in doc):
        return None
    lines = trimmed(doc)
    if signature := one_line(symbol.signature, _SIGNATURE_CHARACTERS):
        lines = [Line(signature, symbol.line), Line("", symbol.line), *lines]
    headings = (one_line(symbol.name, 300),) if symbol.name else ()
    return Section(headings, symbol.line, "\n".join(line.text for line in lines).strip(), title, lines=tuple(lines))
