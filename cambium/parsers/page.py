"""The types that describe a page once it has been read."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cambium.parsers.fields import Fields

HEADING_CHARACTERS = 1_000  # a longer one is a paragraph above a rule, and would be repeated in every section below it

# A "directive" stands for text that could not be put in its place, and is shown only if its section has nothing else.
# A "macro" is always shown, since it may say something, but does not make an answer by itself.
Role = Literal["text", "directive", "macro"]


class Line(NamedTuple):
    text: str
    number: int  # in the page's file, counted from 1; an included line has the number of its directive
    file: str = ""  # the file that it was included from
    role: Role = "text"

    def saying(self, text: str) -> "Line":
        return Line(text, self.number, self.file, self.role)

    @property
    def indent(self) -> int:
        text = self.text.expandtabs(4)
        return len(text) - len(text.lstrip())


@dataclass(frozen=True, slots=True)
class Section:
    headings: tuple[str, ...]  # outermost first; none for the text above the first heading
    line: int  # of its heading, or else of its first text, counted from 1
    text: str  # empty if the heading says it all
    title: str = ""  # the page's, from its front matter
    retired: str = ""  # why its page or decision record no longer holds
    date: str = ""  # of its page or decision record
    details: str = ""  # what is said about it, such as "Date: 2024-03-01; Status: Accepted". Not for searching
    lines: tuple[Line, ...] = ()  # where each line of the text comes from
    is_stub: bool = False  # it holds only directives
    is_included: bool = False  # its heading is in an included file
    typed: "Section | None" = None  # the same section among `Page.typed`, if it is there

    @property
    def trail(self) -> str:
        lead = (self.title,) if self.title and self.headings[:1] != (self.title,) else ()
        return " > ".join((*lead, *self.headings))

    @property
    def content(self) -> str:
        """Return the body of its item."""
        return f"{self.trail}\n\n{self.text}".strip()


class Skipped(NamedTuple):
    line: int
    what: str  # such as "the section 'Usage'"
    why: str  # a sentence


class Reference(NamedTuple):
    """A Python object whose docstring a page shows, through autodoc or mkdocstrings."""

    name: str
    module: str  # the current one, in which the name is tried first
    members: bool | tuple[str, ...]  # all public ones, none, or those named
    inherited: bool = False  # whether the members of base classes are shown too


@dataclass
class Page:
    source: str  # the whole file as text
    sections: list[Section] = field(default_factory=list)  # as readers see them
    stubs: list[Section] = field(default_factory=list)  # those that hold only directives
    # With comments and anchors, and without includes. Ids come from these, so that no clean-up ever changes one.
    typed: list[Section] = field(default_factory=list)
    fields: Fields = field(default_factory=lambda: Fields({}))  # its front matter
    description: str = ""
    unpublished: str = ""  # why none of it is to be served, whatever its front matter says
    is_record: bool = False  # it holds decision records
    references: list[Reference] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Heading(NamedTuple):
    start: int  # lines are counted from 0, and `end` is the first one after it
    end: int
    level: int
    title: str


@dataclass
class Outline:
    """The headings of a text, and the lines of it that are not prose."""

    headings: list[Heading] = field(default_factory=list)
    code: set[int] = field(default_factory=set)  # lines of examples, which say nothing about the page itself
    silent: set[int] = field(default_factory=set)  # lines that do not make a section on their own, such as comments
    machinery: set[int] = field(default_factory=set)  # lines that are left out, such as imports and labels


def without_gaps(lines: list[Line | None]) -> list[Line]:
    """Close up the lines that were removed, which are None, and the blank lines that their removal would double."""
    kept: list[Line] = []
    is_after_gap = False
    for line in lines:
        if line is None:
            is_after_gap = True
        elif line.text.strip() or not is_after_gap or (kept and kept[-1].text.strip()):
            kept.append(line)
            is_after_gap = is_after_gap and not line.text.strip()
    return kept


def trimmed(lines: list[Line]) -> list[Line]:
    """Return the lines without the blank ones at either end."""
    filled = [index for index, line in enumerate(lines) if line.text.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def block_end(lines: list[Line], at: int, indent: int) -> int:
    """Return the index after the last of the lines below `at` that are indented further."""
    end = at + 1
    for index in range(end, len(lines)):
        if lines[index].text.strip():
            if lines[index].indent <= indent:
                break
            end = index + 1
    return end
