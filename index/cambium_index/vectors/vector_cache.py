"""Vectors by the hash of their text, in int8, shared between processes through one append-only file.

The file is read, never mapped: a mapped file that someone truncates kills the process. Each record has a checksum,
and one that fails it is simply embedded again.
"""

import hashlib
import os
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cambium_models.system import files
from cambium_models.vectors import Floats

_HEADER_BYTES = 16  # random, and new whenever the file is rewritten
_READ_RECORDS = 8_192
_SPARE_RECORDS = 2_000  # unused vectors kept beyond as many as are in use
_QUERY_STEPS = 511
_SALT = np.uint64(0x9E3779B97F4A7C15)


def text_key(text: str, is_ask: bool) -> int:
    digest = hashlib.blake2b(text.encode(), digest_size=8, person=b"ask" if is_ask else b"passage").digest()
    return int.from_bytes(digest, "little")


class VectorCache:
    def __init__(self, path: Path | None, width: int) -> None:
        """With no path, it lives in memory alone."""
        self.path = path
        self.width = -(-width // 64) * 64  # padded, so that its sign bits fill whole words
        self.spare = _SPARE_RECORDS
        self.fault = ""  # why the file could not be written
        self.slots: dict[int, int] = {}
        self.codes = np.empty((0, self.width), dtype=np.int8)
        self.scales = np.empty(0, dtype=np.float32)
        self._record = np.dtype([("sum", "<u8"), ("key", "<u8"), ("scale", "<f8"), ("code", "i1", self.width)])
        self._lock = threading.RLock()
        self._header = b""
        self._offset = 0

    def padded(self, vectors: Floats) -> Floats:
        if vectors.shape[-1] == self.width:
            return vectors
        return np.pad(vectors, [(0, 0)] * (vectors.ndim - 1) + [(0, self.width - vectors.shape[-1])])

    def vectors(self, slots: NDArray[np.int32] | list[int]) -> Floats:
        return self.codes[slots] * self.scales[slots, None]

    def cosines(self, slots: NDArray[np.int32], query: Floats) -> Floats:
        # With the query in whole numbers too, float32 adds exactly: a cosine is the same wherever it is in a batch.
        steps = np.float32(_QUERY_STEPS / max(float(np.abs(query).max()), 1e-12))
        products: Floats = self.codes[slots].astype(np.float32) @ np.rint(query * steps)
        return products * (self.scales[slots] / steps)

    def refresh(self) -> None:
        """Take in what other processes have added."""
        if self.path is None:
            return
        with self._lock, suppress(OSError), self.path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if (header := file.read(_HEADER_BYTES)) != self._header or size < self._offset:
                self._header, self._offset = header, _HEADER_BYTES
            file.seek(self._offset)
            if not self.slots:
                self._reserve(size // self._record.itemsize)
            while count := len(data := file.read(_READ_RECORDS * self._record.itemsize)) // self._record.itemsize:
                records = np.frombuffer(data, self._record, count)
                self._hold(records[records["sum"] == _checksums(records)])
                self._offset += count * self._record.itemsize

    def add(self, keys: list[int], vectors: Floats) -> None:
        vectors = self.padded(vectors)
        codes = np.rint(vectors * (127 / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-12)))
        records = self._records(keys, codes, 1 / np.maximum(np.linalg.norm(codes, axis=1), 1))
        with self._lock:
            self._hold(records)
            self._write(records)

    def is_bloated(self, in_use: int) -> bool:
        return len(self.slots) > 2 * in_use + self.spare

    def records_on_disk(self) -> int:
        """Damaged and repeated ones included."""
        size = self.path.stat().st_size if self.path and self.path.exists() else 0
        return max(0, size - _HEADER_BYTES) // self._record.itemsize

    def keep_only(self, keys: Collection[int]) -> None:
        """Drop every other vector, here and in the file. The slots are numbered afresh."""
        with self._lock:
            self.refresh()
            kept = [key for key in self.slots if key in keys]
            slots = [self.slots[key] for key in kept]
            self.codes, self.scales = self.codes[slots], self.scales[slots]
            self.slots = {key: slot for slot, key in enumerate(kept)}
            self._write(None)
            self.refresh()

    def _records(self, keys: list[int], codes: NDArray[np.number], scales: Floats) -> NDArray[np.void]:
        records = np.zeros(len(keys), self._record)
        records["key"], records["scale"], records["code"] = keys, scales, codes
        records["sum"] = _checksums(records)
        return records

    def _hold(self, records: NDArray[np.void]) -> None:
        fresh = {key: place for place, key in enumerate(records["key"].tolist()) if key not in self.slots}
        start, end = len(self.slots), len(self.slots) + len(fresh)
        self._reserve(end)
        places = list(fresh.values())
        self.codes[start:end], self.scales[start:end] = records["code"][places], records["scale"][places]
        self.slots.update(zip(fresh, range(start, end), strict=True))  # last: readers take no lock

    def _reserve(self, count: int) -> None:
        if count > len(self.scales):
            held = len(self.slots)
            codes = np.empty((count * 3 // 2 + 256, self.width), dtype=np.int8)  # untouched pages cost no memory
            scales = np.empty(len(codes), dtype=np.float32)
            codes[:held], scales[:held] = self.codes[:held], self.scales[:held]
            self.codes, self.scales = codes, scales

    def _write(self, appended: NDArray[np.void] | None) -> None:
        """Append records, or write the file afresh: if none are given, or if it has been deleted."""
        if self.path is None:
            return
        try:
            with files.locked(self.path.with_suffix(".lock"), timeout=30):
                if appended is not None and self.path.exists() and self.path.stat().st_size >= _HEADER_BYTES:
                    with self.path.open("r+b") as file:
                        size = file.seek(0, os.SEEK_END)
                        file.seek(size - (size - _HEADER_BYTES) % self._record.itemsize)  # over a record cut short
                        file.write(appended.tobytes())
                else:
                    files.replace(self.path, self._whole_file(list(self.slots)))
            self.fault = ""
        except OSError as error:
            self.fault = f"Vectors could not be saved in {self.path.parent} ({error}), so they will be made again."

    def _whole_file(self, keys: list[int]) -> Iterator[bytes]:
        yield os.urandom(_HEADER_BYTES)
        for start in range(0, len(keys), _READ_RECORDS):
            batch = keys[start : start + _READ_RECORDS]
            slots = [self.slots[key] for key in batch]
            yield self._records(batch, self.codes[slots], self.scales[slots]).tobytes()


def _checksums(records: NDArray[np.void]) -> NDArray[np.uint64]:
    words = records.view("<u8").reshape(len(records), records.itemsize // 8)[:, 1:]
    odd_numbers = np.arange(1, 2 * words.shape[1], 2, dtype=np.uint64) * _SALT
    sums: NDArray[np.uint64] = words @ odd_numbers + _SALT
    return sums
