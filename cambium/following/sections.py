"""Turns the followed files at one commit into items, one for each section of a page and each documented symbol."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from cambium.base import clock, limits
from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.following import code, places, site_survey, variant_copies, variants
from cambium.following.included_files import CommittedFiles
from cambium.following.lineage import PAGE_BYTES, Lineage
from cambium.following.repository import Repository
from cambium.following.sources import DOCS, Sources
from cambium.notes.items import Item
from cambium.notes.secret_check import masked
from cambium.notes.snapshot import Draft
from cambium.parsers.fields import Fields, folded
from cambium.parsers.page import Page, Reference, Section
from cambium.parsers.symbols import read_code

_DEPRECATED = "This page is marked as deprecated."
_STUB = "It holds only a directive, whose text is generated or is in a file that could not be included."
_LABEL_CHARACTERS = 300  # of a tag or a kind, which each section of the page repeats


class Read(TypedDict):
    """What is remembered of a file, so that it is parsed again only when it changes."""

    kind: Literal["page", "code", "unpublished"]
    blob: str
    uses: dict[str, str]  # the state of each file that its directives looked for; empty if there was none
    date: str
    basis: str  # what else its items depend on: a page's notice, or which of a source file's symbols are served
    sections: list[tuple[str, str, str]]  # id, place, and the digest of the text as it was typed
    references: list[Reference]
    fault: str  # why it cannot be read
    skipped: int
    notices: list[str]  # what was left out of it, or guessed


def update(draft: Draft, repository: Repository, commit: str, sources: Sources, lineage: Lineage, project: str) -> None:
    """Bring the draft to this commit."""
    files = CommittedFiles(repository, commit, sources)
    reader = _Reader(draft, files, lineage, project)
    followed = list(filter(sources.follows, files.paths))
    copies = variants.find(followed, files.paths, files.loaded)
    reader.read_pages({path: copies[path].notice if path in copies else "" for path in followed})
    references = (reference for _, read in sorted(reader.pages.items()) for reference in read["references"])
    shown = code.shown_symbols(references, files, draft.other_keys.get("shown", {}))
    reader.read_code(shown["names"] | dict.fromkeys(code.named_files(files, sources)))
    pages = reader.finish()
    if reader.has_changed:
        variant_copies.link(draft, pages, draft.other_keys.get("pages", {}), copies)
    faults = [read["fault"] for read in pages.values() if read["fault"]]
    unread = site_survey.unread(files, followed)
    draft.other_keys.update(pages=pages, faults=faults, former=lineage.former, shown=shown, unread=unread)


class _Reader:
    """Reads the files that have changed into the draft, and keeps what is known of the others."""

    def __init__(self, draft: Draft, files: CommittedFiles, lineage: Lineage, project: str) -> None:
        self._draft = draft
        self._files = files
        self._lineage = lineage
        self._project = project
        self._before: dict[str, Read] = draft.other_keys.get("pages", {})
        self.pages: dict[str, Read] = {}

    @property
    def has_changed(self) -> bool:
        """Tell whether any page has come, gone or been read again."""
        files = ((self._before.get(path), self.pages.get(path)) for path in self._before.keys() | self.pages.keys())
        return any(old is not new and any(one and one["kind"] != "code" for one in (old, new)) for old, new in files)

    def read_pages(self, notices: Mapping[str, str]) -> None:
        for path, page, uses in self._files.pages(self._changed(notices)):
            read = self._started(path, page, uses, notices[path])
            if isinstance(page, str):
                read["fault"] = page
            elif why := page.unpublished or _why_draft(page.fields):
                read.update({"kind": "unpublished", "skipped": 1, "notices": [f"{path} is left out, since {why}"]})
            else:
                read["references"] = page.references
                self._add(read, path, page, notices[path])

    def read_code(self, names: Mapping[str, list[str] | None]) -> None:
        """Read the named symbols of each file, or all of them where the names are None."""
        bases = {path: places.digest(repr(wanted)) for path, wanted in names.items() if path not in self.pages}
        for path, data in self._files.contents(self._changed(bases), PAGE_BYTES):
            try:
                page = data if isinstance(data, str) else read_code(path, data)
            except CambiumError as error:
                page = str(error)
            read = self._started(path, page, {}, bases[path])
            if isinstance(page, str) and self._files.used_blob(path) != read["blob"]:
                read["fault"] = page  # it is tried again, since a partial clone may fetch it
            elif isinstance(page, str) or page.unpublished:
                why = page if isinstance(page, str) else f"{path} is left out, since {page.unpublished}"
                read.update({"kind": "unpublished", "skipped": 1, "notices": [why]})
            else:
                if (wanted := names[path]) is not None:
                    kept = set(wanted)
                    page.sections = [section for section in page.sections if "".join(section.headings) in kept]
                read["kind"] = "code"
                self._add(read, path, page, "")

    def finish(self) -> dict[str, Read]:
        """Remove the items that no file has any longer, and return what is known of the files."""
        kept = {row[0] for read in self.pages.values() for row in read["sections"]}
        for section_id in {row[0] for read in self._before.values() for row in read["sections"]} - kept:
            self._draft.remove(section_id)
        return dict(sorted(self.pages.items()))

    def _changed(self, bases: Mapping[str, str]) -> list[str]:
        """Keep what is known of those of these files that are as they were, and return the others."""
        files, lineage = self._files, self._lineage
        for path, basis in bases.items():
            if (
                (read := self._before.get(path))
                and (read["blob"], read["basis"], read["fault"]) == (files.blob(path), basis, "")
                and read["date"] == lineage.dates.get(path, "")
                and all(files.state(used) == blob for used, blob in read["uses"].items())
                and all(section_id == lineage.id_at(place) for section_id, place, _ in read["sections"])
            ):
                self.pages[path] = read
        return [path for path in bases if path not in self.pages]

    def _started(self, path: str, page: Page | str, uses: dict[str, str], basis: str) -> Read:
        skipped, warnings = ([], []) if isinstance(page, str) else (page.skipped, page.warnings)
        notices = [masked(f"{path}, line {line}: {what} is left out, since {why}") for line, what, why in skipped]
        read = self.pages[path] = Read(
            kind="page",
            blob=self._files.blob(path),
            uses=uses,
            date=self._lineage.dates.get(path, ""),
            basis=basis,
            sections=[],
            references=[],
            fault="",
            skipped=len(skipped),
            notices=warnings + notices,
        )
        return read

    def _add(self, read: Read, path: str, page: Page, notice: str) -> None:
        shown = [*page.sections, *page.stubs]
        # A section that is not in the typed page is numbered after those that are, so that it takes none of their ids.
        placed = places.placed(path, [*page.typed, *(section for section in shown if not section.typed)])
        place_of = {id(one.section): one.place for one in placed}
        shared = _page_fields(page, read, self._project)
        for section in shown:
            typed = section.typed or section
            place = place_of[id(typed)]
            fields = shared | _section_fields(path, page, section, read["date"], notice)
            item = self._draft.put(Item(id=self._lineage.id_at(place), **fields))
            read["sections"].append((item.id, place, places.text_digest(typed.text)))


def _why_draft(fields: Fields) -> str:
    """Return why a site would not publish the page, or would keep it out of its search."""
    search = fields.value("search")
    settings = {name: fields.text(name) for name in ("draft", "unlisted", "published", "search")}
    settings["search.exclude"] = str(search.get("exclude")) if isinstance(search, dict) else ""
    for name, value in settings.items():
        hiding = ("false", "no", "exclude") if name in ("published", "search") else ("true", "yes")
        if folded(value) in hiding:
            return f"its front matter has {name}: {value}."
    return ""


def _page_fields(page: Page, read: Read, project: str) -> dict[str, Any]:
    fields = page.fields
    optional = {
        "why": masked(page.description),
        "tags": [masked(tag[:_LABEL_CHARACTERS]) for tag in fields.tags[: limits.TAGS]],
        "asks": [masked(ask) for ask in fields.texts("asks") if len(ask) <= limits.ASK_CHARACTERS][: limits.ASKS],
        "revised_at": read["date"],
    }
    kind = fields.text("kind")[:_LABEL_CHARACTERS] or ("code" if read["kind"] == "code" else "doc")
    return {"kind": kind, "scope": "team", "project": project} | _filled(optional)


def _section_fields(path: str, page: Page, section: Section, changed: str, notice: str) -> dict[str, Any]:
    heading, content = one_line(masked(" > ".join(section.headings)), 200), masked(section.content)
    source = {"system": DOCS, "ref": f"{path}#{heading}" if heading else path, "path": path, "line": section.line}
    included = list(dict.fromkeys(line.file for line in section.lines if line.file))
    source |= _filled({"heading": heading, "details": masked(section.details), "includes": included})
    written, typed = clock.parse(section.date), section.typed
    has_badge = bool(section.retired) and _has_deprecated_badge(page)
    is_changed = typed and (typed.content != content or masked(page.description) != page.description)
    optional = {
        "created_at": written.isoformat() if written else changed,
        "status": section.retired and not has_badge and "deprecated",
        "deprecated_reason": not has_badge and masked(section.retired),
        "notice": f"{notice} {_DEPRECATED}".strip() if has_badge else notice,
        "only_a_lead": section.is_stub and _STUB,
        "line_runs": _line_runs(section),
        "typed_hash": typed and is_changed and places.digest(typed.content, page.description),
    }
    return {"content": content, "source": source} | _filled(optional)


def _has_deprecated_badge(page: Page) -> bool:
    """Tell a page about a deprecated feature, which is still the current advice, from a decision that was withdrawn."""
    is_record = page.is_record or folded(page.fields.text("kind", "type")) in ("decision", "adr")
    is_replaced = re.search("super[sc]eded|obsolete|rejected|withdrawn|replaced", folded(page.fields.text("status")))
    return not (is_record or is_replaced)


def _line_runs(section: Section) -> list[list[int]]:
    """Return what `citing.line_of` reads: for each run of lines, its start in the content and the file, and a step."""
    runs: list[list[int]] = []
    for index, line in enumerate(section.lines, section.trail.count("\n") + 2 if section.trail else 0):
        start, number, step = runs[-1] if runs else (0, -1, 0)
        if line.number != number + (index - start) * step:
            if runs and index == start + 1 and line.number == number:
                runs[-1][2] = 0
            else:
                runs.append([index, line.number, 1])
    return runs


def _filled(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
