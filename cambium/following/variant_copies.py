"""Points each section that repeats another at the one that leads, so that copies take one place in a reply."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cache
from typing import TYPE_CHECKING

from cambium.following.variants import Variant
from cambium.notes.items import Item
from cambium.notes.snapshot import Draft

if TYPE_CHECKING:
    from cambium.following.sections import Read

_TELLING_WORDS = 5  # with fewer, two texts may be equal by chance
_MOST_ALIGNED = 500  # sections of a page; aligning takes quadratic time

Sections = Callable[[str], list[Item]]  # by the path of their page


def link(
    draft: Draft, pages: Mapping[str, "Read"], before: Mapping[str, "Read"], variants: Mapping[str, Variant]
) -> None:
    """Set `copy_of` on the sections of other versions, of translations, and of pages that include another page."""

    @cache
    def sections(path: str) -> list[Item]:
        rows = pages[path]["sections"] if path in pages and pages[path]["kind"] == "page" else []
        return [item for section_id, _, _ in rows if (item := draft.get(section_id))]

    leaders = dict(_across_versions(pages, variants, sections))
    for path, variant in variants.items():
        if variant.kind == "language":
            leaders.update(_aligned(sections(path), sections(variant.original)))
    includes = _includes(pages)
    for path, included in includes:
        leaders |= {
            copy: leader for copy, leader in _included(sections(path), sections(included)) if copy not in leaders
        }
    concerned = {*variants, *(path for pair in (*includes, *_includes(before)) for path in pair)}
    for item in (item for path in concerned for item in sections(path)):
        leader = leaders.get(item.id)
        for _ in range(3):  # it may be a translation of an older version of a page that includes another
            leader = leaders.get(leader or "", leader)
        if leader != (item.model_extra or {}).get("copy_of"):
            draft.put(item.changed(copy_of=leader) if leader else item.without("copy_of"))


def _across_versions(
    paths: Iterable[str], variants: Mapping[str, Variant], sections: Sections
) -> Iterator[tuple[str, str]]:
    """Pair each section with the newest that has its page and headings, or else its text, since pages move."""
    others = sorted((variant.rank, path) for path, variant in variants.items() if variant.kind == "version")
    current = [path for path in paths if path not in variants] if others else []
    seen: dict[Hashable, tuple[int, str]] = {}
    for rank, path in [*((0, path) for path in current), *others]:
        count: Counter[str] = Counter()
        for item in sections(path):
            heading, text = item.source.get("heading", ""), _text(item)
            count[heading] += 1
            keys: list[Hashable] = [(variants[path].original if rank else path, heading, count[heading])]
            keys += [text] if len(text.split()) >= _TELLING_WORDS else []
            found = [seen.setdefault(key, (rank, item.id)) for key in keys]
            if leader := next((section_id for newer, section_id in found if newer < rank), ""):
                yield item.id, leader


def _includes(pages: Mapping[str, "Read"]) -> list[tuple[str, str]]:
    """Return each page with each other page that it includes."""
    return [(path, used) for path, read in pages.items() for used in read["uses"] if used in pages and used != path]


def _included(including: list[Item], included: list[Item]) -> Iterator[tuple[str, str]]:
    """Pair the sections that an include repeats. The included file leads, unless it has no heading."""
    own = [item for item in included if "includes" not in item.source]
    by_text = {_text(item): item.id for item in own if "heading" in item.source}
    for item in (item for item in including if own and own[0].source["path"] in item.source.get("includes", ())):
        if leader := by_text.get(_text(item)):
            yield item.id, leader
        elif not by_text and own[0].content in item.content:
            yield own[0].id, item.id


def _text(item: Item) -> str:
    return item.content.partition("\n\n")[2] if "heading" in item.source else item.content


def _aligned(translated: list[Item], originals: list[Item]) -> Iterator[tuple[str, str]]:
    """Pair sections by their order, and by what translators leave alone: the depth of headings, and code."""
    spans = [("replace", 0, len(translated), 0, len(originals))]
    if len(translated) != len(originals) and max(len(translated), len(originals)) <= _MOST_ALIGNED:
        shapes = ([_shape(item) for item in side] for side in (translated, originals))
        spans = list(SequenceMatcher(None, next(shapes), next(shapes), autojunk=False).get_opcodes())
    for _, start, end, other_start, other_end in spans:
        pairs = zip(translated[start:end], originals[other_start:other_end], strict=False)
        yield from ((copy.id, original.id) for copy, original in pairs)


def _shape(item: Item) -> Hashable:
    return item.source.get("heading", "").count(" > "), frozenset(re.findall(r"`([^`\n]+)`", item.content))
