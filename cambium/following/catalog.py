"""This joins the stores, what the own repository follows, and the other repositories into one catalog."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cambium.base.errors import CambiumError
from cambium.following.followed import View, has_followed_form
from cambium.notes.items import Dispute, ScopedItem
from cambium.stores.catalog import Catalog, Layer, Origin

if TYPE_CHECKING:
    from cambium.following.anchored import Anchored

_OWN = Origin()
_NOTHING = View()
_NAMING_OTHERS = ("copy_of", "supersedes", "superseded_by", "also_supersedes", "pending_successors")


@dataclass(frozen=True)
class Other:
    """This is another repository at one moment. Its `catalog` holds its items under the ids that they have there."""

    origin: Origin
    catalog: Catalog
    anchored: "Anchored"

    def own(self, item_id: str) -> ScopedItem | None:
        """Return an item as its own repository knows it."""
        own_id = item_id.removeprefix(self.origin.prefix)
        item = view_of(self.catalog).get(own_id) if has_followed_form(own_id) else None
        for notes in self.catalog.snapshots.values():  # the catalog would add this clone's recalls of an equal id
            item = item or notes.items.get(own_id)
        return ScopedItem("team", item) if item else None

    def get(self, item_id: str) -> ScopedItem | None:
        """Return an item as the caller knows it. The ids that it names must not be taken for the caller's own."""
        if not (own := self.own(item_id)):
            return None

        def prefixed(named: Any) -> Any:
            if isinstance(named, list):
                return list(map(prefixed, named))
            if isinstance(named, Dispute):
                return named.changed(id=prefixed(named.id))
            is_theirs = isinstance(named, str) and self.own(named)  # else it may be in org scope, which all share
            return self.origin.prefix + named if is_theirs else named

        fields = {name: prefixed(named) for name in _NAMING_OTHERS if (named := getattr(own.item, name, None))}
        return self.origin.held(own.item.changed(**fields) if fields else own.item)


@dataclass(frozen=True)
class Others:
    """These are all the other repositories at one moment. The same object serves until one of them changes."""

    by_prefix: Mapping[str, Other] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @cached_property
    def layers(self) -> list[Layer]:
        return [
            Layer(other.origin, snapshot)
            for other in self.by_prefix.values()
            for snapshot in (*(layer.snapshot for layer in other.catalog.followed), *other.catalog.snapshots.values())
            if snapshot.items
        ]

    @cached_property
    def version(self) -> int:
        return hash(tuple((origin, snapshot.version) for origin, snapshot in self.layers))


NO_OTHERS = Others()


class _Layers(Sequence[Layer]):
    """These are found on first use, so that a call which neither searches nor names one does not look at git."""

    def __init__(self, view: Callable[[], View], others: Callable[[], Others]) -> None:
        self._find_view, self._find_others = view, others
        self._view: View | None = None
        self._others: Others | None = None

    @property
    def view(self) -> View:
        self._view = self._view or self._find_view()
        return self._view

    @property
    def others(self) -> Others:
        self._others = self._others or self._find_others()
        return self._others

    @property
    def version(self) -> tuple[int, ...]:
        view = self.view
        return view.overlay.version, *(snapshot.version for snapshot in view.snapshots.values()), self.others.version

    def __iter__(self) -> Iterator[Layer]:
        own = (Layer(_OWN, snapshot) for snapshot in (self.view.overlay, *self.view.snapshots.values()))
        return iter([*own, *self.others.layers])

    def __len__(self) -> int:
        return len(tuple(iter(self)))

    def __getitem__(self, index: Any) -> Any:
        return tuple(iter(self))[index]


@dataclass(frozen=True)
class _Following(Catalog):
    followed: _Layers

    def get(self, item_id: str) -> ScopedItem | None:
        """A section or a commit comes with its citation. An imported copy that is not searched is still there."""
        if other := other_of(self, item_id):
            return other.get(item_id)
        if has_followed_form(item_id) and (item := self.followed.view.get(item_id)):
            return ScopedItem("team", item)
        return next(self.copies(item_id), None)

    @property
    def warnings(self) -> list[str]:
        """Return those of the stores. `followed_warnings` has the rest, for the calls that search."""
        return Catalog(self.snapshots, self.journal).warnings


def following(
    stored: Catalog, view: Callable[[Catalog], View], others: Callable[[], Others] = lambda: NO_OTHERS
) -> Catalog:
    return _Following(stored.snapshots, stored.journal, _Layers(lambda: view(stored), others))


def view_of(catalog: Catalog) -> View:
    """Return what the caller's own repository follows."""
    return catalog.followed.view if isinstance(catalog, _Following) else _NOTHING


def others_of(catalog: Catalog) -> Others:
    return catalog.followed.others if isinstance(catalog, _Following) else NO_OTHERS


def followed_warnings(catalog: Catalog) -> tuple[str, ...]:
    return *view_of(catalog).warnings, *others_of(catalog).warnings


def other_of(catalog: Catalog, item_id: str) -> Other | None:
    """Return the other repository that an id such as `payments:k-1a2b3c4d` belongs to."""
    project, colon, _ = item_id.partition(":")
    return others_of(catalog).by_prefix.get(project + colon) if colon else None


def is_foreign(catalog: Catalog, item_id: str) -> bool:
    return other_of(catalog, item_id) is not None


def refuse_foreign(catalog: Catalog, item_id: str) -> None:
    if other := other_of(catalog, item_id):
        raise CambiumError(
            f"{item_id} comes from the repository {other.origin.project}, which is only read here. Change it in a "
            f"clone of that repository, where its id is {item_id.removeprefix(other.origin.prefix)}."
        )


def searched(catalog: Catalog) -> list[ScopedItem]:
    """Return every item that a recall can find, stored or followed. This parses them all."""
    served = {held.item.id: held for held in catalog}
    for origin, snapshot in reversed(list(catalog.followed)):
        served |= {held.item.id: held for held in map(origin.held, snapshot.items.values())}
    return [held for held in served.values() if held.item.active]
