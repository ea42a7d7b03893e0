"""Selects the few stored items of one sort, only when a store changes, and parses them only if they are wanted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from cambium.following.places import digest
from cambium.notes.entries import TEXT_HASH, Facet, Table
from cambium.notes.items import ScopedItem
from cambium.stores.catalog import Catalog


@dataclass(frozen=True)
class Selected:
    digest: str = ""  # of their text; empty if there are none
    read: Callable[[], list[ScopedItem]] = list

    @cached_property
    def copies(self) -> list[ScopedItem]:
        return self.read()


class Selection:
    def __init__(self, test: Callable[[Facet], bool]) -> None:
        self._test = test
        self._latest: tuple[list[int], Selected] = [], Selected()

    def of(self, catalog: Catalog) -> Selected:
        snapshots = catalog.snapshots
        versions, known = [snapshot.version for snapshot in snapshots.values()], self._latest
        if versions != known[0]:
            sums = {scope: found for scope, one in snapshots.items() if (found := _hashes(one.items.table, self._test))}

            def read() -> list[ScopedItem]:
                return [ScopedItem(scope, item) for scope in sums for item in snapshots[scope].where(self._test)]

            known = self._latest = versions, Selected(digest(repr(sums)) if sums else "", read)
        return known[1]


def _hashes(table: Table, test: Callable[[Facet], bool]) -> list[int]:
    return list(map(table.column(TEXT_HASH).__getitem__, table.where(test)))
