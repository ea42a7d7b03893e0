"""The sections of the followed pages at one commit, as items."""

from collections.abc import Iterator
from typing import Any, TypedDict

from cambium.base import clock, limits
from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.following import places
from cambium.following.lineage import PAGE_BYTES, Lineage
from cambium.following.repository import Repository
from cambium.following.sources import DOCS
from cambium.notes.items import Item
from cambium.notes.snapshot import Draft
from cambium.parsers.page import Page, Section
from cambium.parsers.pages import read_page


class Read(TypedDict):
    """What is remembered of a page, so that it is parsed again only when it changes."""

    blob: str
    date: str
    sections: list[tuple[str, str, str]]  # id, place, and the digest of the text
    fault: str  # why it is not served
    skipped: int
    notices: list[str]  # what was left out of it, or guessed


def derive(draft: Draft, repository: Repository, blobs: dict[str, str], lineage: Lineage, project: str) -> None:
    """`blobs` are those of the followed pages, by path."""
    before: dict[str, Read] = draft.other_keys.get("pages", {})
    pages = {path: read for path, read in before.items() if _is_current(read, path, blobs, lineage)}
    for path in before.keys() - pages.keys():
        for section_id, _, _ in before[path]["sections"]:
            draft.remove(section_id)
    for path, page in _read(repository, {path: blob for path, blob in blobs.items() if path not in pages}):
        date = lineage.dates.get(path, "")
        read = pages[path] = Read(blob=blobs[path], date=date, sections=[], fault="", skipped=0, notices=[])
        if isinstance(page, str):
            read["fault"] = page
            continue
        read["skipped"] = len(page.skipped)
        read["notices"] = page.warnings + [
            f"{path}, line {line}: {what} is left out, since {why}" for line, what, why in page.skipped
        ]
        for place, _, section in places.placed(path, page.sections):
            item = draft.put(_item(lineage.id_at(place), path, page, section, date, project))
            read["sections"].append((item.id, place, places.text_digest(section.text)))
    pages = dict(sorted(pages.items()))
    faults = [read["fault"] for read in pages.values() if read["fault"]]
    draft.other_keys.update(pages=pages, faults=faults, former=lineage.former)


def _is_current(read: Read, path: str, blobs: dict[str, str], lineage: Lineage) -> bool:
    return ((read["blob"], read["date"], read["fault"]) == (blobs.get(path), lineage.dates.get(path, ""), "")) and all(
        section_id == lineage.id_at(place) for section_id, place, _ in read["sections"]
    )


def _read(repository: Repository, blobs: dict[str, str]) -> Iterator[tuple[str, Page | str]]:
    """Each path with its page, or with the reason why it has none."""
    sizes = repository.sizes(blobs.values())
    paths: dict[str, list[str]] = {}
    for path, blob in blobs.items():
        if blob not in sizes:
            yield path, f"{path} is not in this partial clone. Check it out."
        elif sizes[blob] > PAGE_BYTES:
            yield path, f"{path} is larger than the limit of {PAGE_BYTES >> 20} MB. Split or exclude it."
        else:
            paths.setdefault(blob, []).append(path)
    for blob, data in repository.read({blob: sizes[blob] for blob in paths}):
        for path in paths[blob]:
            try:
                yield path, read_page(path, data)
            except CambiumError as error:
                yield path, str(error)


def _item(section_id: str, path: str, page: Page, section: Section, changed: str, project: str) -> Item:
    heading = one_line(" > ".join(section.headings), 200)
    source = {"system": DOCS, "ref": f"{path}#{heading}" if heading else path, "path": path, "line": section.line}
    source |= {name: value for name, value in {"heading": heading, "details": section.details}.items() if value}
    written = clock.parse(section.date)
    optional: dict[str, Any] = {
        "why": page.description,
        "tags": page.fields.tags[: limits.TAGS],
        "asks": [ask for ask in page.fields.texts("asks") if len(ask) <= limits.ASK_CHARACTERS][: limits.ASKS],
        "created_at": written.isoformat() if written else changed,
        "revised_at": changed,
        "status": section.retired and "deprecated",
        "deprecated_reason": section.retired,
    }
    return Item(
        id=section_id,
        kind=page.fields.text("kind") or "doc",
        content=section.content,
        scope="team",
        project=project,
        source=source,
        **{name: value for name, value in optional.items() if value},
    )
