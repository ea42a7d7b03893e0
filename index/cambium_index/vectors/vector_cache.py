"""Vectors by the hash of their text, in int8, shared between processes through one append-only file.

A slot keeps its vector for as long as the cache lives, so searches read it with no lock. Whatever would number the
slots afresh gives a new cache instead. A record that fails its checksum is simply embedded again.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cambium_index.disk.spans import Damaged, OpenFile
from cambium_index.vectors import vector_file
from cambium_index.vectors.vector_file import BLOCK, HEADER_BYTES, Keys, Records, Shelf, Signs, Slots, checksums
from cambium_models.vectors import Floats
from cambium_system import files

HELD_BYTES = 24 << 20  # up to here, vectors are quicker to hold than to fetch
_SPARE_RECORDS = 2_000  # unused vectors kept beyond as many as are in use
_QUERY_STEPS = 511


def text_key(text: str, is_ask: bool) -> int:
    digest = hashlib.blake2b(text.encode(), digest_size=8, person=b"ask" if is_ask else b"passage").digest()
    return int.from_bytes(digest, "little")


class VectorCache:
    def __init__(
        self, path: Path | None, width: int, make_folder: Callable[[], None] = lambda: None, *, checked: bool = False
    ) -> None:
        """With no path, it lives in memory alone. `checked` trusts no summary, and reads every record now."""
        self.path = path
        self.width = -(-width // 64) * 64  # padded, so that its sign bits fill whole words
        self.spare = _SPARE_RECORDS
        self.fault = ""  # why the file could not be written
        self.make_folder = make_folder
        self._kind = vector_file.record_type(self.width)
        self._shelf = self._shelved(path, checked) if path else None
        self._first = len(self._shelf or ())  # the slots from here on are held in memory
        self._held: dict[int, int] = {}
        self._records = np.empty(0, self._kind)
        self._signs = np.empty((0, self.width // 64), dtype=np.uint64)
        self._lock = threading.RLock()
        self._header, self._read = self._shelf.header if self._shelf else b"", self._first
        self.slots: Mapping[int, int] = _Slots(self._shelf, self._held) if self._shelf else self._held

    def padded(self, vectors: Floats) -> Floats:
        if vectors.shape[-1] == self.width:
            return vectors
        return np.pad(vectors, [(0, 0)] * (vectors.ndim - 1) + [(0, self.width - vectors.shape[-1])])

    def slots_of(self, keys: Keys) -> NDArray[np.int32]:
        """-1 for a key that has no vector."""
        slots = self._shelf.slots_of(keys) if self._shelf else np.full(len(keys), -1, dtype=np.int32)
        others = np.flatnonzero(slots < 0)
        slots[others] = [self._held.get(key, -1) for key in keys[others].tolist()]
        return slots

    def records(self, slots: Slots | list[int]) -> Records:
        slots = np.asarray(slots, dtype=np.int32)
        if self._shelf is None:
            return self._records.take(slots)
        if (shelved := slots < self._first).all():
            return self._shelf.records(slots)
        found = np.empty(len(slots), self._kind)
        found[shelved] = self._shelf.records(slots[shelved])
        found[~shelved] = self._records[slots[~shelved] - self._first]
        return found

    def vectors(self, slots: Slots | list[int]) -> Floats:
        return vectors_of(self.records(slots))

    def signs(self, slots: Slots) -> Signs:
        if self._shelf is None:
            return np.ascontiguousarray(self._signs.take(slots, axis=0).T)
        found = self._shelf.signs.take(slots, axis=1, mode="clip")
        held = np.flatnonzero(slots >= self._first)
        found[:, held] = self._signs[slots[held] - self._first].T
        return found

    def refresh(self) -> None:
        """Take in what other processes have added."""
        if self.path is None:
            return
        with self._lock, suppress(OSError, Damaged):
            file = OpenFile(self.path).whole()
            if (header := file.read(0, HEADER_BYTES)) != self._header or self._count_in(file.size) < self._read:
                self._header, self._read = header, 0
            for records in vector_file.blocks(file, self._kind, self._read):
                self._hold(records[records["sum"] == checksums(records)], self._count_in(file.size) - self._read)
                self._read += len(records)

    def add(self, keys: list[int], vectors: Floats) -> None:
        vectors = self.padded(vectors)
        codes = np.rint(vectors * (127 / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-12)))
        records = np.zeros(len(keys), self._kind)
        records["key"], records["code"] = keys, codes
        records["scale"] = 1 / np.maximum(np.linalg.norm(codes, axis=1), 1)
        records["sum"] = checksums(records)
        with self._lock:
            self._hold(records)
        self._write(records)

    def is_bloated(self, in_use: int) -> bool:
        return len(self.slots) > 2 * in_use + self.spare

    @property
    def holds_too_much(self) -> bool:
        """Whether `reopened` would free much memory."""
        return bool(self.path) and not self.fault and len(self._held) * self._kind.itemsize > HELD_BYTES

    def records_on_disk(self) -> int:
        """Damaged and repeated ones included."""
        with suppress(OSError):
            return self._count_in(self.path.stat().st_size) if self.path else 0
        return 0

    def reopened(self, *, checked: bool = False) -> "VectorCache":
        fresh = VectorCache(self.path, self.width, self.make_folder, checked=checked)
        fresh.spare = self.spare
        fresh.refresh()
        return fresh

    def keeping_only(self, keys: Keys) -> "VectorCache":
        """Drop every other vector from the file. This cache stays as it is, and is returned if that fails."""
        self.refresh()
        slots = self.slots_of(vector_file.distinct(keys))
        self._write(None, np.sort(slots[slots >= 0]))
        return self if self.fault else self.reopened()

    def _count_in(self, size: int) -> int:
        return max(0, size - HEADER_BYTES) // self._kind.itemsize

    def _shelved(self, path: Path, checked: bool) -> Shelf | None:
        summary = path.with_suffix(".summary")
        with suppress(OSError, Damaged):
            if (file := OpenFile(path).whole()).size > HELD_BYTES:
                shelf = Shelf(file, self._kind, None if checked else summary)
                if len(shelf) - shelf.summarised > len(shelf) // 32:
                    with suppress(OSError):
                        self.make_folder()
                        shelf.save_summary(summary)
                return shelf
        return None

    def _hold(self, records: Records, expected: int = 0) -> None:
        new = np.flatnonzero(self.slots_of(records["key"]) < 0)
        fresh = dict(zip(records["key"][new].tolist(), new.tolist(), strict=True))
        start, end = len(self._held), len(self._held) + len(fresh)
        if end > len(self._records):  # untouched pages cost no memory
            room = max(end, start + expected) * 3 // 2 + 256
            grown, signs = np.empty(room, self._kind), np.empty((room, self.width // 64), dtype=np.uint64)
            grown[:start], signs[:start] = self._records[:start], self._signs[:start]
            self._records, self._signs = grown, signs
        self._records[start:end] = records = records.take(list(fresh.values()))
        self._signs[start:end] = vector_file.signs_of(records).T
        self._held.update(zip(fresh, range(self._first + start, self._first + end), strict=True))  # last, for readers

    def _write(self, appended: Records | None, kept: Slots | None = None) -> None:
        """Append records, or write the file afresh: if none are given, or if it has been deleted."""
        if self.path is None:
            return
        try:
            self.make_folder()
            with files.locked(self.path.with_suffix(".lock"), timeout=30):
                if appended is not None and self.path.exists() and self.path.stat().st_size >= HEADER_BYTES:
                    with self.path.open("r+b") as file:
                        size = file.seek(0, os.SEEK_END)
                        file.seek(size - (size - HEADER_BYTES) % self._kind.itemsize)  # over a record cut short
                        file.write(appended.tobytes())
                else:
                    files.replace(self.path, self._whole_file(kept))
            self.fault = ""
        except OSError as error:
            self.fault = f"Vectors could not be saved in {self.path.parent} ({error}), so they will be made again."

    def _whole_file(self, kept: Slots | None) -> Iterator[bytes]:
        slots = self.slots_of(np.fromiter(self.slots, np.uint64)) if kept is None else kept
        yield os.urandom(HEADER_BYTES)
        for start in range(0, len(slots), BLOCK):
            yield self.records(slots[start : start + BLOCK]).tobytes()


class _Slots(Mapping[int, int]):
    def __init__(self, shelf: Shelf, held: dict[int, int]) -> None:
        self._shelf = shelf
        self._held = held

    def __len__(self) -> int:
        return len(self._shelf) + len(self._held)

    def __iter__(self) -> Iterator[int]:
        return iter([*self._shelf.keys[self._shelf.keys != 0].tolist(), *self._held.copy()])

    def __getitem__(self, key: int) -> int:
        slot = int(self._shelf.slots_of(np.array([key], dtype=np.uint64))[0])
        return slot if slot >= 0 else self._held[key]


def vectors_of(records: Records) -> Floats:
    vectors: Floats = records["code"].astype(np.float32)
    vectors *= records["scale"].astype(np.float32)[:, None]
    return vectors


def cosines(records: Records, query: Floats) -> Floats:
    # With the query in whole numbers too, float32 adds exactly: a cosine is the same wherever it is in a batch.
    steps = np.float32(_QUERY_STEPS / max(float(np.abs(query).max()), 1e-12))
    products: Floats = records["code"].astype(np.float32) @ np.rint(query * steps)
    return products * (records["scale"].astype(np.float32) / steps)
