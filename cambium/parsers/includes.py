"""Finds the file that an include directive names, and selects the part of it that the directive asks for.

The formats differ in how a directive is written, and share everything here. Nothing is run or fetched.
"""

import ast
import posixpath
import re
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from cambium.base.text import one_line
from cambium.parsers.page import Line, Page, Skipped

FILE_BYTES = 1024 * 1024
_PAGE_CHARACTERS = 1024 * 1024
_MOST_INCLUDES = 500  # for each page
_MOST_DEPTH = 8
_RANGE = re.compile(r"(-?\d{1,9})?(?:(\.\.|[-:])(-?\d{1,9})?)?")

Selector = Callable[[str], str]


class Files(Protocol):
    """The files that a page may include."""

    def find(self, path: str) -> str:
        """Return the file's own path, which differs if it is reached through a link; or nothing if there is none."""

    def text(self, path: str) -> str | None:
        """Return None if the file is too large, or is not text."""


class Unresolved(Exception):
    """Says why a directive cannot be expanded."""


@dataclass
class _Budget:
    characters: int = _PAGE_CHARACTERS
    includes: int = _MOST_INCLUDES


@dataclass(frozen=True)
class Includer:
    """Expands the directives in one file, which is a page or something that the page includes."""

    page: Page
    files: Files | None
    chain: tuple[str, ...]  # the page's path, and then each file that was included on the way to this one
    budget: _Budget = field(default_factory=_Budget)

    @property
    def path(self) -> str:
        return self.chain[-1]

    @property
    def beside(self) -> list[str]:
        """Return the folder of this file, and then that of the page."""
        return [posixpath.dirname(self.path), posixpath.dirname(self.chain[0])]

    @property
    def above(self) -> list[str]:
        """Return the page's folder and those above it, nearest first."""
        parts = self.chain[0].split("/")
        return ["/".join(parts[:depth]) for depth in reversed(range(len(parts)))]

    def nearest(self, *names: str) -> str | None:
        """Return the path of the nearest file with one of these names, in the page's folder or above it."""
        return next(self._found(names, self.above), None)

    def text(self, path: str | None) -> str:
        return (self.files.text(path) if self.files and path else "") or ""

    def lines(
        self,
        at: Line,
        target: str,
        folders: Iterable[str],
        select: Selector,
        publish: Callable[[list[Line], "Includer"], list[Line]] | None = None,
    ) -> list[Line] | None:
        """Return the lines that stand for a directive, or None once the page has been told why there are none.

        `publish` expands the directives in those lines in turn.
        """
        try:
            path, text = self._selected(target, folders, select)
        except Unresolved as error:
            self.page.skipped.append(Skipped(at.number, f"the include of {one_line(target, 80)!r}", str(error)))
            return None
        lines = [Line(row, at.number, path) for row in text.strip("\n").split("\n")]
        return publish(lines, replace(self, chain=(*self.chain, path))) if publish else lines

    def _selected(self, target: str, folders: Iterable[str], select: Selector) -> tuple[str, str]:
        if self.files is None:
            raise Unresolved("includes are read only for followed pages.")
        self.budget.includes -= 1
        if self.budget.includes < 0 or len(self.chain) > _MOST_DEPTH:
            raise Unresolved(f"a page may have {_MOST_INCLUDES} includes, {_MOST_DEPTH} deep.")
        if (path := next(self._found([target.lstrip("/")], folders), None)) is None:
            raise Unresolved("no such file is committed, or it is excluded.")
        if (whole := self.files.text(path)) is None:
            raise Unresolved(f"the file is not text, or is over {FILE_BYTES >> 20} MB.")
        text = select(whole)
        if path in self.chain and text == whole:  # a file may include a part of itself
            raise Unresolved("the file includes itself.")
        if len(text) > self.budget.characters:
            raise Unresolved(f"a page may include {_PAGE_CHARACTERS >> 20} MB in all.")
        if not text.strip():
            raise Unresolved("it selects no text.")
        self.budget.characters -= len(text)
        return path, text

    def _found(self, names: Iterable[str], folders: Iterable[str]) -> Iterator[str]:
        paths = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders for name in names)
        return filter(None, map(self.files.find, paths) if self.files else ())


def as_directive(lines: Iterable[Line]) -> list[Line]:
    return [line._replace(role="directive") for line in lines]


def indented(lines: Iterable[Line], prefix: str) -> list[Line]:
    return [line.saying(prefix + line.text if line.text else prefix.rstrip()) for line in lines]


def line_ranges(text: str, ranges: str) -> str:
    """Select lines by ranges such as `1,3-5`, `2..-1` or `4:`, which count from 1 and include their ends."""
    rows = text.removesuffix("\n").split("\n")
    chosen: dict[int, str] = {}
    for part in re.split(r"[,;\s]+", ranges.strip())[:100]:
        if not (found := _RANGE.fullmatch(re.sub(r"^-(?=\d+$)", "1-", part))):
            raise Unresolved(f"{one_line(part, 40)!r} is not a range of lines.")
        first = int(found[1] or 1)
        last = int(found[3] or -1) if found[2] else first
        first, last = (number + len(rows) + 1 if number < 0 else number for number in (first, last))
        chosen |= {number: rows[number - 1] for number in range(max(first, 1), min(last, len(rows)) + 1)}
    return "\n".join(chosen.values())


def region(text: str, name: str, marker: re.Pattern[str]) -> str:
    """Select the lines between a region's two markers. `marker` has the groups `start` and `name`."""
    chosen, is_inside = [], False
    for row in text.split("\n"):
        if (found := marker.search(row)) and found["name"] == name:
            is_inside = bool(found["start"])
        elif is_inside:
            chosen.append(row)
    if not chosen:
        raise Unresolved(f"the file has no part named {one_line(name, 40)!r}.")
    return "\n".join(chosen)


def without_markers(text: str, marker: re.Pattern[str]) -> str:
    return "\n".join(row for row in text.split("\n") if not marker.search(row))


def between(text: str, after: str, before: str) -> str:
    """Select what follows one piece of text and precedes another. Either may be empty."""
    text = text[_index(text, after) + len(after) :]
    return text[: _index(text, before)] if before else text


def docutils_include(options: Mapping[str, str], text: str) -> str:
    """Select as the `include` directive of reStructuredText and MyST does."""
    try:
        first, last = (int(options[name]) if options.get(name) else None for name in ("start-line", "end-line"))
    except ValueError:
        raise Unresolved("its start-line or end-line is not a number.") from None
    text = "\n".join(text.split("\n")[first:last])
    return between(text, options.get("start-after", ""), options.get("end-before", ""))


def sphinx_literal(options: Mapping[str, str], text: str) -> str:
    """Select as `literalinclude` does, where a marker stands for the whole line that it is on."""
    if name := options.get("pyobject"):
        text = _python_object(text, name)
    if start := options.get("start-at") or options.get("start-after"):
        text = text[text.rfind("\n", 0, _index(text, start)) + 1 :]
        text = text if options.get("start-at") else text.partition("\n")[2]
    if end := options.get("end-at"):
        at = _index(text, end)
        text = text[:at] + text[at:].partition("\n")[0]
    elif end := options.get("end-before"):
        first, _, rest = text.partition("\n")  # Sphinx does not look in the first line
        text = f"{first}\n{rest[: rest.rfind(chr(10), 0, _index(rest, end)) + 1]}"
    if ranges := options.get("lines"):
        text = line_ranges(text, ranges)
    return "\n".join(filter(None, (options.get("prepend"), textwrap.dedent(text), options.get("append"))))


def python_tree(text: str) -> ast.Module:
    """Parse Python without running it. Raises SyntaxError for anything that cannot be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):  # such as of a bad escape in a string
            return ast.parse(text)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def _python_object(text: str, name: str) -> str:
    try:
        body, rows = python_tree(text).body, text.split("\n")
    except SyntaxError:
        raise Unresolved("the file is not valid Python.") from None
    for part in name.split("."):
        kinds = ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
        if not (node := next((one for one in body if isinstance(one, kinds) and one.name == part), None)):
            raise Unresolved(f"the file does not define {one_line(name, 40)}.")
        body, first = node.body, min(one.lineno for one in (node, *node.decorator_list))
        chosen = rows[first - 1 : node.end_lineno]
    return "\n".join(chosen)


def _index(text: str, marker: str) -> int:
    if (at := text.find(marker)) < 0:
        raise Unresolved(f"the file does not hold {one_line(marker, 40)!r}.")
    return at
