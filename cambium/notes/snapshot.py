"""A knowledge file as it was at one moment, and a draft of the next one."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Literal, Protocol, TypedDict, TypeVar

from cambium.base.errors import DamagedStore
from cambium.base.text import one_line
from cambium.notes.entries import Facet, Items, copy_hash, copy_key
from cambium.notes.items import Item

T = TypeVar("T")

_MOST_WARNINGS = 3


@dataclass(frozen=True)
class Snapshot:
    """A store's state. Looking an id up parses one item, and going through `items.values()` parses them all."""

    items: Items = field(default_factory=Items)
    other_keys: Mapping[str, Any] = field(default_factory=dict)  # the top level, apart from `items`
    name: str = ""  # of the file, for messages
    damage: str = ""  # why the file could not be read; such a file is never written
    version: int = 0  # the file's hash
    is_laid_out: bool = field(default=False, compare=False)  # whether the file has each text where we would put it

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        table = self.items.table
        lines = [
            f"{self.name}: skipped entry {place + 1} ({one_line(table.ids[place], 60) or 'no id'}), which stays in "
            f"the file: {fault}."
            for place, fault in islice(table.skipped.items(), _MOST_WARNINGS)
        ]
        more = len(table.skipped) - len(lines)
        return (*lines, f"{self.name}: skipped {more} more entries.") if more else tuple(lines)

    def where(self, test: Callable[[Facet], object]) -> list[Item]:
        """The items whose facet passes. No others are parsed."""
        return list(self.items.at(self.items.table.where(test), keep=True))

    def having(self, name: str) -> list[Item]:
        """The items in which this field is there and not empty."""
        return self.where(lambda facet: name in facet.fields)

    def copies_of(self, item: Item) -> list[Item]:
        """The items that have the same `copy_key`, whatever their status. No others are parsed."""
        table = self.items.table
        found = self.items.at(table.served(table.with_copy_hash(copy_hash(item))), keep=True)
        return [other for other in found if copy_key(other) == copy_key(item)]


class Draft:
    """Edits on top of a snapshot."""

    def __init__(self, base: Snapshot) -> None:
        if base.damage:
            raise DamagedStore(base.damage)
        self.base = base
        self.edits: dict[str, Item | None] = {}
        self._other_keys: dict[str, Any] | None = None

    def get(self, item_id: str) -> Item | None:
        return self.edits[item_id] if item_id in self.edits else self.base.items.get(item_id)

    def put(self, item: Item) -> Item:
        if item == self.base.items.get(item.id):
            self.edits.pop(item.id, None)
        else:
            self.edits[item.id] = item
        return item

    def remove(self, item_id: str) -> None:
        if item_id in self.base.items:
            self.edits[item_id] = None
        else:
            self.edits.pop(item_id, None)

    @property
    def other_keys(self) -> dict[str, Any]:
        """The top level apart from `items`, to edit in place."""
        if self._other_keys is None:
            self._other_keys = copy.deepcopy(dict(self.base.other_keys))
        return self._other_keys

    @property
    def final_other_keys(self) -> Mapping[str, Any]:
        return self.base.other_keys if self._other_keys is None else self._other_keys

    @property
    def changed(self) -> bool:
        return bool(self.edits) or (self._other_keys is not None and self._other_keys != self.base.other_keys)


Change = Callable[[Draft], T]
Warn = Callable[[str], None]


class Proposal(TypedDict):
    via: Literal["pr"]
    pr_url: str | None  # None while the branch is pushed but has no pull request
    branch: str


class Store(Protocol):
    def snapshot(self) -> Snapshot:
        """The latest known state, with no network call. It is the same object for as long as nothing changes."""

    def apply(self, change: Change[T], message: str) -> T:
        """Run `change` on the current state, and return once its edits are durable. It may run more than once."""

    def write(self, change: Change[T], message: str, warn: Warn) -> tuple[T, Proposal | None]:
        """Make a user's change in the store's own way: at once, or by the proposal that is returned."""
