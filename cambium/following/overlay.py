"""The overlay is what the stores add to sections and commits: attached asks and tags, and earlier imports."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cambium.base import clock
from cambium.base.errors import CambiumError
from cambium.base.text import digest, distinct
from cambium.following import places
from cambium.following.repository import Repository
from cambium.notes.asks import generated_asks
from cambium.notes.items import ATTACHED, Item, ScopedItem
from cambium.notes.snapshot import Draft, Snapshot

if TYPE_CHECKING:
    from cambium.following.followed import View
    from cambium.following.sections import Read

__all__ = ["ATTACHED", "COVERED", "Finder", "derive", "with_attachment"]

COVERED = "covered"  # the status of what stands in for an imported copy, and keeps it out of the index
_TELLING_WORDS = 5
_WORD = re.compile(r"[\u3040-\u9fff]|\w+")
_SAMPLED_WORDS = 32
_DIGITS = 4
_MOST_VERSIONS = 30  # of a page, in which the text that an old attachment was made for is sought


class Finder:
    """This finds a section from what was once known of it. A shallow clone may know it by another id."""

    def __init__(self, docs: Snapshot) -> None:
        self._docs = docs

    @cached_property
    def pages(self) -> Mapping[str, "Read"]:
        pages: Mapping[str, Read] = self._docs.other_keys.get("pages", {})
        return pages

    def by_id(self, section_id: str) -> Item | None:
        return self._docs.items.get(section_id) or self.by_place(section_id.removeprefix("d-"))

    def by_place(self, place: str) -> Item | None:
        return self._docs.items.get(self._places.get(place, ""))

    def by_text(self, text_digest: str) -> list[Item]:
        return [self._docs.items[section_id] for section_id in self._texts.get(text_digest, ())]

    def address(self, item: Item) -> dict[str, str]:
        """Return what `by_address` needs to find a section again. It holds none of the section's text."""
        rows = self.pages.get(item.source.get("path", ""), {"sections": []})["sections"]
        known = next(({"place": place, "text": text} for one, place, text in rows if one == item.id), {})
        return {"id": item.id, "ref": item.source_ref, **known, **({"words": _sample(item.content)} if known else {})}

    def by_address(self, address: Mapping[str, Any]) -> Item | None:
        """Return the section that an address was made for, unless another text has taken its place."""
        found = self.by_id(str(address.get("id"))) or self.by_place(str(address.get("place")))
        if found and _still_says(found, str(address.get("words", ""))):
            return found
        same = self.by_text(str(address.get("text")))
        if len(same) == 1 and len(same[0].content.partition("\n\n")[2].split()) >= _TELLING_WORDS:
            return same[0]
        return None

    @cached_property
    def _places(self) -> dict[str, str]:
        present = {place: section_id for read in self.pages.values() for section_id, place, _ in read["sections"]}
        return {**self._docs.other_keys.get("former", {}), **present}

    @cached_property
    def _texts(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for read in self.pages.values():
            for section_id, _, text in read["sections"]:
                found.setdefault(text, []).append(section_id)
        return found


def derive(draft: Draft, view: "View", attachments: list[ScopedItem], imports: list[ScopedItem]) -> None:
    finder, history = view.finder, view.history
    samples: dict[str, str] = dict(draft.other_keys.get("samples", {}))  # of former texts, by their digests
    wanted: dict[str, Item] = {}
    attached: dict[str, list[str]] = {}
    for copy, section in _imported_copies(imports, finder):
        wanted[copy.id] = Item(id=copy.id, content="", status=COVERED)
        if section and copy.asks and _still_says(section, _sample(copy.content)):
            section = wanted.get(section.id, section)
            wanted[section.id] = section.changed(asks=distinct([*section.asks, *copy.asks]))
    for _, stub in sorted(attachments, key=lambda held: clock.seconds(held.item.updated_at)):
        address = (stub.model_extra or {}).get("attached_to")
        if not isinstance(address, dict):
            continue
        if view.reading and "words" not in address and (text := str(address.get("text", ""))):
            # Earlier releases kept no sample of the words, so it is taken from the text as it was then.
            if text not in samples and (same := finder.by_text(text)):
                samples[text] = _sample(same[0].content)
            elif text not in samples:
                samples[text] = _former_sample(view.reading.repository, view.commit, address, stub.updated_at)
            address = {**address, "words": samples[text]}
        if target := history.items.get(str(address.get("id"))) or finder.by_address(address):
            wanted[target.id] = with_attachment(wanted.get(target.id, target), stub)
            attached.setdefault(target.id, []).append(stub.id)
    for item_id in draft.base.items.keys() - wanted.keys():
        draft.remove(item_id)
    for item in wanted.values():
        draft.put(item)
    draft.other_keys.update(attached=attached, samples=samples)


def with_attachment(item: Item, stub: Item) -> Item:
    added = {"asks": distinct([*item.asks, *stub.asks]), "tags": distinct([*item.tags, *stub.tags])}
    item = item.changed(**{name: value for name, value in added.items() if value})
    enriched = item.changed(generated_asks=stub.extra("generated_asks", dict))
    return enriched if generated_asks(enriched) else item


def _word_hashes(content: str) -> set[str]:
    """Hash the words below a section's headings. Short words say little, so they count only if there are no others."""
    words = set(_WORD.findall((content.partition("\n\n")[2] or content).casefold()))
    telling = {word for word in words if len(word) > 3 or not word.isascii()}
    return {digest(word)[:_DIGITS] for word in telling or words}


def _sample(content: str) -> str:
    return "".join(sorted(_word_hashes(content))[:_SAMPLED_WORDS])


def _former_sample(repository: Repository, commit: str, address: Mapping[str, Any], when: str) -> str:
    """Return the sample of the text that an address was made for, or nothing if this clone's history lacks it."""
    from cambium.parsers.pages import read_page  # late, since few attachments need it

    path, until = str(address.get("ref")).partition("#")[0], f"--until=@{clock.seconds(when):.0f}"
    for options in (until, "--max-count=2"), (f"--max-count={_MOST_VERSIONS}",):
        for _, data in repository.read(repository.sizes(repository.versions(commit, path, *options))):
            with suppress(CambiumError):
                for section in read_page(path, data).sections:
                    if section.typed and places.text_digest(section.typed.text) == address["text"]:
                        return _sample(section.content)
    return ""


def _still_says(section: Item, sample: str) -> bool:
    """Say whether a section has at least half of the sampled words. An empty sample is met by any."""
    sampled = {sample[start : start + _DIGITS] for start in range(0, len(sample), _DIGITS)}
    return not sampled or 2 * len(sampled & _word_hashes(section.content)) >= len(sampled)


def _imported_copies(imports: list[ScopedItem], finder: Finder) -> Iterable[tuple[Item, Item | None]]:
    """Yield each imported copy with its section, if that is still there. A reworded copy is a note of its own."""
    paths = {_import_digest(path): path for path in finder.pages} if imports else {}
    for scope, copy in imports:
        tracking = (copy.model_extra or {}).get("tracking")
        seen = tracking if isinstance(tracking, dict) else {}
        path = paths.get(str(seen.get("file"))) or str(copy.source.get("path", ""))
        headings = filter(None, copy.source_ref.partition("#")[2].split(" > "))
        successor = finder.by_place(places.place(path, tuple(headings)))
        is_as_read = scope != "org" and seen.get("body") == _import_digest(copy.content, copy.why, copy.valid_while)
        if is_as_read and (successor or (path in finder.pages and not finder.pages[path]["fault"])):
            yield copy, successor or _with_same_text(copy, finder)
        elif section := _with_same_text(copy, finder):
            yield copy, section


def _with_same_text(copy: Item, finder: Finder) -> Item | None:
    texts = copy.content.partition("\n\n")[2], copy.content, ""
    for text in texts:
        for section in finder.by_text(places.text_digest(text)):
            if len(text.split()) >= _TELLING_WORDS or section.content == copy.content:
                return section
    return None


def _import_digest(*parts: str) -> str:
    """Return the digest that an import stores under `tracking`."""
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]
