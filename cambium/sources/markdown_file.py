"""The `markdown` adapter: one record for each section, under the path of its headings."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml
from markdown_it import MarkdownIt

from cambium.base import limits
from cambium.base.text import one_line
from cambium.sources.fields import Fields, says_retired
from cambium.sources.reading import read_text
from cambium.sources.record import Notes, Record, digest, tidy

SUFFIXES = (".md", ".markdown", ".mdx", ".mdc")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(?!\n)(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_PART_BYTES = limits.ITEM_BYTES * 3 // 4  # leaves room for the headings and the front matter


class _Section(NamedTuple):
    headings: list[str]
    line: int
    text: str


def read(path: Path, notes: Notes) -> Iterator[Record]:
    fields, text = _split_front_matter(read_text(path, notes), path.name, notes)
    sections = list(_sections(text))
    title, description = fields.text("title", "name"), fields.text("description", "summary")
    if description and not sections:
        sections, description = [_Section([], 1, description)], ""
    shared = fields.record("", slot="", where="", ref="")
    shared.why = shared.why or description
    shared.retired = shared.retired or _retired_decision(sections)
    for headings, line, body in sections:
        slot = " > ".join(headings)
        context = " > ".join([title, *headings]) if title and headings[:1] != [title] else slot
        ref = f"{path.name}#{one_line(slot, 200)}" if slot else path.name
        for part in _parts(body):
            content = f"{tidy(context)}\n\n{tidy(part)}".strip()
            where = f"the section at line {line} of {path.name}"
            yield replace(shared, slot=slot, where=where, content=content, ref=ref, twin=digest(content))


def _split_front_matter(text: str, name: str, notes: Notes) -> tuple[Fields, str]:
    """Blank lines stand in for what is taken out, so that line numbers hold."""
    found = _FRONT_MATTER.match(text)
    if found is None:
        return Fields({}), text
    try:
        values = yaml.load(found[1], yaml.BaseLoader)  # every scalar stays text, and no tag is obeyed
    except (yaml.YAMLError, RecursionError):
        notes.warn(f"The front matter of {name} is not valid YAML, so it was imported as text. Quote its values.")
        values = None
    if isinstance(values, dict):
        return Fields(values), "\n" * found[0].count("\n") + text[found.end() :]
    return Fields({}), "\n" * text.count("\n", 0, found.start(1)) + found[1] + text[found.end() :]


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark").disable("inline")  # only the blocks matter, and text is kept as it was typed


def _sections(text: str) -> Iterator[_Section]:
    """Those with something to say: a heading alone, a rule or a comment is not knowledge."""
    lines = text.split("\n")
    tokens = _parser().parse(text)
    path: list[tuple[str, str]] = []
    heading_line = start = 0
    has_text = False

    def section(end: int) -> Iterator[_Section]:
        if has_text:
            yield _Section([title for _, title in path if title], heading_line + 1, "\n".join(lines[start:end]))

    for index, token in enumerate(tokens):
        if token.level or token.map is None:
            continue
        if token.type == "heading_open":
            yield from section(token.map[0])
            title = " ".join(tokens[index + 1].content.split())
            path = [*(outer for outer in path if outer[0] < token.tag), (token.tag, title)]
            (heading_line, start), has_text = token.map, False
        elif token.type != "hr" and not _is_comment(token.content.strip()):
            has_text = True
    yield from section(len(lines))


def _is_comment(block: str) -> bool:
    return block.startswith("<!--") and block.find("-->") == len(block) - len("-->")


def _retired_decision(sections: list[_Section]) -> str:
    """A decision record gives its status in a section of that name."""
    by_heading = {section.headings[-1].casefold(): section.text for section in sections if section.headings}
    status = by_heading.get("status", "")
    is_decision = any(heading.startswith("decision") for heading in by_heading)
    return one_line(status, 200) if is_decision and says_retired(status) else ""


def _parts(text: str) -> Iterator[str]:
    """A section too long for one item is cut between paragraphs, or failing that between lines or words."""
    data = text.encode(errors="replace")
    start = 0
    while len(data) - start > _PART_BYTES:
        end = start + _PART_BYTES
        cuts = (data.rfind(gap, start + _PART_BYTES // 2, end) for gap in (b"\n\n", b"\n", b" "))
        end = next((cut for cut in cuts if cut > 0), end)
        while data[end] & 0xC0 == 0x80:  # inside a character
            end -= 1
        yield data[start:end].decode()
        start = end
    yield data[start:].decode()
