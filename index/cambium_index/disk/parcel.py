"""Named sections of bytes in one file, each with a checksum. A parcel is written whole and never edited.

The file is the header's size and checksum, the header as JSON, and then the sections.
"""

import json
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from cambium_index.disk.spans import Damaged, OpenFile, Span, checksum, checksum_of, text_checksum, verified
from cambium_system import files

Sections = dict[str, bytes | bytearray]

_LEAD = struct.Struct("<QQ")
_HELD_UP_TO = 1 << 20  # bytes: a smaller file is simply read


@dataclass(frozen=True)
class Parcel:
    facts: dict[str, Any]
    spans: Mapping[str, Span]
    sums: Mapping[str, int]

    @classmethod
    def of(cls, facts: dict[str, Any], sections: Sections) -> "Parcel":
        spans = {name: Span.of(data) for name, data in sections.items()}
        return cls(facts, spans, {name: checksum(data) for name, data in sections.items()})

    @classmethod
    def open(cls, path: Path, edition: int) -> "Parcel":
        """Raises `Damaged` unless it is there, whole, and was made by the same `edition` of the code."""
        try:
            file = OpenFile(path).whole()
        except OSError as error:
            raise Damaged(error.strerror) from error
        size, expected = _LEAD.unpack(file.read(0, _LEAD.size))
        if size > file.size:
            raise Damaged("a header is garbled")
        made_by, facts, sizes, sums = json.loads(verified(file.read(_LEAD.size, size), expected))
        *starts, end = accumulate(sizes.values(), initial=_LEAD.size + size)
        if made_by != edition or end != file.size:
            raise Damaged("a file is cut short, or from another release")
        if file.size <= _HELD_UP_TO:
            file = Span.of(file.read(0, file.size))
        return cls(
            facts, {name: file.part(start, sizes[name]) for name, start in zip(sizes, starts, strict=True)}, sums
        )

    @property
    def size(self) -> int:
        return sum(span.size for span in self.spans.values())

    def load(self, name: str) -> bytes:
        return self.spans[name].checked(self.sums[name])

    def is_sound(self) -> bool:
        try:
            return all(checksum_of(span.chunks()) == self.sums[name] for name, span in self.spans.items())
        except Damaged:
            return False

    def write(self, path: Path, edition: int) -> None:
        files.replace(path, self._chunks(edition))

    def _chunks(self, edition: int) -> Iterator[bytes]:
        sizes = {name: span.size for name, span in self.spans.items()}
        header = json.dumps([edition, self.facts, sizes, self.sums]).encode()
        yield _LEAD.pack(len(header), checksum(header)) + header
        for span in self.spans.values():
            yield from span.chunks()


def edition_of(*parts: object) -> int:
    """Of the source files and versions that decide a parcel's content, so that nobody has to raise a number."""
    return text_checksum(repr([checksum(part.read_bytes()) if isinstance(part, Path) else part for part in parts]))
