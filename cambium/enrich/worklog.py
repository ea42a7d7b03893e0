"""What a model has answered and no store shows, so that nothing is paid for twice. Deleting it loses only that."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from cambium.base import files
from cambium.config.home import Home
from cambium.following.generated import text_hash
from cambium.notes.items import Item


class Entry(BaseModel, frozen=True):
    state: Literal["unsaved", "proposed", "fruitless"]
    text: str  # the `text_hash` of what the model read
    by: str
    destination: str  # a digest
    asks: list[str] = []


_ENTRIES = TypeAdapter(dict[str, Entry])


class Worklog:
    def __init__(self, home: Home) -> None:
        self._path = home.path / "index" / "enrich.json"
        self._entries: dict[str, Entry] = {}
        with suppress(OSError, ValidationError):
            self._entries = _ENTRIES.validate_json(self._path.read_bytes())

    def of(self, item: Item) -> Entry | None:
        """Unless its text has changed since."""
        entry = self._entries.get(item.id)
        return entry if entry and entry.text == text_hash(item) else None

    def put(self, entries: dict[str, Entry]) -> None:
        self._write(self._entries | entries)

    def forget(self, item_ids: Iterable[str]) -> None:
        gone = set(item_ids)
        self._write({item_id: entry for item_id, entry in self._entries.items() if item_id not in gone})

    def clear(self) -> None:
        self._write({})

    def _write(self, entries: dict[str, Entry]) -> None:
        if entries != self._entries:
            files.replace(self._path, _ENTRIES.dump_json(entries))
            self._entries = entries
