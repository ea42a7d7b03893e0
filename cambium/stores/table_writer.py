"""Describes entries as they are read or written, and parses only those whose text is new."""

from typing import Any

from pydantic import ValidationError

from cambium.base import limits
from cambium.notes.entries import MALFORMED, ROW, Facet, Items, Table
from cambium.notes.items import Item
from cambium_index.disk.spans import checksum, text_checksum

TOO_DEEP = f"nests JSON deeper than the limit of {limits.JSON_DEPTH}"

_COUNTS = frozenset({"recalls", "projects", "recall_marks", "recalls_by_clone"})  # a recall changes these


class TableWriter:
    def __init__(self, previous: Items) -> None:
        self._previous = previous.table
        self._parsed = previous.parsed
        self._known: dict[int, int] | None = None
        self._rows = bytearray()
        self._ids: list[str] = []
        self._facets = {facet: number for number, facet in enumerate(previous.table.facets, 1)}
        self._faults = dict(previous.table.faults)

    def copy(self, start: int, end: int) -> None:
        """The previous entries at these places."""
        self._rows += self._previous.rows[start * ROW.size : end * ROW.size]
        self._ids += self._previous.ids[start:end]

    def add_if_known(self, text: bytes) -> bool:
        if self._known is None:
            self._known = {text_sum: place for place, text_sum in enumerate(self._previous.column(0))}
        if (place := self._known.get(checksum(text))) is not None:
            self.copy(place, place + 1)
        return place is not None

    def add(self, text: bytes, value: Any) -> None:
        given_id = value.get("id") if isinstance(value, dict) else None
        self._ids.append(given_id if isinstance(given_id, str) else "")
        text_sum, item = checksum(text), _validated(text, value)
        if isinstance(item, str):
            self._faults[text_sum] = item
            self._rows += ROW.pack(text_sum, 0, 0, len(text), MALFORMED)
            return
        if len(self._parsed) < self._parsed.room // 2:
            self._parsed[text_sum] = item
        fields = tuple(name for name, given in value.items() if given)
        system, imported = str(item.source.get("system") or ""), bool(item.source.get("imported"))
        facet = Facet(item.status, item.type, item.project, system, imported, fields)
        number = self._facets.setdefault(facet, len(self._facets) + 1)
        self._rows += ROW.pack(text_sum, _stamp(value) if item.active else 0, text_checksum(item.id), len(text), number)

    def table(self) -> Table:
        table = Table(bytes(self._rows), self._ids, list(self._facets))
        if self._faults:
            table.faults.update((found, self._faults[found]) for found in table.column(0) if found in self._faults)
        return table


def _validated(text: bytes, value: object) -> Item | str:
    """The item, or why it is none."""
    if text.count(b"[") + text.count(b"{") > limits.JSON_DEPTH and limits.nests_too_deep(value):
        return f"it {TOO_DEEP}"
    try:
        return Item.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first["loc"] else "it is not an item"


def _stamp(value: dict[str, Any]) -> int:
    """It changes with everything but the recall counts."""
    trust = {name: given for name, given in (value.get("trust") or {}).items() if name not in _COUNTS}
    return text_checksum(repr((trust, [field for field in value.items() if field[0] != "trust"])))
