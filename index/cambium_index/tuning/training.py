"""Turns labelled projects into cases: stores of several sizes, in which all, some or none of the notes have asks."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import cycle

from cambium_index.document import Document
from cambium_index.scoring.corpus import Corpus
from cambium_index.scoring.evidence import gather
from cambium_index.tuning.fitting import Case
from cambium_index.vectors.dense import pieces
from cambium_index.vectors.vector_cache import VectorCache
from cambium_models.calibration import AskCover
from cambium_models.examples import Project, Query
from cambium_models.running.encoder import Encoder
from cambium_models.vectors import Floats

COVERS: tuple[AskCover, ...] = ("none", "some", "all")
_SMALL_STORES = (1,) * 24 + (4,) * 6 + (16,) * 3
_PROJECTS_POOLED = 4
_UNANSWERABLE_TO_ANSWERABLE = 2 / 3  # as in the whole set: the mix that the probabilities are true for


class Bench:
    """Builds throwaway stores that share their vectors, and encodes each query once."""

    def __init__(self, encoder: Encoder, vectors: VectorCache | None = None) -> None:
        self._encoder = encoder
        self._vectors = vectors or VectorCache(None, encoder.width)
        self._query = cache(encoder.query)

    def start_query(self, text: str) -> Callable[[], Floats]:
        return lambda: self._query(text)

    def knows(self, word: str) -> bool:
        return self._encoder.knows(word)

    def corpus(self, documents: Sequence[Document]) -> Corpus:
        self._vectors.refresh()
        wanted = (piece for document in documents for piece in pieces(document))
        missing = {piece.key: (piece.text, piece.is_ask) for piece in wanted if piece.key not in self._vectors.slots}
        if missing:
            self._vectors.add(list(missing), self._encoder.texts(list(missing.values())))
        return Corpus(documents, self._vectors)


def store_cases(
    documents: Sequence[Document], queries: Iterable[tuple[Query, str]], bench: Bench | None, cover: AskCover
) -> Iterator[Case]:
    """Each query comes with its group. With no bench, these are the cases of keyword-only mode."""
    corpus = bench.corpus(documents) if bench else Corpus(documents)
    for query, group in queries:
        relevant = frozenset(key for key in query["relevant"] if key in corpus.rows)
        yield Case(gather(corpus, query["text"], bench), relevant, group, cover)


def project_cases(projects: Sequence[Project], bench: Bench | None) -> Iterator[Case]:
    for cover in COVERS:
        for project in projects:
            documents = _documents(project, cover)
            yield from store_cases(documents, _queries(project), bench, cover)
            yield from _small_store_cases(project, documents, bench, cover)
        for start in range(0, len(projects), _PROJECTS_POOLED):
            pool = projects[start : start + _PROJECTS_POOLED]
            documents = [document for project in pool for document in _documents(project, cover)]
            yield from store_cases(documents, [query for project in pool for query in _queries(project)], bench, cover)


def _small_store_cases(
    project: Project, documents: list[Document], bench: Bench | None, cover: AskCover
) -> Iterator[Case]:
    chance = random.Random(project["name"] + cover)
    stores = [chance.sample(documents, size) for size in _SMALL_STORES]
    # Chance seldom makes a young store whose few notes all answer one question.
    several = [query["relevant"] for query in project["queries"] if len(query["relevant"]) > 1]
    stores += [[document for document in documents if document.key in keys] for keys in several]
    for chosen in stores:
        keys = {document.key for document in chosen}
        answerable = [entry for entry in _queries(project) if keys.intersection(entry[0]["relevant"])]
        others = [entry for entry in _queries(project) if entry not in answerable]
        unanswerable = chance.sample(others, round(len(answerable) * _UNANSWERABLE_TO_ANSWERABLE))
        yield from store_cases(chosen, answerable + unanswerable, bench, cover)


def _queries(project: Project) -> list[tuple[Query, str]]:
    return [(query, project["name"]) for query in project["queries"]]


def _documents(project: Project, cover: AskCover) -> list[Document]:
    kept = cycle({"none": [0], "some": [0, 3, 0, 1], "all": [3]}[cover])  # feedback leaves notes with a single ask
    return [
        Document(
            note["id"],
            note["text"],
            tuple(note["asks"][: next(kept)]),
            note["keywords"],
            tuple(note["topics"]),
        )
        for note in project["notes"]
    ]
