"""The three scopes seen as one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from cambium.notes.entries import Facet, Table
from cambium.notes.items import SCOPES, Item, Scope, ScopedItem
from cambium.notes.snapshot import Snapshot
from cambium.stores.usage import Journal


class Origin(NamedTuple):
    """Where followed items come from, and who may see them. `prefix` sets another project's ids apart from ours."""

    project: str = ""
    scope: Scope = "team"
    prefix: str = ""

    def held(self, item: Item) -> ScopedItem:
        served = item.changed(id=self.prefix + item.id, project=self.project) if self.prefix else item
        return ScopedItem(self.scope, served)


class Layer(NamedTuple):
    """The items of one followed source."""

    origin: Origin
    snapshot: Snapshot


@dataclass(frozen=True)
class Catalog:
    """Every item with its latest recall counts. An id in two scopes is one item, served from the wider."""

    snapshots: Mapping[Scope, Snapshot]
    journal: Journal
    followed: Sequence[Layer] = ()  # read-only; only `get` and the index serve them

    def get(self, item_id: str) -> ScopedItem | None:
        for origin, snapshot in self.followed:
            if item_id.startswith(origin.prefix) and (item := snapshot.items.get(item_id.removeprefix(origin.prefix))):
                return origin.held(item)
        return next(self.copies(item_id), None)

    def preload(self, item_ids: Sequence[str]) -> None:
        """Make `get` quick for these ids."""
        for origin, snapshot in (*self.followed, *(Layer(Origin(), stored) for stored in self.snapshots.values())):
            if snapshot.items:
                snapshot.items.preload(
                    item_id.removeprefix(origin.prefix) for item_id in item_ids if item_id.startswith(origin.prefix)
                )

    def copies(self, item_id: str) -> Iterator[ScopedItem]:
        """The item's copies in the stores, widest first."""
        for scope in reversed(SCOPES):
            if scope in self.snapshots and (item := self.snapshots[scope].items.get(item_id)):
                yield self._held(scope, item)

    def stored_in(self, scope: Scope) -> Iterator[Item]:
        """Every item of one store, even if a wider scope has it too."""
        items = self.snapshots[scope].items.values() if scope in self.snapshots else ()
        return (self._held(scope, item).item for item in items)

    def __iter__(self) -> Iterator[ScopedItem]:
        seen: set[str] = set()
        for scope in reversed(SCOPES):
            yield from (ScopedItem(scope, item) for item in self.stored_in(scope) if item.id not in seen)
            seen.update(self.snapshots[scope].items if scope in self.snapshots else ())

    def facets_in(self, scope: Scope) -> list[Facet]:
        """The facet of every item of one store. No item is parsed."""
        return [facet for _, facet in self.snapshots[scope].items.facets()] if scope in self.snapshots else []

    def facets(self) -> Iterator[tuple[Scope, Facet]]:
        """The facet of every item, with the scope that serves it. No item is parsed."""
        seen: set[str] = set()
        for scope in reversed(SCOPES):
            if scope in self.snapshots:
                items = self.snapshots[scope].items
                yield from ((scope, facet) for item_id, facet in items.facets() if item_id not in seen)
                seen.update(items)

    def active(self, *scopes: Scope) -> list[ScopedItem]:
        """The active items that these scopes serve; with none named, all."""
        return [held for held in self if held.item.active and held.scope in (scopes or SCOPES)]

    def ids_where(self, scope: Scope, test: Callable[[Facet], object], most: int | None = None) -> list[str]:
        """Return the ids in one store whose facets pass, or the first `most` of them. No item is parsed."""
        table = self.snapshots[scope].items.table if scope in self.snapshots else Table()
        return [table.ids[place] for place in islice(table.where(test), most)]

    def used(self, scope: Scope) -> set[str]:
        """Return the ids in one store that may have recalls, endorsements or feedback. No item is parsed."""
        stored = self.snapshots[scope].items if scope in self.snapshots else ()
        counted = (item_id for item_id in self.journal.recalled() if item_id in stored)
        return {*self.ids_where(scope, lambda facet: "trust" in facet.fields), *counted}

    @property
    def warnings(self) -> list[str]:
        snapshots = *self.snapshots.values(), *(layer.snapshot for layer in self.followed)
        lines = (line for snapshot in snapshots for line in (snapshot.damage, *snapshot.warnings))
        return list(filter(None, (*lines, self.journal.fault)))

    def _held(self, scope: Scope, item: Item) -> ScopedItem:
        return ScopedItem(scope, item if scope == "org" else self.journal.counted(item))
