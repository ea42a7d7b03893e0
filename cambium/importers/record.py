"""What every adapter hands over: records, and warnings about whatever did not become one."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.base.text import distinct, encodable, tidy
from cambium.notes.items import ItemType
from cambium.parsers.fields import Fields

BODY = ("content", "text", "body", "memory", "note")
TITLE = ("title", "name", "summary")
_TYPES: dict[str, ItemType] = {"need": "need", "skill": "skill"}
_URL_CHARACTERS = 2_000
GIVEN_TAGS = limits.TAGS - 2  # an import adds two of its own
_MOST_WARNINGS = 20
_MOST_FAULTS = 100_000


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class Legacy:
    """How to tell that cambium-mcp has already stored a record."""

    watermarks: str = ""  # the name of its list under `imported`
    text_mark: str = ""
    id_mark: str = ""  # weaker, since other files reuse ids
    wrote: Callable[[str], bool] | None = None  # whether a body with the same ref is some version of the record


@dataclass(slots=True)
class Record:
    slot: str  # its place in the source, which an edit leaves alone
    where: str  # the same, for messages
    content: str
    ref: str = ""
    why: str = ""
    type: ItemType = "memory"
    kind: str = "note"
    tags: list[str] = field(default_factory=list)
    asks: list[str] = field(default_factory=list)
    valid_while: str = ""
    time: str = ""
    retired: str = ""  # why the source no longer stands by it
    successor: str = ""  # the ref of the record that replaced it
    file: str = ""  # of an imported record
    portable: bool = True  # whether teammates find it in the same place
    twin: str = ""  # what recognises an imported record in any other place
    is_named: bool = False  # its ref is a name, which an unrelated export would not use again
    path: str = ""
    line: int = 0
    url: str = ""
    details: str = ""
    given_tags: list[str] = field(default_factory=list)  # by whoever imports it
    page: str = ""  # all the text of the page that it is a section of
    typed: str = ""  # a section's content with its comments and anchors, as earlier releases stored it
    misread_slot: str = ""  # see cambium.importers.tracking
    legacy: Legacy = Legacy()

    @property
    def key(self) -> str:
        return digest(self.file, self.slot)

    @property
    def body_digest(self) -> str:
        return digest(self.content, self.why, self.valid_while)

    @property
    def labels_digest(self) -> str:
        return digest(self.type, self.kind, *self.tags, "", *self.asks)

    def tidied(self) -> Self:
        return replace(
            self,
            content=tidy(self.content),
            typed=tidy(self.typed),
            ref=tidy(self.ref),
            why=tidy(self.why),
            kind=tidy(self.kind),
            tags=distinct(list(map(tidy, self.tags))),
            asks=distinct(list(map(tidy, self.asks))),
            valid_while=tidy(self.valid_while),
            time=tidy(self.time),
            retired=tidy(self.retired),
            path=encodable(self.path),
            url=encodable(self.url),
            details=tidy(self.details),
        )


@dataclass
class Batch:
    """One reading of one source."""

    system: str
    records: list[Record]
    imported: bool = False
    numbered: bool = False  # slots are ids, which an unrelated export to the same path would use again
    whole_files: set[str] = field(default_factory=set)  # in these, a missing record is one that was withdrawn
    excluded: int = 0  # files and folders


class Problems:
    """Warnings, bounded so that a file with 50,000 faults still gets a short reply."""

    def __init__(self) -> None:
        self.skipped = 0
        self._lines: list[str] = []
        self._unshown = 0

    def warn(self, line: str) -> None:
        if len(self._lines) < _MOST_WARNINGS:
            self._lines.append(line)
        else:
            self._unshown += 1

    def skip(self, where: str, cause: str, count: int = 1) -> None:
        self.skipped += count
        self.warn(f"Skipped {where}: {cause}")

    def skip_entry(self, where: str, cause: str) -> None:
        """Skip one entry, and give up on a file that holds little else, since there may be millions more."""
        self.skip(where, cause)
        if self.skipped > _MOST_FAULTS:
            raise CambiumError(f"Gave up at {where}, past the limit of {_MOST_FAULTS:,} skipped entries: {cause}")

    @property
    def lines(self) -> list[str]:
        more = [f"{self._unshown:,} more warnings are not shown. Mend these, then run it again."]
        return self._lines + (more if self._unshown else [])


class Unavailable(CambiumError):
    """A source that could not be read at all."""

    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(f"{reason} {fix}")
        self.reason = reason
        self.fix = fix


def record_of(fields: Fields, content: str, *, slot: str, where: str, ref: str) -> Record:
    """A record with every optional field that these fields hold."""
    link = fields.text("url", "link", "source_url", "href")[:_URL_CHARACTERS]
    is_web = link.lower().startswith(("https://", "http://"))  # clients make a link of `url`
    return Record(
        slot=slot,
        where=where,
        content=content,
        ref=ref,
        why=fields.text("why", "reason", "rationale", "context"),
        type=_TYPES.get(fields.text("type").casefold(), "memory"),
        kind=fields.text("kind", "type", "category") or "note",
        tags=fields.tags,
        asks=fields.texts("asks", "retrieval_hints"),
        valid_while=fields.text("valid_while"),
        time=fields.text("timestamp", "created_at", "ts", "time", "date"),
        retired=fields.retired,
        url=link if is_web else "",
        details="" if is_web else link,
    )
