"""The entries of a knowledge file: a small table that describes them, and their text, which is parsed on demand."""

import json
import struct
from bisect import bisect_left
from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress, islice
from operator import lt
from typing import Any, NamedTuple

from pydantic_core import from_json

from cambium.notes.items import Item
from cambium_index.disk.spans import Damaged, Span, checksum, verified

BETWEEN = b",\n    "
# The text's checksum; the stamp of what is searched, or 0 if it is not; the id's checksum; the size; the facet.
ROW = struct.Struct("<QQQII")
MALFORMED = 0  # the facet of an entry that is no item

_KEPT_ITEMS = 500
_KEPT_WHOLE = 20_000  # a store up to this size stays parsed once something has gone through all of it


class Facet(NamedTuple):
    """What is known of an item without parsing it."""

    status: str
    type: str
    project: str
    system: str
    imported: bool
    fields: tuple[str, ...]  # those that are not empty

    @property
    def active(self) -> bool:
        return self.status == "active"


@dataclass(frozen=True)
class Table:
    rows: bytes = b""
    ids: list[str] = field(default_factory=list)
    facets: list[Facet] = field(default_factory=list)  # numbered from 1
    faults: dict[int, str] = field(default_factory=dict)  # of the malformed entries, by their text's checksum

    def column(self, place: int) -> memoryview:
        if place < 3:
            return memoryview(self.rows).cast("Q")[place::4]
        return memoryview(self.rows).cast("I")[place + 3 :: 8]

    @cached_property
    def starts(self) -> memoryview:
        """Of each entry in the text, and of one more."""
        ends = accumulate(map(len(BETWEEN).__add__, self.column(3)), initial=0)
        return memoryview(struct.pack(f"{len(self.ids) + 1}Q", *ends)).cast("Q")

    @cached_property
    def is_sorted(self) -> bool:
        """As Cambium writes it, with no id twice."""
        return all(map(lt, self.ids, islice(self.ids, 1, None)))

    @cached_property
    def skipped(self) -> dict[int, str]:
        """By place, why an entry is not served."""
        if self.is_sorted and not self.faults:
            return {}
        found, seen = {}, set[str]()
        for place, (item_id, text_sum, facet) in enumerate(zip(self.ids, self.column(0), self.column(4), strict=True)):
            if facet == MALFORMED or item_id in seen:
                found[place] = self.faults.get(text_sum, "an earlier entry has the same id")
            else:
                seen.add(item_id)
        return found

    def place_of(self, item_id: str) -> int | None:
        if not self.is_sorted:
            return self._places.get(item_id)
        place = bisect_left(self.ids, item_id)
        return place if self.ids[place : place + 1] == [item_id] and place not in self.skipped else None

    @cached_property
    def _places(self) -> dict[str, int]:
        return {item_id: place for place, item_id in enumerate(self.ids) if place not in self.skipped}


class Parsed(dict[int, Item]):
    """Items by their text's checksum. One snapshot hands them on to the next."""

    room = _KEPT_ITEMS


class Items(Mapping[str, Item]):
    """By id. If the text turns out to be damaged or edited, `reread` goes back to the truth for it."""

    def __init__(self, table: Table, text: Span, text_sum: int, parsed: Parsed, *, is_in_file: bool = False) -> None:
        """`is_in_file` says that the text stands in the knowledge file, as it is and where it starts."""
        self.is_in_file = is_in_file
        self.table = table
        self.text = text
        self.text_sum = text_sum
        self.parsed = parsed
        self.reread: Callable[[], Items] = Items.none
        self._instead: Items | None = None

    @classmethod
    def none(cls) -> "Items":
        return cls(Table(), Span.of(b""), checksum(b""), Parsed())

    def __len__(self) -> int:
        return len(self.table.ids) - len(self.table.skipped)

    def __iter__(self) -> Iterator[str]:
        return map(self.table.ids.__getitem__, self._places())

    def __contains__(self, item_id: object) -> bool:
        return isinstance(item_id, str) and self.table.place_of(item_id) is not None

    def __getitem__(self, item_id: str) -> Item:
        place = self.table.place_of(item_id)
        if place is None or (item := self.found(place, keep=True)) is None:
            raise KeyError(item_id)
        return item

    def values(self) -> ValuesView[Item]:
        return _Values(self)

    def items(self) -> ItemsView[str, Item]:
        return {item.id: item for item in self.values()}.items()

    def each(self) -> Iterator[Item]:
        if keep := len(self) <= _KEPT_WHOLE:
            self.parsed.room = max(self.parsed.room, len(self) + _KEPT_ITEMS)
        return filter(None, (self.found(place, keep=keep) for place in self._places()))

    def where(self, test: Callable[[Facet], object]) -> list[Item]:
        """It parses no others."""
        passing = {number for number, facet in enumerate(self.table.facets, 1) if test(facet)}
        places = (
            compress(range(len(self.table.ids)), map(passing.__contains__, self.table.column(4))) if passing else ()
        )
        return list(filter(None, (self.found(place, keep=True) for place in places if place not in self.table.skipped)))

    def facets(self) -> Iterator[tuple[str, Facet]]:
        """Each id with its facet."""
        table, numbers = self.table, self.table.column(4)
        return ((table.ids[place], table.facets[numbers[place] - 1]) for place in self._places())

    def at(self, place: int, *, keep: bool = False) -> Item:
        """Exactly what the table describes. Raises `Damaged` if the file has been edited in place since."""
        text_sum, _, _, size, _ = ROW.unpack_from(self.table.rows, place * ROW.size)
        if (item := self.parsed.get(text_sum)) is None:
            item = Item.model_validate(value_of(self._checked(self.table.starts[place], size, text_sum)))
            if keep:
                if len(self.parsed) >= self.parsed.room:
                    self.parsed.clear()
                self.parsed[text_sum] = item
        return item

    def found(self, place: int, *, keep: bool = False) -> Item | None:
        """The same, or what has become of it."""
        try:
            return self.at(place, keep=keep)
        except Damaged:
            return self._instead.get(self.table.ids[place]) if self._instead else None

    def whole_text(self) -> bytes:
        return self._checked(0, self.text.size, self.text_sum)

    def _places(self) -> Iterator[int]:
        return (place for place in range(len(self.table.ids)) if place not in self.table.skipped)

    def _checked(self, start: int, size: int, expected: int) -> bytes:
        try:
            return verified(self.text.read(start, size), expected)
        except Damaged:
            if self._instead is not None:
                raise
        fresh = self.reread()
        if fresh.text_sum == self.text_sum:
            self.text = fresh.text
        else:
            self._instead = fresh
        return verified(self.text.read(start, size), expected)


class _Values(ValuesView[Item]):
    _mapping: Items

    def __iter__(self) -> Iterator[Item]:
        return self._mapping.each()


def value_of(text: bytes) -> Any:
    # With pydantic's parser, items share their keys and short strings. It refuses half a surrogate pair.
    return json.loads(text.decode()) if b"\\ud" in text else from_json(text)
