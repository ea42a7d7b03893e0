"""A knowledge file as it was at one moment, and a draft of the next one."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypedDict, TypeVar

from cambium.base.errors import CambiumError
from cambium.notes.items import Item

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Entry:
    """One member of the file's `items`, with its text, so that what is not edited is written back as it was."""

    text: bytes
    item: Item | None  # None if it is malformed
    id: str
    fault: str = ""


@dataclass(frozen=True)
class Snapshot:
    entries: list[Entry] = field(default_factory=list)
    items: Mapping[str, Item] = field(default_factory=dict)
    other_keys: Mapping[str, Any] = field(default_factory=dict)  # the top level, apart from `items`
    warnings: tuple[str, ...] = ()
    damage: str = ""  # why the file could not be read; such a file is never written


class Draft:
    """Edits on top of a snapshot."""

    def __init__(self, base: Snapshot) -> None:
        if base.damage:
            raise CambiumError(base.damage)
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
