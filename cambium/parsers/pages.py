"""Turns a page's path and bytes into its sections. Nothing here touches the disk, and parsers load at first use."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import PurePosixPath
from typing import NamedTuple

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.base.text import one_line, tidy
from cambium.parsers import decisions
from cambium.parsers.decoding import decoded
from cambium.parsers.includes import Files, Includer
from cambium.parsers.page import (
    HEADING_CHARACTERS,
    Heading,
    Line,
    Outline,
    Page,
    Section,
    Skipped,
    trimmed,
    without_gaps,
)

_RESTRUCTURED = (".rst", ".rest")
_ASCIIDOC = (".adoc", ".asciidoc")
_NOTEBOOK = ".ipynb"
SUFFIXES = (".md", ".markdown", ".mdx", ".mdc", ".qmd", ".rmd", *_RESTRUCTURED, *_ASCIIDOC, _NOTEBOOK)
_DESCRIPTION_CHARACTERS = 1_024  # a longer one is not repeated with each section
_PART_BYTES = limits.ITEM_BYTES * 3 // 4  # leaves room for the headings and the front matter
_MOST_LINES = 500_000
_BASE64 = r"data:[\w/+.-]*+(?:;[\w=-]++)*?;base64,"
_EMBEDDED = re.compile(
    rf"!\[([^\[\]\n]*+)\]\(<?data:[^()]{{200,}}+\)|!\[([^\[\]\n]*+)\]\(<?{_BASE64}[\w+/=]{{40,}}+>?\)"
    rf"|^\[[^\[\]\n]++\]: *<?{_BASE64}[\w+/=]++>?"
    rf"|{_BASE64}(?:[\w+/=]{{200,}}+|(?:[\w+/=]{{40,}}+\n){{3,}}+[\w+/=]*+)",
    re.MULTILINE | re.ASCII,
)
_PLACEHOLDER = re.compile(
    r"[\W_]*+(?:to.?do|tbd|tba|tbc|wip|fixme|coming soon|work in progress|to be (?:written|done|determined))[\W_]*+",
    re.IGNORECASE,
)
_WORD = re.compile(r"`[^`]*`|\[[^\[\]]*\]\S*|[\u3040-\u9fff]{2}|[^\s\d\W][^\s(]*(?:\([^()]*\))?")  # a signature is one
_STATEMENT_WORDS = 3
# These lines open, close or name a box, a tab or a listing.
_FRAME = re.compile(r"[\s>]*+(?:(?:!!!|\?\?\?|===)[+!]? .*|:::.*|///.*|\.\w.*|\.\. [\w:-]+::|</?\w[^<>]*+>)\s*+")
_NO_SEARCH = re.compile(r"(?::.*\n|\n){0,10}:no-?search:")
# It must come before any example, since a page may well explain redirects.
_REFRESH = re.compile(
    r"""(?:(?!```|~~~|.*::$|\.\. code).*\n|\.\. meta::\n)*?(?: ++:|<meta )http-equiv=["']?refresh""", re.M
)
_REDIRECT_CHARACTERS = 1_000  # a longer page has something of its own to say


class _Format(NamedTuple):
    outline: Callable[[list[str]], Outline]
    published: Callable[[list[Line], Includer], list[Line]]
    without_anchor: Callable[[str], str]


def read_page(path: str, data: bytes, files: Files | None = None) -> Page:
    """Read a page as its site shows it, with includes from `files`. Raises CambiumError if the bytes are not a page.

    `path` has forward slashes, and its ending names the format.
    """
    page, lines, form = _opened(path, data)
    includer = Includer(page, files, (path,))
    shown = form.published(lines, includer)
    page.unpublished = page.unpublished or _why_signpost(includer)
    outline = form.outline([line.text for line in lines])
    typed = _settled(lines, outline, _shared(page), Page(""), path)  # what it skips is skipped again below
    if len(shown) != len(lines) or any(new.text != old.text for new, old in zip(shown, lines, strict=True)):
        outline = form.outline([line.text for line in shown])
    outline.headings = [one._replace(title=form.without_anchor(one.title)) for one in outline.headings]
    sections = _settled(shown, outline, _shared(page), page, path)
    page.is_record = decisions.holds_records(sections, PurePosixPath(path))
    page.description = tidy(page.fields.text("description", "summary"))
    typed, sections = (_described(these, page) for these in (typed, sections))
    if len(page.description) > _DESCRIPTION_CHARACTERS or any(one.text is page.description for one in sections):
        page.description = ""
    elif _shared(page).title and not (sections or page.skipped):
        page.skipped.append(Skipped(1, "the page", "it has only a title."))
    _pair(sections, typed, page)
    page.skipped.sort()
    return page


def typed_sections(path: str, data: bytes) -> list[Section]:
    """Return `Page.typed` alone, which takes half the work."""
    page, lines, form = _opened(path, data)
    sections = _settled(lines, form.outline([line.text for line in lines]), _shared(page), page, path)
    page.description = tidy(page.fields.text("description", "summary"))
    return [part for section in _described(sections, page) for part in parts(section)]


def is_lfs_pointer(data: bytes) -> bool:
    return len(data) < 1_024 and data.startswith(b"version https://git-lfs.") and b"oid sha256:" in data


def _opened(path: str, data: bytes) -> tuple[Page, list[Line], _Format]:
    warnings: list[str] = []
    page = Page(decoded(data, path, warnings.append), warnings=warnings)
    if page.source.count("\n") > _MOST_LINES:
        raise CambiumError(f"{path} is over the limit of {_MOST_LINES:,} lines. Split it.")
    suffix, text = PurePosixPath(path).suffix.lower(), page.source
    numbers: Iterable[int] = count(1)
    if is_lfs_pointer(data):
        text, page.unpublished = "", "it is a Git LFS pointer, whose text is not in the commit."
        page.skipped.append(Skipped(1, "the page", page.unpublished))
    elif suffix in _RESTRUCTURED and _NO_SEARCH.match(text):
        page.unpublished = "it has the field :nosearch:."
    elif suffix == _NOTEBOOK:
        from cambium.parsers import notebooks

        cells = notebooks.lines_of(text, path)
        text, numbers = "\n".join(line.text for line in cells), [line.number for line in cells]
    text = _without_embedded_files(text, page)
    if suffix in _RESTRUCTURED:
        from cambium.parsers import restructured, restructured_published

        form = _Format(restructured.outline, restructured_published.published, str)
    elif suffix in _ASCIIDOC:
        from cambium.parsers import asciidoc, front_matter

        text = front_matter.take(text, path, page) if front_matter.length(text) else text  # for Hugo and Jekyll
        form = _Format(asciidoc.outline, asciidoc.published, asciidoc.without_anchor)
    else:
        from cambium.parsers import front_matter, markdown, markdown_published

        text, outline = front_matter.take(text, path, page), partial(markdown.outline, is_mdx=suffix == ".mdx")
        form = _Format(outline, markdown_published.published, markdown.without_anchor)
    return page, list(map(Line, text.split("\n"), numbers)), form


def _why_signpost(includer: Includer) -> str:
    """Return why a page only leads to other pages, if it does."""
    page, path = includer.page, PurePosixPath(includer.path)
    is_short = len(page.source) <= _REDIRECT_CHARACTERS
    if page.fields.text("redirect_to") or (is_short and _REFRESH.match(page.source)):
        return "it redirects to another page."
    is_menu = path.name == "SUMMARY.md" and bool(includer.nearest("book.toml"))
    if path.suffix in _ASCIIDOC and (config := includer.nearest("antora.yml")):
        from cambium.parsers import front_matter

        menus = front_matter.setting(includer.text(config), "nav")
        is_menu = isinstance(menus, list) and str(path.relative_to(PurePosixPath(config).parent)) in menus
    return "it is the site's table of contents." if is_menu else ""


def _settled(lines: list[Line], outline: Outline, blank: Section, page: Page, path: str) -> list[Section]:
    found = list(_sections(lines, outline, blank, page))
    return decisions.settled([section for section, _ in found], [spoken for _, spoken in found], PurePosixPath(path))


def _described(sections: list[Section], page: Page) -> list[Section]:
    """Add the description as a section if it is all that the page says, or is too long to go with each section."""
    if not page.description or (sections and len(page.description) <= _DESCRIPTION_CHARACTERS):
        return sections
    return [*sections, replace(_shared(page), text=page.description)]


def _pair(sections: list[Section], typed: list[Section], page: Page) -> None:
    """Give the page its sections in parts, each with the typed one that it was made from."""
    by_line: dict[int | None, list[Section]] = {}  # the text above the first heading may start later once it is shown
    for section in typed:
        pieces = list(parts(section))
        page.typed += pieces
        by_line.setdefault(section.line if section.headings else None, []).extend(pieces)
    for section in sections:
        originals = [] if section.is_included else by_line.get(section.line if section.headings else None, [])
        if not (section.text or section.is_included or (originals and not originals[0].text)):
            # Its heading stood above a comment or a list of contents, and so is a topic and no rule.
            page.skipped.append(Skipped(section.line, _named(section.headings[-1]), "it has no text of its own."))
            continue
        for part in parts(section):
            paired = replace(part, typed=originals.pop(0)) if originals else part
            (page.stubs if part.is_stub else page.sections).append(paired)


def _without_embedded_files(text: str, page: Page) -> str:
    """Replace each embedded image with its alt text, keeping the number of lines."""
    line, counted = 1, 0

    def left_out(found: re.Match[str]) -> str:
        nonlocal line, counted
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        page.skipped.append(Skipped(line, "the embedded image", "only the text around it is kept."))
        return (found[1] or found[2] or "") + "\n" * found[0].count("\n")

    return _EMBEDDED.sub(left_out, text) if "data:" in text else text


def _shared(page: Page) -> Section:
    """Return an empty section with what the front matter says of every section."""
    fields = page.fields
    status, globs = fields.text("status"), ", ".join(fields.texts("globs", "paths", "applyto"))
    retired = fields.retired or (one_line(status, 200) if decisions.says_retired(status) else "")
    details = "; ".join(f"{name}: {value}" for name, value in (("Status", status), ("Applies to", globs)) if value)
    return Section(
        headings=(),
        line=1,
        text="",
        title=tidy(fields.text("title", "name")[:HEADING_CHARACTERS]),
        retired=retired[:HEADING_CHARACTERS],
        date=fields.text("timestamp", "created_at", "ts", "time", "date")[:60],
        details=one_line(details, 300),
    )


def _sections(lines: list[Line], outline: Outline, blank: Section, page: Page) -> Iterator[tuple[Section, list[str]]]:
    """Yield the sections that have something to say, each with its lines outside examples and comments."""
    headings = [Heading(0, 0, 0, ""), *(found for found in outline.headings if len(found.title) <= HEADING_CHARACTERS)]
    above: list[tuple[int, str]] = []
    for heading, following in zip(headings, [*headings[1:], Heading(len(lines), 0, 0, "")], strict=True):
        title = " ".join(tidy(heading.title).split())
        above = [*(outer for outer in above if outer[0] < heading.level), (heading.level, title)]
        numbers = [number for number in range(heading.end, following.start) if number not in outline.machinery]
        filled = [number for number in numbers if lines[number].text.strip()]
        said = [number for number in filled if number not in outline.silent and lines[number].role == "text"]
        if any(lines[number].role == "directive" for number in filled):
            said = [] if all(_FRAME.fullmatch(lines[number].text) for number in said) else said
        is_stub = not said and any(lines[number].role != "text" for number in filled)
        body = [lines[number] for number in numbers] if said or is_stub else []
        body = trimmed(without_gaps([None if said and line.role == "directive" else line for line in body]))
        first = lines[heading.start] if heading.level else lines[filled[0]] if filled else Line("", 1)
        section = replace(
            blank,
            headings=tuple(name for _, name in above if name),
            line=first.number,
            text="\n".join(line.text for line in body).strip(),
            lines=tuple(body),
            is_stub=is_stub,
            is_included=bool(heading.level and first.file),
        )
        what = _named(title)
        if is_stub:
            page.skipped.append(Skipped(first.number, what, "it has only directives, whose text is elsewhere."))
            yield section, []
        elif said and _PLACEHOLDER.fullmatch(" ".join(lines[number].text for number in said)):
            page.skipped.append(Skipped(first.number, what, "it is only a placeholder."))
        elif said or decisions.is_fact(title):
            yield section, [lines[number].text for number in said if number not in outline.code]
        elif title and following.level <= heading.level:  # otherwise it is in the trail of the sections below it
            if not filled and _is_statement(title):
                yield section, []
            else:
                page.skipped.append(Skipped(first.number, what, "it has no text of its own."))


def _named(title: str) -> str:
    return f"the section {one_line(title, 60)!r}" if title else "the text"


def _is_statement(heading: str) -> bool:
    """Tell whether a heading is a rule by itself. A topic, or a question with no answer, would only mislead."""
    return len(_WORD.findall(heading)) >= _STATEMENT_WORDS and not heading.endswith(("?", "？"))


def parts(section: Section) -> Iterator[Section]:
    """Cut a section that is too long for one item between paragraphs, or failing that between lines or words."""
    data = section.text.encode(errors="replace")
    start = row = 0
    while True:
        end = start + _PART_BYTES
        if end < len(data):
            cuts = (data.rfind(gap, start + _PART_BYTES // 2, end) for gap in (b"\n\n", b"\n", b" "))
            end = next((cut for cut in cuts if cut > 0), end)
            while data[end] & 0xC0 == 0x80:  # inside a character
                end -= 1
        part = data[start:end].decode()
        if part.strip() or not start:
            lines = tuple(trimmed(list(section.lines[row + part.startswith("\n") : row + part.count("\n") + 1])))
            yield replace(
                section, line=lines[0].number if start and lines else section.line, text=tidy(part), lines=lines
            )
        if end >= len(data):
            return
        start, row = end, row + part.count("\n")
