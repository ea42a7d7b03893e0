"""Turns the followed pages at one commit into items, one for each section."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from cambium.base import clock, limits
from cambium.base.text import one_line
from cambium.following import places
from cambium.following.included_files import CommittedFiles
from cambium.following.lineage import Lineage
from cambium.following.repository import Repository
from cambium.following.sources import DOCS, Sources
from cambium.notes.items import Item
from cambium.notes.secret_check import masked
from cambium.notes.snapshot import Draft
from cambium.parsers.fields import Fields, folded
from cambium.parsers.page import Page, Section

_DEPRECATED = "This page is marked as deprecated."
_STUB = "It holds only a directive, whose text is generated or is in a file that could not be included."
_LABEL_CHARACTERS = 300  # of a tag or a kind, which each section of the page repeats


class Read(TypedDict):
    """What is remembered of a file, so that it is parsed again only when it changes."""

    kind: Literal["page", "code", "unpublished"]
    blob: str
    uses: dict[str, str]  # the blob of each file that its directives looked for; empty if there was none
    date: str
    sections: list[tuple[str, str, str]]  # id, place, and the digest of the text as it was typed
    fault: str  # why it cannot be read
    skipped: int
    notices: list[str]  # what was left out of it, or guessed


def derive(draft: Draft, repository: Repository, blobs: dict[str, str], lineage: Lineage, project: str) -> None:
    update(
        draft,
        repository,
        blobs,
        Sources(("*", *{"*" + name[name.rfind(".") :] if "." in name else name for name in blobs})),
        lineage,
        project,
    )


def update(
    draft: Draft, repository: Repository, blobs: Mapping[str, str], sources: Sources, lineage: Lineage, project: str
) -> None:
    """Bring the draft to the commit that has these blobs, which are those of all its files by path."""
    files = CommittedFiles(repository, blobs, sources)
    followed = {path for path, blob in blobs.items() if blob and sources.follows(path)}
    before: dict[str, Read] = draft.other_keys.get("pages", {})
    pages = {
        path: read for path, read in before.items() if path in followed and _is_current(read, path, files, lineage)
    }
    for path in before.keys() - pages.keys():
        for section_id, _, _ in before[path]["sections"]:
            draft.remove(section_id)
    for path, page, uses in files.pages(sorted(followed - pages.keys())):
        date = lineage.dates.get(path, "")
        read = Read(kind="page", blob=blobs[path], uses=uses, date=date, sections=[], fault="", skipped=0, notices=[])
        pages[path] = read
        if isinstance(page, str):
            read["fault"] = page
        elif why := page.unpublished or _why_draft(page.fields):
            read.update({"kind": "unpublished", "skipped": 1, "notices": [f"{path} is left out, since {why}"]})
        else:
            _add_page(draft, read, path, page, lineage, project)
    pages = dict(sorted(pages.items()))
    faults = [read["fault"] for read in pages.values() if read["fault"]]
    draft.other_keys.update(pages=pages, faults=faults, former=lineage.former)


def _is_current(read: Read, path: str, files: CommittedFiles, lineage: Lineage) -> bool:
    return (
        (read["blob"], read["date"], read["fault"]) == (files.blob(path), lineage.dates.get(path, ""), "")
        and all(files.blob(used) == blob for used, blob in read["uses"].items())
        and all(section_id == lineage.id_at(place) for section_id, place, _ in read["sections"])
    )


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


def _add_page(draft: Draft, read: Read, path: str, page: Page, lineage: Lineage, project: str) -> None:
    read["skipped"] = len(page.skipped)
    read["notices"] = page.warnings + [
        masked(f"{path}, line {line}: {what} is left out, since {why}") for line, what, why in page.skipped
    ]
    shown = [*page.sections, *page.stubs]
    # A section that is not in the typed page is numbered after those that are, so that it takes none of their ids.
    placed = places.placed(path, [*page.typed, *(section for section in shown if not section.typed)])
    place_of = {id(one.section): one.place for one in placed}
    shared = _page_fields(page, read["date"], project)
    for section in shown:
        typed = section.typed or section
        place = place_of[id(typed)]
        item = draft.put(Item(id=lineage.id_at(place), **shared | _section_fields(path, page, section, read["date"])))
        read["sections"].append((item.id, place, places.text_digest(typed.text)))


def _page_fields(page: Page, changed: str, project: str) -> dict[str, Any]:
    fields = page.fields
    optional = {
        "why": masked(page.description),
        "tags": [masked(tag[:_LABEL_CHARACTERS]) for tag in fields.tags[: limits.TAGS]],
        "asks": [masked(ask) for ask in fields.texts("asks") if len(ask) <= limits.ASK_CHARACTERS][: limits.ASKS],
        "revised_at": changed,
    }
    kind = fields.text("kind")[:_LABEL_CHARACTERS] or "doc"
    return {"kind": kind, "scope": "team", "project": project} | _filled(optional)


def _section_fields(path: str, page: Page, section: Section, changed: str) -> dict[str, Any]:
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
        "notice": has_badge and _DEPRECATED,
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
