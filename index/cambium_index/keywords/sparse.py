"""The keyword leg: tantivy finds the candidates by BM25, and they are scored again on exact statistics.

Tantivy keeps deleted documents in its statistics until a merge, so its own scores depend on the order of past
edits. Its index is in this process's memory, so there is nothing to lock; only the analysis is kept on disk.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import tantivy
from tantivy import Occur, Query

from cambium_index.document import Document, Filter
from cambium_index.keywords import analysis, keyword_file
from cambium_index.keywords.keyword_file import Analysed
from cambium_index.keywords.spelling import Speller

_K1 = 1.2
_B = 0.75
_UNSEEN_DOCUMENTS = 20  # added to the count, so that a word in a store of one note can still be rare
_USUAL_LENGTH = 50
_RARITY = 1.25  # beside a vector leg, which has the gist, rare terms are worth a little more than in plain BM25
_MOST_QUERY_TERMS = 64


class Match(NamedTuple):
    """How a document matches a query's terms. Each number is a share of the terms' total weight."""

    bm25: float
    coverage: float  # of the terms that it has at all
    pairs: float  # of those that stand side by side in it, as they do in the query
    counts: list[int]


class SparseLeg:
    def __init__(self) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_integer_field("row", indexed=True, fast=True)
        builder.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
        builder.add_text_field("labels", tokenizer_name="raw", index_option="basic")
        builder.add_float_field("time", indexed=True, fast=True)
        self._schema = builder.build()
        self._index = tantivy.Index(self._schema)
        self._index.config_reader(reload_policy="manual")
        self._searcher = self._index.searcher()
        # Kept open, so that segments merge in the background. Closing it would make some recall wait for a merge.
        self._writer = self._index.writer(15_000_000, 1)
        self._texts: dict[int, Analysed] = {}  # by row
        self._frequencies: Counter[str] = Counter()
        self._total_length = 0
        self.speller = Speller()

    def update(self, added: Mapping[int, Document], removed: Mapping[int, Document]) -> None:
        for row, document in removed.items():
            self._uncount(_keyword_text(document), self._texts.pop(row))
            self._writer.delete_documents_by_term("row", row)
        for row, document in added.items():
            if row not in self._texts:
                self._texts[row] = self._count(_keyword_text(document))
            terms = self._texts[row].spaced
            fields = {"row": row, "terms": terms, "labels": list(document.labels), "time": document.time}
            self._writer.add_document(tantivy.Document.from_dict(fields, self._schema))
        self._writer.commit()
        self._index.reload()
        self._searcher = self._index.searcher()

    def restore(self, path: Path, documents: Mapping[int, Document]) -> int:
        """Ahead of an empty leg's first update, take what the file knows of its documents. Counts those it spares."""
        rows = {document.key: row for row, document in documents.items()}

        def row_of(key: str, text: str) -> int | None:
            return rows[key] if key in rows and _keyword_text(documents[rows[key]]) == text else None

        if (saved := keyword_file.read(path, row_of)) is None or len(saved.outdated) >= len(saved.current):
            return 0
        self._texts, self._frequencies = saved.current, Counter(saved.frequencies)
        self.speller = Speller(saved.word_uses)
        for text, analysed in saved.outdated:
            self._uncount(text, analysed)
        self._total_length = sum(analysed.length for analysed in self._texts.values())
        return len(saved.current) - len(saved.outdated)

    def save(self, path: Path, documents: Mapping[int, Document]) -> None:
        lines = ((document.key, _keyword_text(document), self._texts[row]) for row, document in documents.items())
        keyword_file.write(path, +self._frequencies, +self.speller.uses, lines)

    def has_word(self, word: str) -> bool:
        return all(self._frequencies[term] for term in analysis.terms(word))

    def weights(self, query: str) -> dict[str, float]:
        """Each term's inverse document frequency, scaled so that a term in no document has 1."""
        count = len(self._texts) + _UNSEEN_DOCUMENTS
        most = math.log((count + 1) / 0.5)
        weights = {
            term: (math.log((count + 1) / (self._frequencies[term] + 0.5)) / most) ** _RARITY
            for term in analysis.terms(query)
        }
        if len(weights) > _MOST_QUERY_TERMS:  # a pasted log: keep its rarest terms that can match
            kept = sorted(weights, key=lambda term: (not self._frequencies[term], -weights[term]))
            return {term: weights[term] for term in kept[:_MOST_QUERY_TERMS]}
        return weights

    def candidates(self, terms: Iterable[str], wanted: Filter, limit: int) -> list[int]:
        clauses = [
            (Occur.Should, Query.term_query(self._schema, "terms", term, index_option="freq"))
            for term in terms
            if self._frequencies[term]
        ]
        if not clauses:
            return []
        query = Query.boolean_query(clauses)
        if wanted:
            filters = [(Occur.Must, Query.const_score_query(part, 0.0)) for part in self._filter_queries(wanted)]
            query = Query.boolean_query([(Occur.Must, query), *filters])
        hits = self._searcher.search(query, limit, count=False).hits
        rows = self._searcher.fast_field_values("row", [address for _, address in hits])
        return [int(row) for row in rows if row is not None]

    def best(
        self, weights: Mapping[str, float], wanted: Filter, limit: int, key_of: Callable[[int], str]
    ) -> dict[int, Match]:
        """The rows with the highest exact scores; keys settle ties."""
        matches = self.match(self.candidates(weights, wanted, limit * 2), weights)
        return dict(sorted(matches.items(), key=lambda entry: (-entry[1].bm25, key_of(entry[0])))[:limit])

    def match(self, rows: Iterable[int], weights: Mapping[str, float]) -> dict[int, Match]:
        needles = [f" {term} " for term in weights]
        total = sum(weights.values())
        shares = [weight / total for weight in weights.values()]
        usual = (self._total_length + _USUAL_LENGTH) / (len(self._texts) + 1)
        matches = {}
        for row in rows:
            spaced, length = self._texts[row]
            counts = list(map(spaced.count, needles))
            damping = _K1 * (1 - _B + _B * length / usual)
            bm25 = coverage = pairs = 0.0
            for place in compress(range(len(counts)), counts):
                bm25 += shares[place] * counts[place] * (_K1 + 1) / (counts[place] + damping)
                coverage += shares[place]
                if place and counts[place - 1]:
                    left, right = needles[place - 1 : place + 1]
                    if left + right in spaced or right + left in spaced:
                        pairs += (shares[place - 1] + shares[place]) / 2
            matches[row] = Match(bm25, coverage, pairs, counts)
        return matches

    def _count(self, text: str) -> Analysed:
        terms = analysis.terms(text)
        self._frequencies.update(set(terms))
        self._total_length += len(terms)
        self.speller.add(text)
        return Analysed(f" {'  '.join(terms)} ", len(terms))

    def _uncount(self, text: str, analysed: Analysed) -> None:
        self._frequencies.subtract(set(analysed.spaced.split()))
        self._total_length -= analysed.length
        self.speller.remove(text)

    def _filter_queries(self, wanted: Filter) -> list[Query]:
        parts = [Query.term_set_query(self._schema, "labels", list(labels)) for labels in wanted.choices]
        if wanted.since is not None:
            parts.append(Query.range_query(self._schema, "time", tantivy.FieldType.Float, wanted.since, math.inf))
        return parts


def _keyword_text(document: Document) -> str:
    return " ".join((document.text, *document.asks, *document.topics, document.keywords))
