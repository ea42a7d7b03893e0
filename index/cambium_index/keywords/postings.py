"""One segment's tantivy index. A large one is saved inside the segment; a small one is quicker to make than to open.

Tantivy maps its files and trusts them, so it never sees the index folder. It gets a checked copy with no name, which
nobody can damage. That also needs no lock, and no folder that can be written.
"""

import json
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import tantivy
from tantivy import Occur, Query

from cambium_index.disk.parcel import Parcel, Sections
from cambium_index.disk.spans import Damaged
from cambium_index.document import Filter

Posted = tuple[str, Sequence[str], float]  # a row's terms, labels and time

_SAVED_FROM = 400  # rows
_PREFIX = "tantivy/"


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_integer_field("row", indexed=True, fast=True)
    builder.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field("labels", tokenizer_name="raw", index_option="basic")
    builder.add_float_field("time", fast=True)
    return builder.build()


_SCHEMA = _schema()


def packed(rows: Iterable[Posted], count: int) -> Sections:
    """Tantivy's files, or none if they are not worth keeping or there is nowhere to make them."""
    if count >= _SAVED_FROM:
        with suppress(OSError, ValueError), tempfile.TemporaryDirectory(prefix="cambium-") as folder:
            _fill(tantivy.Index(_SCHEMA, folder), rows, count)
            return {_PREFIX + path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}
    return {}


class Postings:
    def __init__(self, parcel: Parcel, rows: Callable[[], Iterable[Posted]], count: int) -> None:
        with _without_panics():
            self._searcher = _unpacked(parcel) or _fill(tantivy.Index(_SCHEMA), rows(), count).searcher()
        self._count = count

    def frequency(self, term: str) -> int:
        return self._searcher.doc_freq("terms", term)

    def query(self, weights: Mapping[str, float]) -> Query | None:
        """Boosts replace this segment's own rarity of each term by its weight, so scores compare across segments."""
        clauses = []
        for term, weight in weights.items():
            if frequency := self.frequency(term):
                rarity = math.log1p((self._count - frequency + 0.5) / (frequency + 0.5))
                matching = Query.term_query(_SCHEMA, "terms", term, index_option="freq")
                clauses.append((Occur.Should, Query.boost_query(matching, weight / rarity)))
        return Query.boolean_query(clauses) if clauses else None

    def best(self, query: Query, limit: int) -> list[tuple[float, int]]:
        """Scores and rows, best first."""
        with _without_panics():
            hits = self._searcher.search(query, limit, count=False).hits
            rows = self._searcher.fast_field_values("row", [address for _, address in hits])
        return [(score, int(row or 0)) for (score, _), row in zip(hits, rows, strict=True)]


def among(query: Query, rows: list[int]) -> Query:
    return _narrowed(query, [Query.term_set_query(_SCHEMA, "row", rows)], [])


def filtered(query: Query, wanted: Filter) -> Query:
    """By labels and time. Keys are not known here."""
    needed = [Query.term_set_query(_SCHEMA, "labels", list(labels)) for labels in wanted.choices]
    if wanted.since is not None:
        needed.append(Query.range_query(_SCHEMA, "time", tantivy.FieldType.Float, wanted.since, math.inf))
    unwanted = [Query.term_set_query(_SCHEMA, "labels", list(wanted.without))] if wanted.without else []
    return _narrowed(query, needed, unwanted)


def _narrowed(query: Query, needed: list[Query], unwanted: list[Query]) -> Query:
    clauses = [(Occur.Must, Query.const_score_query(part, 0.0)) for part in needed]
    return Query.boolean_query([(Occur.Must, query), *clauses, *((Occur.MustNot, part) for part in unwanted)])


def _fill(index: tantivy.Index, rows: Iterable[Posted], count: int) -> tantivy.Index:
    index.config_reader(reload_policy="manual")
    writer = index.writer(15_000_000 + min(count * 1_000, 200_000_000), 1)  # room for all, so that nothing is merged
    for row, (terms, labels, time) in enumerate(rows):
        writer.add_json(json.dumps({"row": row, "terms": terms, "labels": labels, "time": float(time)}))
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    return index


def _unpacked(parcel: Parcel) -> tantivy.Searcher | None:
    if names := [name for name in parcel.spans if name.startswith(_PREFIX)]:
        with suppress(OSError, ValueError), tempfile.TemporaryDirectory(prefix="cambium-") as folder:
            for name in names:
                Path(folder, Path(name).name).write_bytes(parcel.load(name))
            index = tantivy.Index.open(folder)
            index.config_reader(reload_policy="manual")
            return index.searcher()
    return None


@contextmanager
def _without_panics() -> Iterator[None]:
    """A panic in tantivy is a BaseException, which would take the whole server down."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise Damaged(f"the keyword index failed: {error}") from error
