"""Stretches of bytes, in memory or in an open file."""

import os
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import xxhash

Bytes = bytes | bytearray | memoryview
checksum = xxhash.xxh3_64_intdigest

_CHUNK = 1 << 20


class Damaged(Exception):
    """What was read is not what was written. Whoever can make it again does so."""


class OpenFile:
    """It stays readable when its name is deleted or replaced, and is closed once nothing refers to it."""

    def __init__(self, file: Path | BinaryIO) -> None:
        self.descriptor = os.open(file, os.O_RDONLY) if isinstance(file, Path) else os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)

    def whole(self) -> "Span":
        return Span(self, 0, os.fstat(self.descriptor).st_size)

    def read(self) -> bytes:
        """All that it has now."""
        return os.pread(self.descriptor, self.whole().size, 0)


@dataclass(frozen=True, slots=True)
class Span:
    source: OpenFile | bytes | bytearray
    start: int
    size: int

    @classmethod
    def of(cls, data: bytes | bytearray) -> "Span":
        return cls(data, 0, len(data))

    def part(self, start: int, size: int) -> "Span":
        return Span(self.source, self.start + start, size)

    def read(self, start: int, size: int) -> bytes:
        start += self.start
        if not isinstance(self.source, OpenFile):
            return bytes(self.source[start : start + size])
        try:
            data = os.pread(self.source.descriptor, size, start)
        except OSError as error:
            raise Damaged(error.strerror) from error
        if len(data) < size:
            raise Damaged("a file is cut short")
        return data

    def checked(self, expected: int) -> bytes:
        return verified(self.read(0, self.size), expected)

    def chunks(self) -> Iterator[bytes]:
        return (self.read(start, min(_CHUNK, self.size - start)) for start in range(0, self.size, _CHUNK))


def verified(data: bytes, expected: int) -> bytes:
    if checksum(data) != expected:
        raise Damaged("a checksum fails")
    return data


def checksum_of(chunks: Iterable[Bytes]) -> int:
    running = xxhash.xxh3_64()
    for chunk in chunks:
        running.update(chunk)
    return running.intdigest()


def text_checksum(text: str) -> int:
    return checksum(text.encode(errors="surrogatepass"))
