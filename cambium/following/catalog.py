"""The stores and what is followed, seen as one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cambium.following.followed import View, has_followed_form
from cambium.notes.items import ScopedItem
from cambium.notes.snapshot import Snapshot
from cambium.stores.catalog import Catalog


class _OnDemand(Sequence[Snapshot]):
    """A call that neither searches nor names a section does not look at git."""

    def __init__(self, look: Callable[[], View]) -> None:
        self._look = look
        self._view: View | None = None

    @property
    def view(self) -> View:
        self._view = self._view or self._look()
        return self._view

    def __iter__(self) -> Iterator[Snapshot]:
        return iter((self.view.overlay, self.view.docs, self.view.history))

    def __len__(self) -> int:
        return len(tuple(iter(self)))

    def __getitem__(self, index: Any) -> Any:
        return tuple(iter(self))[index]


@dataclass(frozen=True)
class _Following(Catalog):
    followed: _OnDemand

    def get(self, item_id: str) -> ScopedItem | None:
        """A section or a commit comes with its citation. An imported copy that is not searched is still there."""
        if has_followed_form(item_id) and (item := self.followed.view.get(item_id)):
            return ScopedItem("team", item)
        return next(self.copies(item_id), None)

    @property
    def warnings(self) -> list[str]:
        """Of the stores. The view has its own, for the calls that look at it."""
        return Catalog(self.snapshots, self.journal).warnings


def following(stored: Catalog, look: Callable[[Catalog], View]) -> Catalog:
    return _Following(stored.snapshots, stored.journal, _OnDemand(lambda: look(stored)))


def view_of(catalog: Catalog) -> View:
    return catalog.followed.view if isinstance(catalog, _Following) else View()


def searched(catalog: Catalog) -> list[ScopedItem]:
    """Every item that a recall can find: stored ones, sections and commits. It parses them all."""
    served = {held.item.id: held for held in catalog}
    for snapshot in reversed(catalog.followed):
        served |= {item.id: ScopedItem("team", item) for item in snapshot.items.values()}
    return [held for held in served.values() if held.item.active]
