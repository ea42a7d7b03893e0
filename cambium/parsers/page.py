"""What a reader makes of a page."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cambium.parsers.fields import Fields

HEADING_CHARACTERS = 1_000  # a longer one is a paragraph above a rule, and would be repeated in every section below it


@dataclass(frozen=True, slots=True)
class Section:
    headings: tuple[str, ...]  # outermost first; none for the text above the first heading
    line: int  # of its heading, or else of its first text, counted from 1
    text: str  # as it was typed; empty if the heading says it all
    title: str = ""  # the page's, from its front matter
    retired: str = ""  # why its page or decision record no longer holds
    date: str = ""  # of its page or decision record
    details: str = ""  # what is said about it, such as "Date: 2024-03-01; Status: Accepted". Not for searching

    @property
    def trail(self) -> str:
        lead = (self.title,) if self.title and self.headings[:1] != (self.title,) else ()
        return " > ".join((*lead, *self.headings))

    @property
    def content(self) -> str:
        """The body of its item."""
        return f"{self.trail}\n\n{self.text}".strip()


class Skipped(NamedTuple):
    line: int
    what: str  # such as "the section 'Usage'"
    why: str  # a sentence


@dataclass
class Page:
    source: str  # the whole file as text
    sections: list[Section] = field(default_factory=list)
    fields: Fields = field(default_factory=lambda: Fields({}))  # its front matter
    description: str = ""
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Heading(NamedTuple):
    start: int  # lines are counted from 0, and `end` is the first one after it
    end: int
    level: int
    title: str


@dataclass
class Outline:
    """All that a format's parser has to find."""

    headings: list[Heading] = field(default_factory=list)
    code: set[int] = field(default_factory=set)  # lines of examples, which say nothing about the page itself
    silent: set[int] = field(default_factory=set)  # lines that do not make a section on their own, such as comments
    machinery: set[int] = field(default_factory=set)  # lines that are left out, such as imports and labels
