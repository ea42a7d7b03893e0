"""The file of vectors: a random header, then records that are only ever appended, each with a checksum.

A large file is not read whole. A summary beside it has each record's key and sign bits, and records are fetched, and
checked, when a search needs them.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from cambium_index.disk.mapping import Mapped
from cambium_index.disk.parcel import Parcel, edition_of
from cambium_index.disk.spans import Damaged, Span

Number = TypeVar("Number", bound=np.integer)
Keys = NDArray[np.uint64]
Slots = NDArray[np.integer]
Signs = NDArray[np.uint64]  # by word, then by vector
Records = NDArray[np.void]

HEADER_BYTES = 16  # new whenever the file is rewritten
BLOCK = 2_048  # records
_EDITION = edition_of(Path(__file__))
_SALT = np.uint64(0x9E3779B97F4A7C15)


def record_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("sum", "<u8"), ("key", "<u8"), ("scale", "<f8"), ("code", "i1", width)])


def checksums(records: Records) -> NDArray[np.uint64]:
    words = records.view("<u8").reshape(len(records), records.itemsize // 8)[:, 1:]
    sums: NDArray[np.uint64] = words @ (np.arange(1, 2 * words.shape[1], 2, dtype=np.uint64) * _SALT) + _SALT
    return sums


def distinct(values: NDArray[Number]) -> NDArray[Number]:
    """As `np.unique`, which is slower on numbers, and imports much at its first call."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def signs_of(records: Records) -> Signs:
    return np.packbits(records["code"] > 0, axis=1).view(np.uint64).T


def blocks(file: Span, kind: np.dtype[np.void], first: int) -> Iterator[Records]:
    """The whole records from this one on, unchecked."""
    count = (file.size - HEADER_BYTES) // kind.itemsize
    for start in range(first, count, BLOCK):
        size = min(BLOCK, count - start) * kind.itemsize
        yield np.frombuffer(file.read(HEADER_BYTES + start * kind.itemsize, size), kind)


class Shelf:
    """The records that a large file had when it was opened. A record's slot is its place in the file."""

    def __init__(self, file: Span, kind: np.dtype[np.void], summary: Path | None) -> None:
        """With no summary, or one that does not fit, every record is read once."""
        self.header = file.read(0, HEADER_BYTES)
        self._kind = kind
        self._mapped = Mapped(file)
        keys, signs = self._summarised(summary, file)
        self.summarised = sum(map(len, keys))
        for records in blocks(file, kind, self.summarised):
            keys.append(np.where(records["sum"] == checksums(records), records["key"], np.uint64(0)))
            signs.append(signs_of(records))
        self.keys: Keys = np.concatenate(keys)  # 0 for a damaged record
        self.signs: Signs = signs[0] if len(signs) == 1 else np.concatenate(signs, axis=1)
        self._order = np.argsort(self.keys).astype(np.int32)
        self._sorted = self.keys[self._order]

    def __len__(self) -> int:
        return len(self.keys)

    def slots_of(self, keys: Keys) -> NDArray[np.int32]:
        """-1 for a key that is not here."""
        order = np.argsort(keys)  # a search for sorted values stays in the processor's cache
        places = np.empty(len(keys), dtype=np.intp)
        places[order] = np.minimum(self._sorted.searchsorted(keys[order]), len(self) - 1)
        return np.where(self._sorted[places] == keys, self._order[places], np.int32(-1))

    def records(self, slots: Slots) -> Records:
        size = self._kind.itemsize
        records = np.frombuffer(self._mapped.gather(HEADER_BYTES + slots.astype(np.int64) * size, size), self._kind)
        if ((records["sum"] != checksums(records)) | (records["key"] != self.keys[slots])).any():
            raise Damaged("a vector's checksum fails")
        return records

    def save_summary(self, path: Path) -> None:
        sections = {"keys": self.keys.tobytes(), "signs": self.signs.tobytes()}
        Parcel.of({"header": self.header.hex()}, {**sections}).write(path, _EDITION)

    def _summarised(self, summary: Path | None, file: Span) -> tuple[list[Keys], list[Signs]]:
        with suppress(Damaged):
            if summary and (parcel := Parcel.open(summary, _EDITION)).facts["header"] == self.header.hex():
                keys = np.frombuffer(parcel.load("keys"), np.uint64)
                if HEADER_BYTES + len(keys) * self._kind.itemsize <= file.size:
                    return [keys], [np.frombuffer(parcel.load("signs"), np.uint64).reshape(-1, len(keys))]
        return [], []
