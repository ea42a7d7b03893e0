"""A knowledge file as it was at one moment, and a draft of the next one."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple, Protocol, TypedDict, TypeVar

from cambium.base.errors import CambiumError, DamagedStore
from cambium.base.text import one_line
from cambium.notes.entries import Facet, Items
from cambium.notes.items import Item
from cambium_index.disk.spans import Damaged, Span

T = TypeVar("T")

_MOST_WARNINGS = 3


class Entry(NamedTuple):
    """One member of the file's `items`, malformed or not."""

    text: bytes
    id: str


@dataclass(frozen=True)
class Snapshot:
    """Looking an id up parses one item. Going through `items.values()` parses them all."""

    items: Items = field(default_factory=Items.none)
    other_keys: Mapping[str, Any] = field(default_factory=dict)  # the top level, apart from `items`
    name: str = ""  # of the file, for messages
    damage: str = ""  # why the file could not be read; such a file is never written
    version: int = 0  # the file's checksum

    @property
    def entries(self) -> list[Entry]:
        text, table = self.text(), self.items.table
        spans = zip(table.starts, table.column(3), table.ids, strict=False)
        return [Entry(text[start : start + size], item_id) for start, size, item_id in spans]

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
        return self.items.where(test)

    def having(self, name: str) -> list[Item]:
        """The items in which this field is there and not empty."""
        return self.where(lambda facet: name in facet.fields)

    def text(self) -> bytes:
        """Of all entries, as it was."""
        try:
            return self.items.whole_text()
        except Damaged:
            raise CambiumError(f"{self.name} was edited during this call. Nothing was stored; try again.") from None

    def in_memory(self) -> "Snapshot | None":
        """A copy that no damage can reach; None if some already has."""
        found = self.items
        try:
            text = Span.of(found.text.checked(found.text_sum))
        except Damaged:
            return None
        return replace(self, items=Items(found.table, text, found.text_sum, found.parsed))


class Draft:
    """Edits on top of a snapshot."""

    def __init__(self, base: Snapshot) -> None:
        if base.damage:
            raise DamagedStore(base.damage)
        self.base = base
        self.edits: dict[str, Item | None] = {}
        self._other_keys: dict[str, Any] | None = None

    def get(self, item_id: str) -> Item | None:
        return self.edits.get(item_id, self.base.items.get(item_id))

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
        return bool(self.edits) or self.final_other_keys != self.base.other_keys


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
