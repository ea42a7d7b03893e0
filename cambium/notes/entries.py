"""The entries of a knowledge file: a small table that describes them, and their text, which is parsed on demand."""

import json
import struct
from bisect import bisect_left
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, ValuesView
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, islice
from operator import lt
from typing import Any, NamedTuple, TypeVar, overload

import xxhash
from pydantic_core import from_json

from cambium.base.errors import CambiumError
from cambium.notes.items import Item

# A row has the hashes of an entry's text, of what is searched (0 if nothing is), of its id and of its `copy_key`,
# and then the text's size and the number of its facet.
ROW = struct.Struct("<QQQQII")
TEXT_HASH, SEARCH_HASH, ID_HASH, COPY_HASH, SIZE, FACET = range(6)
MALFORMED = 0  # the facet of an entry that is no item

_KEPT_ITEMS = 500
_KEPT_WHOLE = 20_000  # a store up to this size stays parsed once something has gone through all of it
_BATCH = 500

T = TypeVar("T")
Texts = dict[int, bytes]  # by their hashes


class Outdated(CambiumError):
    """The store has changed since a snapshot was taken, and the cache no longer has that snapshot's text."""

    def __init__(self) -> None:
        super().__init__("A store was edited during this call. Nothing was stored; try again.")


class Facet(NamedTuple):
    """What is known of an item without parsing it."""

    status: str
    type: str
    project: str
    system: str
    imported: bool
    fields: tuple[str, ...]  # those that are not empty; `trust` only with recalls, endorsements or feedback

    @property
    def active(self) -> bool:
        return self.status == "active"


@dataclass(frozen=True)
class Table:
    """One row and one id for each entry, in the file's order."""

    rows: bytes = b""
    ids: list[str] = field(default_factory=list)
    facets: list[Facet] = field(default_factory=list)  # numbered from 1
    faults: dict[int, str] = field(default_factory=dict)  # of the malformed entries, by their text's hash
    is_sorted: bool = True  # by id, with no id twice, as Cambium writes it

    def column(self, number: int) -> memoryview:
        if number < SIZE:
            return memoryview(self.rows).cast("Q")[number :: ROW.size // 8]
        return memoryview(self.rows).cast("I")[SIZE + number :: ROW.size // 4]

    @cached_property
    def skipped(self) -> dict[int, str]:
        """The places of the entries that are not served, each with the reason."""
        if self.is_sorted and not self.faults:
            return {}
        found, seen = {}, set[str]()
        entries = zip(self.ids, self.column(TEXT_HASH), self.column(FACET), strict=True)
        for place, (item_id, text_hash, facet) in enumerate(entries):
            if facet == MALFORMED or item_id in seen:
                found[place] = self.faults.get(text_hash, "an earlier entry has the same id")
            else:
                seen.add(item_id)
        return found

    def place_of(self, item_id: str) -> int | None:
        if not self.is_sorted:
            return self._places.get(item_id)
        place = bisect_left(self.ids, item_id)
        return place if self.ids[place : place + 1] == [item_id] and place not in self.skipped else None

    def served(self, places: Iterable[int] | None = None) -> Iterable[int]:
        places = range(len(self.ids)) if places is None else places
        return (place for place in places if place not in self.skipped) if self.skipped else places

    def where(self, test: Callable[[Facet], object]) -> Iterable[int]:
        """The places of the served entries whose facet passes."""
        passing = {number for number, facet in enumerate(self.facets, 1) if test(facet)}
        if not passing:
            return ()
        return self.served(compress(range(len(self.ids)), map(passing.__contains__, self.column(FACET))))

    def with_copy_hash(self, value: int) -> Iterator[int]:
        wanted, found = struct.pack("<Q", value), -1
        while (found := self.rows.find(wanted, found + 1)) >= 0:
            if found % ROW.size == 8 * COPY_HASH:
                yield found // ROW.size

    @cached_property
    def _places(self) -> dict[str, int]:
        return {self.ids[place]: place for place in self.served()}


class Parsed(dict[int, Item]):
    """Items by their text's hash. One snapshot hands them on to the next."""

    room = _KEPT_ITEMS


@dataclass(eq=False)
class Items(Mapping[str, Item]):
    """A snapshot's items by id. Each text is in `texts` or comes from a cache, which `reread` fills again."""

    table: Table = field(default_factory=Table)
    texts: Texts = field(default_factory=dict)
    parsed: Parsed = field(default_factory=Parsed)
    fetch: Callable[[list[int]], Texts] = lambda hashes: {}
    reread: "Callable[[], Items] | None" = None
    is_derived: bool = False  # then `reread` finds the same state, though its text may be put otherwise

    def __post_init__(self) -> None:
        self._hashes = self.table.column(TEXT_HASH)
        self._newer: Items | None = None  # what `reread` found
        self._gone: set[int] = set()  # the texts that it did not find

    def __len__(self) -> int:
        return len(self.table.ids) - len(self.table.skipped)

    def __iter__(self) -> Iterator[str]:
        return map(self.table.ids.__getitem__, self.table.served())

    def __contains__(self, item_id: object) -> bool:
        return isinstance(item_id, str) and self.table.place_of(item_id) is not None

    def __getitem__(self, item_id: str) -> Item:
        if (item := self.get(item_id)) is None:
            raise KeyError(item_id)
        return item

    @overload
    def get(self, item_id: str, /) -> Item | None: ...

    @overload
    def get(self, item_id: str, /, default: T) -> Item | T: ...

    def get(self, item_id: str, /, default: object = None) -> object:
        if (place := self.table.place_of(item_id)) is None:
            return default
        return self.parsed.get(self._hashes[place]) or next(self.at([place], keep=True), default)

    def preload(self, item_ids: Iterable[str]) -> None:
        """Parse and keep those of these items that are here, with one read of the cache."""
        if places := [place for place in map(self.table.place_of, item_ids) if place is not None]:
            with suppress(Outdated):  # `get` says so, if the item is wanted after all
                list(self.at(places, keep=True))

    def values(self) -> ValuesView[Item]:
        return _Values(self)

    def items(self) -> ItemsView[str, Item]:
        return {item.id: item for item in self.values()}.items()

    def each(self) -> Iterator[Item]:
        if keep := len(self) <= _KEPT_WHOLE:
            self.parsed.room = max(self.parsed.room, len(self) + _KEPT_ITEMS)
        return self.at(self.table.served(), keep=keep)

    def facets(self) -> Iterator[tuple[str, Facet]]:
        """Each id with its facet."""
        table, numbers = self.table, self.table.column(FACET)
        return ((table.ids[place], table.facets[numbers[place] - 1]) for place in table.served())

    def at(self, places: Iterable[int], *, keep: bool = False, exactly: bool = False) -> Iterator[Item]:
        """The items at these places. If a text is gone, its item's newer version stands in, unless `exactly` is set."""
        for batch in _batches(places):
            known = [self.parsed.get(self._hashes[place]) for place in batch]
            texts = self._load([self._hashes[place] for place, item in zip(batch, known, strict=True) if not item])
            for place, item in zip(batch, known, strict=True):
                if item:
                    yield item
                elif text := texts.get(text_hash := self._hashes[place]):
                    item = Item.model_validate(value_of(text))
                    if keep:
                        if len(self.parsed) >= self.parsed.room:
                            self.parsed.clear()
                        self.parsed[text_hash] = item
                    yield item
                elif self._newer is None or (exactly and not self.is_derived):
                    raise Outdated
                elif (item := self._newer.get(self.table.ids[place])) or exactly:
                    yield item or Item(id=self.table.ids[place], content="")

    def texts_at(self, places: Iterable[int]) -> Iterator[bytes]:
        for batch in _batches(map(self._hashes.__getitem__, places)):
            if len(texts := self._load(batch)) < len(set(batch)):
                raise Outdated
            yield from map(texts.__getitem__, batch)

    def _load(self, hashes: list[int]) -> Texts:
        found = self._from_memory_or_cache(hashes)
        if self.reread and any(one not in found and one not in self._gone for one in hashes):
            self._newer = self.reread()
            self._gone = set(self._hashes).difference(self._newer._hashes)
            self.texts = self._newer.texts | self.texts
            return self._from_memory_or_cache(hashes)
        return found

    def _from_memory_or_cache(self, hashes: list[int]) -> Texts:
        found = {one: self.texts[one] for one in hashes if one in self.texts}
        return found | self.fetch(missing) if (missing := [one for one in hashes if one not in found]) else found


class _Values(ValuesView[Item]):
    _mapping: Items

    def __iter__(self) -> Iterator[Item]:
        return self._mapping.each()


def _batches(numbers: Iterable[int]) -> Iterator[list[int]]:
    rest = iter(numbers)
    return iter(lambda: list(islice(rest, _BATCH)), [])


def is_ascending(ids: list[str]) -> bool:
    return all(map(lt, ids, islice(ids, 1, None)))


def hash_of(data: bytes | str) -> int:
    """A hash of 63 bits, which fits SQLite's integers."""
    return xxhash.xxh3_64_intdigest(data.encode(errors="surrogatepass") if isinstance(data, str) else data) >> 1


def copy_key(item: Item) -> tuple[str, ...]:
    """What exact copies share. Their tags, asks and origins may differ."""
    return item.type, *(text.replace("\r\n", "\n").strip() for text in (item.content, item.why, item.valid_while))


def copy_hash(item: Item) -> int:
    return hash_of("\0".join(copy_key(item)))


def value_of(text: bytes) -> Any:
    # With pydantic's parser, items share their keys and short strings. It refuses half a surrogate pair.
    return json.loads(text.decode()) if b"\\ud" in text else from_json(text)
