"""From a page's path and bytes to its sections. Nothing here touches the disk, and each parser loads at first use."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.base.text import one_line, tidy
from cambium.parsers import decisions
from cambium.parsers.decoding import decoded
from cambium.parsers.page import HEADING_CHARACTERS, Heading, Outline, Page, Section, Skipped

_RESTRUCTURED = (".rst", ".rest")
SUFFIXES = (".md", ".markdown", ".mdx", ".mdc", *_RESTRUCTURED)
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


def read_page(path: str, data: bytes) -> Page:
    """`path` has forward slashes, and names the format. Raises CambiumError if the bytes are not text."""
    place = PurePosixPath(path)
    warnings: list[str] = []
    page = Page(decoded(data, path, warnings.append), warnings=warnings)
    if page.source.count("\n") > _MOST_LINES:
        raise CambiumError(f"{path} is over the limit of {_MOST_LINES:,} lines. Split it.")
    lines, outline = _parsed(_without_embedded_files(page), place, page)
    blank = _shared(page)
    found = list(_sections(lines, outline, blank, page))
    sections = decisions.settled([section for section, _ in found], [spoken for _, spoken in found], place)
    page.description = tidy(page.fields.text("description", "summary"))
    if page.description and not sections:
        sections, page.description = [replace(blank, text=page.description)], ""
    elif blank.title and not (sections or page.skipped):
        page.skipped.append(Skipped(1, "the page", "it has only a title."))
    page.sections = [part for section in sections for part in _parts(section, lines)]
    page.skipped.sort()
    return page


def _parsed(text: str, place: PurePosixPath, page: Page) -> tuple[list[str], Outline]:
    if place.suffix.lower() in _RESTRUCTURED:
        from cambium.parsers import restructured

        lines = text.split("\n")
        return lines, restructured.outline(lines)
    from cambium.parsers import front_matter, markdown

    lines = front_matter.take(text, str(place), page).split("\n")
    return lines, markdown.outline(lines, is_mdx=place.suffix.lower() == ".mdx")


def _without_embedded_files(page: Page) -> str:
    """An image leaves its alt text, and its line ends."""
    line, counted = 1, 0

    def left_out(found: re.Match[str]) -> str:
        nonlocal line, counted
        line, counted = line + page.source.count("\n", counted, found.start()), found.start()
        page.skipped.append(Skipped(line, "the embedded image", "only the text around it is kept."))
        return (found[1] or found[2] or "") + "\n" * found[0].count("\n")

    return _EMBEDDED.sub(left_out, page.source) if "data:" in page.source else page.source


def _shared(page: Page) -> Section:
    """What the front matter says of every section."""
    fields = page.fields
    status, globs = fields.text("status"), ", ".join(fields.texts("globs", "paths", "applyto"))
    retired = fields.retired or (one_line(status, 200) if decisions.says_retired(status) else "")
    details = "; ".join(f"{name}: {value}" for name, value in (("Status", status), ("Applies to", globs)) if value)
    return Section(
        headings=(),
        line=1,
        text="",
        title=tidy(fields.text("title", "name")[:HEADING_CHARACTERS]),
        retired=retired,
        date=fields.text("timestamp", "created_at", "ts", "time", "date")[:60],
        details=one_line(details, 300),
    )


def _sections(lines: list[str], outline: Outline, blank: Section, page: Page) -> Iterator[tuple[Section, list[str]]]:
    """Those with something to say, each with its lines outside examples and comments."""
    headings = [Heading(0, 0, 0, ""), *(found for found in outline.headings if len(found.title) <= HEADING_CHARACTERS)]
    above: list[tuple[int, str]] = []
    for heading, following in zip(headings, [*headings[1:], Heading(len(lines), 0, 0, "")], strict=True):
        title = " ".join(tidy(heading.title).split())
        above = [*(outer for outer in above if outer[0] < heading.level), (heading.level, title)]
        numbers = [number for number in range(heading.end, following.start) if number not in outline.machinery]
        filled = [number for number in numbers if lines[number].strip()]
        said = [number for number in filled if number not in outline.silent]
        text = "\n".join(lines[number] for number in numbers).strip() if said else ""
        line = (heading.start if heading.level or not filled else filled[0]) + 1
        section = replace(blank, headings=tuple(name for _, name in above if name), line=line, text=text)
        what = f"the section {one_line(title, 60)!r}" if title else "the text"
        is_fact = decisions.is_fact(title)
        if text and _PLACEHOLDER.fullmatch(" ".join(lines[number] for number in said)):
            page.skipped.append(Skipped(line, what, "it is only a placeholder."))
        elif text or is_fact:
            yield section, [lines[number] for number in said if number not in outline.code]
        elif title and following.level <= heading.level:  # otherwise it is in the trail of the sections below it
            if not filled and _is_statement(title):
                yield section, []
            else:
                page.skipped.append(Skipped(line, what, "it has no text of its own."))


def _is_statement(heading: str) -> bool:
    """A rule may be written as a heading alone. A topic, or a question with no answer, would only mislead."""
    return len(_WORD.findall(heading)) >= _STATEMENT_WORDS and not heading.endswith(("?", "？"))


def _parts(section: Section, lines: list[str]) -> Iterator[Section]:
    """A section too long for one item is cut between paragraphs, or failing that between lines or words."""
    data = section.text.encode(errors="replace")
    start, line = 0, section.line
    while True:
        end = start + _PART_BYTES
        if end < len(data):
            cuts = (data.rfind(gap, start + _PART_BYTES // 2, end) for gap in (b"\n\n", b"\n", b" "))
            end = next((cut for cut in cuts if cut > 0), end)
            while data[end] & 0xC0 == 0x80:  # inside a character
                end -= 1
        part = data[start:end].decode()
        if start and (opening := part.strip().partition("\n")[0][:200]):
            line = next((number + 1 for number in range(line - 1, len(lines)) if opening in lines[number]), line)
        if part.strip() or not start:
            yield replace(section, line=line, text=tidy(part))
        if end >= len(data):
            return
        start, line = end, line + part.strip().count("\n")
