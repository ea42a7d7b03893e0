"""The keyword index is one tantivy index, which finds documents by terms, labels and names, and gives BM25 scores."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tantivy
import xxhash
from numpy.typing import NDArray
from tantivy import Occur, Query

from cambium_index.document import EVERYTHING, Damaged, Document, Filter
from cambium_index.keywords import analysis

Rows = NDArray[np.intp]

_PAIR_WEIGHT = 0.6  # of two query terms that stand side by side in a document too, against having both
_WRITER_BYTES = 100_000_000
_REMEMBERED_COUNTS = 20_000


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_integer_field("row", fast=True)
    builder.add_text_field("terms", tokenizer_name="whitespace", index_option="position")
    builder.add_text_field("words", tokenizer_name="whitespace", index_option="basic")  # unstemmed, for spelling
    builder.add_text_field("tags", tokenizer_name="whitespace", index_option="basic")
    builder.add_float_field("time", fast=True)
    return builder.build()


_SCHEMA = _schema()


class Analyzed(NamedTuple):
    """This is a document as tantivy takes it in."""

    fields: str  # a JSON object without its opening brace, so that the row can be put in front
    length: int  # in terms


def analyze(document: Document) -> Analyzed:
    text = " ".join((document.text, *document.asks, *document.topics, document.keywords))
    terms = analysis.terms(text)
    tags = [tag("key", document.key), *(tag("name", name.casefold().strip()) for name in document.names)]
    fields = {
        "terms": " ".join(terms),
        "words": " ".join(set(analysis.words(text))),
        "tags": " ".join([*tags, *(tag("label", label) for label in document.labels)]),
        "time": float(document.time),
    }
    return Analyzed(json.dumps(fields)[1:], len(terms))


def tag(kind: str, text: str) -> str:
    """Give the term that stands for a key, a name or a label. It is a hash, so that any text makes one short term."""
    return xxhash.xxh3_64_hexdigest(f"{kind} {text}".encode(errors="surrogatepass"))


class KeywordIndex:
    def __init__(self, index: tantivy.Index) -> None:
        index.config_reader(reload_policy="manual")
        self._searcher = index.searcher()
        self._size = self._searcher.num_docs
        self._counts: dict[tuple[str, Filter], int] = {}

    @classmethod
    def open(cls, folder: Path) -> "KeywordIndex":
        return cls(tantivy.Index.open(str(folder)))

    @classmethod
    def build(cls, documents: Iterable[Analyzed], folder: Path | None = None, avgdl: float = 0) -> "KeywordIndex":
        """Index documents in a folder, or in memory. With `avgdl`, it scores as an index of that mean length does."""
        index = tantivy.Index(_SCHEMA, str(folder) if folder else None)
        index.config_reader(reload_policy="manual")
        writer = index.writer(_WRITER_BYTES, 1)
        count = length = 0
        for count, document in enumerate(documents, 1):
            writer.add_json(f'{{"row": {count - 1}, {document.fields}')
            length += document.length
        if avgdl:  # tantivy takes the mean from its own documents, so some that match nothing make it up
            size = max(count, math.ceil(length / avgdl)) + 1
            for terms in ["- " * round(size * avgdl - length), *[""] * (size - count - 1)]:
                writer.add_json(json.dumps({"terms": terms}))
        writer.commit()
        writer.wait_merging_threads()
        return cls(index)

    def frequency(self, term: str, among: Filter = EVERYTHING) -> int:
        """Count the documents that have the term."""
        if (count := self._counts.get((term, among))) is None:
            count = self._searcher.doc_freq("terms", term)
            if count and among != EVERYTHING:
                count = self._search(_filtered(_term("terms", term), among), 1, count=True).count  # type: ignore[attr-defined]
            if len(self._counts) > _REMEMBERED_COUNTS:
                self._counts.clear()
            self._counts[term, among] = count
        return count

    def words(self, initial: str) -> list[tuple[str, int]]:
        """List the words that begin with a letter, each with the number of documents that use it."""
        return self._searcher.terms_with_prefix("words", initial)

    def tagged(self, tags: Iterable[str]) -> Rows:
        """Give the rows that have any of these tags."""
        counts = {name: count for name in tags if (count := self._searcher.doc_freq("tags", name))}
        if not counts:
            return np.empty(0, dtype=np.intp)
        return self._best(Query.term_set_query(_SCHEMA, "tags", list(counts)), sum(counts.values()))[0]

    def search(self, shares: Mapping[str, float], among: Filter, limit: int) -> tuple[Rows, NDArray[np.float32]]:
        """Give the best rows and their scores, best first. `shares` weigh the terms, in the query's order.

        The score is BM25+ (Lv and Zhai, 2011), in which having a term at all is worth as much as how often, with a
        bonus for adjacent pairs. A document of average length that has each term once, and no pair, scores 1.
        """
        clauses: list[Query] = []
        present = {term: count for term in shares if (count := self.frequency(term))}
        for term, count in present.items():
            idf = math.log1p((self._size - count + 0.5) / (count + 0.5))  # tantivy's own, which the boost replaces
            query, half = _term("terms", term, "freq"), shares[term] / 2
            clauses += Query.boost_query(query, half / idf), Query.const_score_query(query, half)
        for first, second in pairwise(shares):
            if first in present and second in present:
                bonus = _PAIR_WEIGHT * (shares[first] + shares[second]) / 2
                clauses.append(Query.const_score_query(Query.phrase_query(_SCHEMA, "terms", [first, second]), bonus))
        if not clauses:
            return np.empty(0, dtype=np.intp), np.empty(0, dtype=np.float32)
        query = Query.boolean_query([(Occur.Should, clause) for clause in clauses])
        return self._best(query if among == EVERYTHING else _filtered(query, among), limit)

    def _best(self, query: Query, limit: int) -> tuple[Rows, NDArray[np.float32]]:
        hits = self._search(query, limit, count=False).hits
        scores, addresses = zip(*hits, strict=True) if hits else ((), ())
        rows = self._searcher.fast_field_values("row", list(addresses))
        return np.array(rows, dtype=np.intp), np.array(scores, dtype=np.float32)

    def _search(self, query: Query, limit: int, *, count: bool) -> tantivy.SearchResult:
        try:
            return self._searcher.search(query, limit, count=count)
        except BaseException as error:  # a panic is no `Exception`, and would take the whole server down
            if type(error).__name__ not in ("PanicException", "ValueError"):
                raise
            raise Damaged(f"the keyword index failed: {error}") from error


def _term(field: str, term: str, detail: str = "basic") -> Query:
    return Query.term_query(_SCHEMA, field, term, index_option=detail)


def _any_tag(kind: str, texts: Iterable[str]) -> Query:
    return Query.boolean_query([(Occur.Should, _term("tags", tag(kind, text))) for text in texts])


def _filtered(query: Query, wanted: Filter) -> Query:
    needed: Sequence[Query] = [
        *(_any_tag("label", labels) for labels in wanted.choices),
        *([] if wanted.keys is None else [_any_tag("key", wanted.keys)]),
        *([] if wanted.since is None else [Query.range_query(_SCHEMA, "time", tantivy.FieldType.Float, wanted.since)]),
    ]
    clauses = [(Occur.Must, query), *((Occur.Must, Query.const_score_query(part, 0.0)) for part in needed)]
    return Query.boolean_query([*clauses, (Occur.MustNot, _any_tag("label", wanted.without))])
