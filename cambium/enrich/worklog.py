"""The work log holds what a model has answered and no store shows yet, so that nothing is paid for twice."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from cambium.config.home import Home
from cambium.following.generated import text_hash
from cambium.notes.items import Item
from cambium.stores.logs import Table


class Entry(BaseModel, frozen=True):
    state: Literal["unsaved", "proposed", "fruitless"]
    text: str  # the `text_hash` of what the model read
    by: str
    destination: str  # a digest
    asks: list[str] = []


_TABLE = Table("enrich", Entry)


class Worklog:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._entries = _TABLE.read(home)  # only one run writes at a time

    def of(self, item: Item) -> Entry | None:
        """Return an item's entry, unless its text has changed since."""
        entry = self._entries.get(item.id)
        return entry if entry and entry.text == text_hash(item) else None

    def put(self, entries: dict[str, Entry]) -> None:
        if entries:
            _TABLE.put(self._home, entries)
            self._entries |= entries

    def forget(self, item_ids: Iterable[str]) -> None:
        _TABLE.delete(self._home, [item_id for item_id in item_ids if self._entries.pop(item_id, None)])

    def clear(self) -> None:
        self.forget(list(self._entries))
