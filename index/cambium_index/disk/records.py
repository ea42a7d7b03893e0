"""A parcel's section of numbered records, which are read and checked only when they are wanted."""

from array import array
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from cambium_index.disk.mapping import Mapped
from cambium_index.disk.parcel import Parcel, Sections
from cambium_index.disk.spans import Damaged, checksum, verified

Rows = Sequence[int] | NDArray[np.integer]

_BLOCK = 1_024


class RecordWriter:
    def __init__(self, name: str) -> None:
        self._name = name
        self._data = bytearray()
        self._bounds = array("q", [0])
        self._sums = array("Q")

    def add(self, record: bytes) -> None:
        self._data += record
        self._bounds.append(len(self._data))
        self._sums.append(checksum(record))

    def sections(self) -> Sections:
        name = self._name
        return {name: self._data, f"{name}.bounds": self._bounds.tobytes(), f"{name}.sums": self._sums.tobytes()}


class Records:
    def __init__(self, parcel: Parcel, name: str) -> None:
        self._data = Mapped(parcel.spans[name])
        self._bounds = np.frombuffer(parcel.load(f"{name}.bounds"), np.int64)
        self._sums = np.frombuffer(parcel.load(f"{name}.sums"), np.uint64)

    def __len__(self) -> int:
        return len(self._sums)

    def __getitem__(self, row: int) -> bytes:
        start, end = self._bounds[row : row + 2].tolist()
        return verified(self._data.span.read(start, end - start), int(self._sums[row]))

    def several(self, rows: Rows) -> list[bytes]:
        places = np.asarray(rows, dtype=np.intp)
        starts = self._bounds[places]
        sizes = self._bounds[places + 1] - starts
        if isinstance(data := self._data.span.source, bytes):
            starts += self._data.span.start
        else:
            data, starts = bytes(self._data.gather(starts, sizes)), np.cumsum(sizes) - sizes
        found = [data[start:end] for start, end in zip(starts.tolist(), (starts + sizes).tolist(), strict=True)]
        if list(map(checksum, found)) != self._sums[places].tolist():
            raise Damaged("a checksum fails")
        return found

    def each(self, rows: Rows) -> Iterator[bytes]:
        for start in range(0, len(rows), _BLOCK):
            yield from self.several(rows[start : start + _BLOCK])
