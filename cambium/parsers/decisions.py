"""Tells whether a decision record still holds, and which of its sections only describe the record itself."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from cambium.base.text import one_line
from cambium.parsers.fields import folded
from cambium.parsers.page import Section

_Headings = tuple[str, ...]

_FOLDER = re.compile(r"adrs?|(?:architecture.)?decisions?(?:.records?|.log)?")
_LOG = re.compile(r"(?:\w+ )?(?:decisions|decision log|decision records|adrs)")
_DECISION = re.compile(r"(?:the )?decision|adr\b")
_PART_OF_RECORD = re.compile(r"decision(?: outcome)?|meta ?data|summary|overview")
_NAMES = (
    r"status|date|created|(?:last )?(?:updated|modified)|deciders?|decision.makers?|authors?|owners?|consulted|informed"
    r"|reviewers?|approvers?|tags|super[sc]edes|super[sc]eded.by|technical story"
)
_FACT = re.compile(rf"[-+>:|\s]*+({_NAMES})\s*+[:|：]\s*+(.*)", re.IGNORECASE)
_FACT_HEADING = re.compile(rf"[\W\d]*+({_NAMES})(?:(?:\s*+[:：]|\s++[–—-])\s*+(.*))?", re.IGNORECASE)
_TABLE_RULE = re.compile(r"\s*\|[-:|\s]*")
_EXAMPLE = re.compile(r"```|~~~|\n\n(?: {4}|\t)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_CLAUSE = re.compile(r"[,;(\n→]|\. |~~| [-–—>]+ |\b(?:and|but|then|now|later)\b")
_LINK = re.compile(r"\[([^\[\]]*+)\]\([^()]*+\)")
_GONE = r"[\W\d]*+(?:deprecated|super[sc]eded|obsoleted?|rejected|withdrawn|replaced(?= by))\b(?!\W*(?:in part|part))"
_FIRST_CLAUSE = re.compile(_GONE)
_LATER_CLAUSE = re.compile(_GONE + r"(?:\W*$|\W*(?:by|on|in|as of|since|\d))")  # not "rejected options are below"
_FACT_CHARACTERS = 80  # without links; more than that says something worth finding


def says_retired(status: str) -> bool:
    """Tell whether a status withdraws its record. "Supersedes 3" and "Partly superseded by 9" do not."""
    first, *later = _CLAUSE.split(_LINK.sub("1", folded(_plain(status[:2_000]))).strip())
    return bool(_FIRST_CLAUSE.match(first) or any(map(_LATER_CLAUSE.match, later)))


def is_fact(heading: str) -> bool:
    """Tell whether a heading states a fact about its record, as "Status: Superseded" does."""
    named = _FACT_HEADING.fullmatch(_plain(heading))
    return bool(named and named[2])


def holds_records(sections: list[Section], path: PurePosixPath) -> bool:
    return _Records(sections, path).are_present


def settled(sections: list[Section], spoken: list[list[str]], path: PurePosixPath) -> list[Section]:
    """Return the sections with their record's status and date, and without those that say nothing else.

    `spoken` has each section's lines outside examples and comments. A file may hold one record or a log of many.
    """
    records = _Records(sections, path)
    facts: dict[_Headings, list[tuple[str, str]]] = defaultdict(list)
    kept = []
    for section, lines in zip(sections, spoken, strict=True):
        owner, found, is_all = records.facts_in(section, lines)
        facts[owner] += found
        if not is_all:
            kept.append(section)
    described = {owner: _described(found) for owner, found in facts.items() if found}
    if not kept:  # a record that is only a title and a status
        kept = sections
    return [_with(section, described) for section in kept] if described else kept


class _Records:
    def __init__(self, sections: list[Section], path: PurePosixPath) -> None:
        self._is_filed = any(_FOLDER.fullmatch(folded(part)) for part in path.parent.parts)
        self._is_log = bool(_LOG.fullmatch(_name(path.stem)))
        self._first = next((section.headings[:1] for section in sections if section.headings), ())
        self._has_one_title = all(section.headings[:1] in ((), self._first) for section in sections)
        self._decisions = {
            section.headings[: depth + 1]
            for section in sections
            for depth, heading in enumerate(section.headings)
            if _DECISION.match(_name(heading))
        }
        self._deciding = {headings[:depth] for headings in self._decisions for depth in range(len(headings) + 1)}
        self.are_present = bool(self._is_filed or self._is_log or self._decisions)

    def facts_in(self, section: Section, lines: list[str]) -> tuple[_Headings, list[tuple[str, str]], bool]:
        """Return the headings of the record that the section describes, what it says of it, and whether that is all."""
        if not self.are_present:
            return (), [], False
        owner, last = section.headings, _plain(section.headings[-1]) if section.headings else ""
        if named := _FACT_HEADING.fullmatch(last):
            owner, value = owner[:-1], "\n".join(filter(None, (named[2], *map(_plain, lines))))
            found, is_all = [(named[1], value)], True
        else:
            read = list(_facts(lines))
            found = [fact for fact in read if fact]
            is_all = bool(found) and all(read)
            if _PART_OF_RECORD.fullmatch(_name(last)):
                owner = owner[:-1]
        is_beside = owner not in self._deciding and len(self._decisions) == 1  # a title on the level of its sections
        if owner == self._first and (self._has_one_title or is_beside):
            owner = ()
        is_logged = bool(owner) and (
            (self._is_log and len(owner) <= 2) or (len(owner) > 1 and bool(_LOG.fullmatch(_name(owner[-2]))))
        )
        if owner in self._deciding or is_logged or (self._is_filed and not owner):
            is_brief = all(len(_LINK.sub("", value)) <= _FACT_CHARACTERS for _, value in found)
            return owner, found, is_all and is_brief and not _EXAMPLE.search(section.text)
        return (), [], False


def _facts(lines: list[str]) -> Iterator[tuple[str, str] | None]:
    """Yield a name and a value for each fact, and None for each line that is something else."""
    columns: list[str] = []
    for line, below in zip(lines, [*lines[1:], ""], strict=False):
        line = _plain(line[:2_000])
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        is_header = bool(_TABLE_RULE.fullmatch(below)) and "-" in below
        if _TABLE_RULE.fullmatch(line):
            continue
        if is_header and sum(bool(_FACT_HEADING.fullmatch(cell)) for cell in cells) > 1:
            columns = cells
        elif columns and line.startswith("|"):
            yield from zip(columns, cells, strict=False)
            columns = []
        elif fact := _FACT.fullmatch(line):
            yield fact[1], fact[2].strip("| ")
        elif _DATE.fullmatch(line):
            yield "Date", line
        elif not is_header:
            yield None


def _described(facts: list[tuple[str, str]]) -> dict[str, str]:
    said = [(folded(name), value) for name, value in facts]
    statuses = [value for name, value in said if name == "status"]
    statuses += [f"Superseded by {value}" for name, value in said if name.endswith("by") and re.search(r"\d", value)]
    return {
        "retired": one_line(next(filter(says_retired, statuses), ""), 200),
        "date": one_line(next((value for name, value in said if name in ("date", "created")), ""), 60),
        "details": one_line("; ".join(f"{name}: {value}" for name, value in facts if value), 1_000),
    }


def _with(section: Section, described: dict[_Headings, dict[str, str]]) -> Section:
    for depth in range(len(section.headings) + 1):
        if record := described.get(section.headings[:depth]):
            section = replace(
                section,
                retired=section.retired or record["retired"],
                date=record["date"] or section.date,
                details="; ".join(filter(None, (section.details, record["details"]))),
            )
    return section


def _plain(line: str) -> str:
    """Return the line without emphasis."""
    return re.sub(r"[*`]+|\b_+|_+\b", "", line).strip()


def _name(heading: str) -> str:
    """Return the heading without its number and punctuation."""
    return " ".join(re.findall(r"[^\W\d_]+", folded(heading)))
