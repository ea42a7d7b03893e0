"""Some documents with all that is derived from their text. A segment never changes; a corpus says which rows count."""

import json
import sys
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import regex
import tantivy
from numpy.typing import NDArray

from cambium_index.disk.parcel import Parcel, edition_of
from cambium_index.disk.records import Records, RecordWriter, Rows
from cambium_index.disk.spans import text_checksum
from cambium_index.document import Document
from cambium_index.keywords import analysis
from cambium_index.keywords.terms import Terms, TermsWriter
from cambium_index.vectors.dense import Mask, Needs, pieces
from cambium_system.background import checkpoint

# A stamp is a number that stands for a document's whole content. Equal stamps mean equal documents.
Stamps = NDArray[np.uint64]
Stamped = Iterable[tuple[int, Document]]

_ROW = np.dtype([("stamp", "u8"), ("time", "f8"), ("passages", "i4"), ("asks", "i4")])
_MANY = 5_000  # rows


class Segment:
    def __init__(self, parcel: Parcel, *, saved: bool = False) -> None:
        self.parcel = parcel
        self.saved = saved
        self.name = f"{text_checksum(repr(parcel.sums)):016x}"
        self.keys: list[str] = json.loads(parcel.load("keys"))
        self.table = np.frombuffer(parcel.load("rows"), _ROW)
        self.needs = Needs(np.frombuffer(parcel.load("pieces"), np.uint64), self.table["passages"], self.table["asks"])
        self.records = Records(parcel, "documents")
        self.terms = Terms(parcel, partial(_documents, self.records))
        # A mark is a row's key, a name or a label. They are sorted by checksum, each beside its row.
        self.marks = np.frombuffer(parcel.load("marks"), np.uint64)
        self.marked_rows = np.frombuffer(parcel.load("marked_rows"), np.int32)

    def __len__(self) -> int:
        return len(self.keys)

    def document(self, row: int) -> Document:
        return _document(self.records[row])

    def rows_marked(self, mark: np.uint64) -> NDArray[np.int32]:
        return self.marked_rows[self.marks.searchsorted(mark) : self.marks.searchsorted(mark, "right")]


def mark(kind: str, text: str) -> np.uint64:
    return np.uint64(text_checksum(f"{kind} {text}"))


def build(documents: Stamped, kept: Iterable[tuple[Segment, Mask]] = ()) -> Segment:
    """A segment of the rows kept from others, which are not analysed again, and of new documents."""
    writer = _Writer()
    for segment, live in kept:
        writer.copy(segment, live)
    for stamp, document in documents:
        checkpoint()
        writer.add(stamp, document)
    if len(writer.keys) >= _MANY:
        analysis.forget()
    return Segment(writer.parcel())


@cache
def edition() -> int:
    package = Path(__file__).parent.parent
    sources = ["document", "disk/records", "keywords/analysis", "keywords/postings", "keywords/terms"]
    sources += ["vectors/dense", "vectors/passages", "vectors/vector_cache", "storage/segment"]
    libraries = tantivy.__version__, regex.__version__  # type: ignore[attr-defined]
    versions = *libraries, unicodedata.unidata_version, sys.byteorder
    return edition_of(*(package / f"{name}.py" for name in sources), *versions)


class _Writer:
    def __init__(self) -> None:
        self.keys: list[str] = []
        self._table: list[tuple[int, float, int, int]] = []
        self._pieces = array("Q")
        self._marks = array("Q")
        self._marked_rows = array("i")
        self._records = RecordWriter("documents")
        self._terms = TermsWriter()

    def add(self, stamp: int, document: Document) -> None:
        names = {name.casefold().strip() for name in document.names} - {""}
        marks = [f"key {document.key}", *(f"name {name}" for name in names)]
        marks += (f"label {label}" for label in document.labels)
        self._marks.extend(map(text_checksum, marks))
        self._marked_rows.extend([len(self.keys)] * len(marks))
        self.keys.append(document.key)
        parts = pieces(document)
        asks = sum(part.is_ask for part in parts)
        self._pieces.extend(part.key for part in parts)
        self._table.append((stamp, document.time, len(parts) - asks, asks))
        self._records.add(json.dumps([getattr(document, name) for name in Document.__slots__]).encode())
        self._terms.add(document)

    def copy(self, segment: Segment, live: Mask) -> None:
        rows = np.flatnonzero(live)
        of_live = live[segment.marked_rows]
        numbers = (np.cumsum(live) - 1 + len(self.keys)).astype(np.int32)
        self._marks.frombytes(segment.marks[of_live].tobytes())
        self._marked_rows.frombytes(numbers[segment.marked_rows[of_live]].tobytes())
        self.keys += map(segment.keys.__getitem__, rows.tolist())
        self._pieces.frombytes(segment.needs.keys[np.repeat(live, segment.needs.sizes)].tobytes())
        self._table += segment.table[rows].tolist()
        for record in segment.records.each(rows):
            self._records.add(record)
        self._terms.copy(segment.terms, rows, np.flatnonzero(~live))

    def parcel(self) -> Parcel:
        marks = np.frombuffer(self._marks, np.uint64)
        order = np.argsort(marks, kind="stable")
        sections = self._records.sections()
        documents = _documents(Records(Parcel.of({}, sections), "documents"), range(len(self.keys)))
        sections |= {
            "keys": json.dumps(self.keys).encode(),
            "rows": np.array(self._table, _ROW).tobytes(),
            "pieces": self._pieces.tobytes(),
            "marks": marks[order].tobytes(),
            "marked_rows": np.frombuffer(self._marked_rows, np.int32)[order].tobytes(),
            **self._terms.sections((document.labels, document.time) for document in documents),
        }
        return Parcel.of({}, sections)


def _documents(records: Records, rows: Rows) -> Iterator[Document]:
    return map(_document, records.each(rows))


def _document(record: bytes) -> Document:
    return Document(*(tuple(field) if isinstance(field, list) else field for field in json.loads(record)))  # type: ignore[arg-type]


def matched(segments: Sequence[Segment], wanted: Stamps) -> tuple[list[tuple[Segment, Mask]], NDArray[np.intp]]:
    """The segments that hold wanted stamps, with those rows, and the places of the stamps that none holds.

    Of two segments that hold a stamp, the first serves it.
    """
    order = np.argsort(wanted)
    ordered, lacking = wanted[order], np.ones(len(wanted), dtype=bool)
    parts = []
    for segment in segments if len(wanted) else ():
        stamps = segment.table["stamp"]
        own = np.argsort(stamps)  # a search for sorted values stays in the processor's cache
        places = np.minimum(ordered.searchsorted(stamps[own]), len(wanted) - 1)
        serves = (ordered[places] == stamps[own]) & lacking[places]
        if serves.any():
            lacking[places[serves]] = False
            live = np.zeros(len(segment), dtype=bool)
            live[own[serves]] = True
            parts.append((segment, live))
    return parts, np.sort(order[lacking])
