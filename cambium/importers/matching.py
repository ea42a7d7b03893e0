"""Finds the stored copies of each record. This is the only place that decides what is a duplicate."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from rapidfuzz import fuzz

from cambium.base.text import tidy
from cambium.importers.record import Batch, Record, digest
from cambium.importers.tracking import as_meant, tracking
from cambium.notes.items import ScopedItem

_ALIKE = 60  # percent
_COMPARED_CHARACTERS = 2_000


class Matcher:
    """Tries the surest evidence first for every record, and gives each item to one record at most."""

    def __init__(
        self, batch: Batch, held: Iterable[ScopedItem], name: str, identities: Collection[str], watermarks: object
    ) -> None:
        """`name` and `identities` are the project's; `watermarks` is cambium-mcp's `imported`."""
        self._batch = batch
        self._name = name
        self._marks = _marks(watermarks)
        self._claimed: set[str] = set()
        self._refs: set[str] = set()
        self._by_key: dict[str, list[ScopedItem]] = defaultdict(list)
        self._by_twin: dict[str, list[ScopedItem]] = defaultdict(list)
        self._by_meant_text: dict[tuple[str, str], list[ScopedItem]] = defaultdict(list)
        self._by_section_text: dict[tuple[str, str], list[ScopedItem]] = defaultdict(list)
        self._legacy_by_ref: dict[str, list[ScopedItem]] = defaultdict(list)
        self._legacy_by_body: dict[tuple[str, str], list[ScopedItem]] = defaultdict(list)
        self._is_same_export = False
        for copy in held:
            self._index(copy, identities)

    def copies(self) -> list[list[ScopedItem]]:
        """The stored copies of each record of the batch, in order."""
        found: list[list[ScopedItem]] = [[] for _ in self._batch.records]
        self._claim(found, self._unchanged)
        self._is_same_export = bool(self._claimed)
        for rule in (self._moved, self._misread, self._edited, self._retitled):
            self._claim(found, rule)
        for rule in (self._legacy_unchanged, self._legacy_edited):
            self._claim(found, rule)
        return found

    def withdrawn(self) -> list[ScopedItem]:
        """The items whose section has left a file that was read whole. Call `copies` first."""
        return [copy for copies in self._by_section_text.values() for copy in copies if self._is_free(copy)]

    def was_taken(self, record: Record) -> bool:
        """Whether cambium-mcp stored a record of which no copy is in sight."""
        legacy = record.legacy
        # If some other text is held under the id, the mark was for that.
        by_id = self._is_marked(record, legacy.id_mark) and record.ref not in self._refs
        return by_id or self._is_marked(record, legacy.text_mark)

    def _index(self, copy: ScopedItem, identities: Collection[str]) -> None:
        scope, item = copy
        seen = tracking(item)
        # Local and team scope belong to this project, whatever it was called then. Org scope holds others too.
        if scope == "org" and not (seen.get("project") in identities if seen else item.project == self._name):
            return
        self._refs.add(item.source_ref)
        if not seen:
            self._legacy_by_ref[item.source_ref].append(copy)
            self._legacy_by_body[item.source_ref, tidy(item.example or item.content)].append(copy)
            return
        self._by_key[seen.get("key", "")].append(copy)
        if twin := seen.get("twin"):
            self._by_twin[twin].append(copy)
        file = seen.get("file", "")
        if file and (meant := as_meant(item.content)) != item.content:
            self._by_meant_text[file, meant].append(copy)
        if file in self._batch.whole_files:
            self._by_section_text[file, _below_headings(item.content)].append(copy)

    def _claim(self, found: list[list[ScopedItem]], rule: Callable[[Record], list[ScopedItem]]) -> None:
        for record, copies in zip(self._batch.records, found, strict=True):
            if not copies:
                free = list(filter(self._is_free, rule(record)))
                # Every promoted copy is worth a report, but only one local item may take the record's text.
                copies += [copy for copy in free if copy.scope == "local"][:1]
                copies += [copy for copy in free if copy.scope != "local"]
                self._claimed.update(copy.item.id for copy in copies)

    def _is_free(self, copy: ScopedItem) -> bool:
        return copy.item.id not in self._claimed

    def _unchanged(self, record: Record) -> list[ScopedItem]:
        return [copy for copy in self._by_key.get(record.key, []) if tracking(copy.item).get("twin", "") == record.twin]

    def _moved(self, record: Record) -> list[ScopedItem]:
        return self._by_twin.get(record.twin, [])

    def _misread(self, record: Record) -> list[ScopedItem]:
        if record.misread_slot:
            return self._by_key.get(digest(record.file, record.misread_slot), [])
        return self._by_meant_text.get((record.file, record.content), [])

    def _edited(self, record: Record) -> list[ScopedItem]:
        copies = self._by_key.get(record.key, [])
        if self._is_same_export or record.is_named or not (self._batch.numbered and record.ref):
            return copies
        return [copy for copy in copies if _are_alike(copy.item.example or copy.item.content, record.content)]

    def _retitled(self, record: Record) -> list[ScopedItem]:
        copies = self._by_section_text.get((record.file, _below_headings(record.content)), [])
        return copies if len(copies) == 1 else []

    def _legacy_unchanged(self, record: Record) -> list[ScopedItem]:
        return self._legacy_by_body.get((record.ref, record.content), [])

    def _legacy_edited(self, record: Record) -> list[ScopedItem]:
        if not (wrote := record.legacy.wrote):
            return []
        copies = [
            copy for copy in self._legacy_by_ref.get(record.ref, []) if wrote(copy.item.example or copy.item.content)
        ]
        named = [copy for copy in copies if copy.item.project == self._name]
        # cambium-mcp names an item for the folder, which may have been renamed since it left its mark.
        marked = any(self._is_marked(record, mark) for mark in (record.legacy.id_mark, record.legacy.text_mark))
        return named or (copies if marked else [])

    def _is_marked(self, record: Record, mark: str) -> bool:
        return (record.legacy.watermarks, mark) in self._marks


def _marks(watermarks: Any) -> set[tuple[str, str]]:
    lists = watermarks.items() if isinstance(watermarks, Mapping) else ()
    return {(name, str(mark)) for name, marks in lists if isinstance(marks, list) for mark in marks if mark}


def _below_headings(content: str) -> str:
    return content.partition("\n\n")[2] or content


def _are_alike(old: str, new: str) -> bool:
    return fuzz.ratio(old[:_COMPARED_CHARACTERS], new[:_COMPARED_CHARACTERS]) >= _ALIKE
