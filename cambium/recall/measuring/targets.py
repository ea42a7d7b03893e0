"""A label names an item by its id, or the sections of a followed file or heading.

A file of another repository has that project's name before it, as in `payments:docs/refunds.md`.
"""

import posixpath
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from cambium.base.text import counted, tidy
from cambium.following.catalog import others_of, view_of
from cambium.notes.snapshot import Warn
from cambium.stores.catalog import Catalog

_SHOWN = 5


class _Section(NamedTuple):
    id: str
    headings: list[str]


class Targets:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def of(self, labels: Iterable[str]) -> dict[str, frozenset[str]]:
        """Return the ids of the active items that each label names. One that is mistaken or out of date has none."""
        found: dict[str, frozenset[str]] = {}
        for label in sorted(labels):
            whole = self._by_id(label) or self._by_place(label)
            listed = () if whole or "#" in label else label.split()  # several ids or files may be typed as one text
            words = {word: self._by_id(word) or self._by_file(word) for word in listed}
            found |= words if any(words.values()) else {label: whole}
        return found

    def _by_id(self, label: str) -> frozenset[str]:
        held = self._catalog.get(label)
        return frozenset([held.item.id] if held and held.item.active else [])

    def _by_file(self, label: str) -> frozenset[str]:
        return frozenset(section.id for section in self._pages.get(_path(label), ()))

    def _by_place(self, label: str) -> frozenset[str]:
        """A heading takes in those under it. It needs no file if only one has it."""
        file, _, heading = tidy(label).partition("#")
        if _path(file) in self._pages:
            return self._under(_path(file), heading)
        in_pages = [ids for page in self._pages if _plain(label) and (ids := self._under(page, label))]
        return in_pages[0] if len(in_pages) == 1 else frozenset()

    def _under(self, path: str, heading: str) -> frozenset[str]:
        wanted = [_plain(part) for part in unquote(heading).split(" > ")] if heading.strip() else []
        return frozenset(
            section.id
            for section in self._pages[path]
            if any(section.headings[at : at + len(wanted)] == wanted for at in range(len(section.headings)))
        )

    @cached_property
    def _pages(self) -> dict[str, list[_Section]]:
        pages: dict[str, list[_Section]] = {}
        others = others_of(self._catalog).by_prefix
        for prefix, catalog in {"": self._catalog, **{name: other.catalog for name, other in others.items()}}.items():
            for item in view_of(catalog).docs.items.values():
                if item.active:
                    headings = list(map(_plain, item.source.get("heading", "").split(" > ")))
                    path = normalize("NFC", prefix + item.source["path"])
                    pages.setdefault(path, []).append(_Section(prefix + item.id, headings))
        return pages


def warn_of_unknown(found: Iterable[dict[str, frozenset[str]]], warn: Warn) -> None:
    if unknown := sorted({label for named in found for label, ids in named.items() if not ids}):
        warn(
            f"Left out {counted(len(unknown), 'label')} that named no active item, followed file or heading of one "
            f"file: {', '.join(unknown[:_SHOWN])}."
        )


def _path(typed: str) -> str:
    return posixpath.normpath(normalize("NFC", typed).strip().replace("\\", "/")).lstrip("/")


def _plain(heading: str) -> str:
    """Return what a heading shares with its anchor in a link."""
    return "".join(filter(str.isalnum, normalize("NFKC", heading).casefold()))
