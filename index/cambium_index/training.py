"""Turns labelled projects into cases: stores of several sizes, in which all, some or none of the notes have asks."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from cambium_index.corpus import Corpus
from cambium_index.dense import pieces
from cambium_index.document import Document
from cambium_index.evidence import gather
from cambium_index.fitting import Case
from cambium_index.vector_cache import VectorCache
from cambium_models.calibration import AskCover
from cambium_models.encoder import Encoder
from cambium_models.examples import Project
from cambium_models.vectors import Floats

COVERS: tuple[AskCover, ...] = ("none", "some", "all")


class Bench:
    """Builds throwaway stores that share their vectors, and encodes each query once."""

    def __init__(self, encoder: Encoder, vectors: VectorCache | None = None) -> None:
        self.encoder = encoder
        self.knows = cache(encoder.knows)
        self._vectors = vectors or VectorCache(None, encoder.width)
        self._query = cache(encoder.query)

    def start_query(self, text: str) -> Callable[[], Floats]:
        return lambda: self._query(text)

    def corpus(self, documents: Sequence[Document]) -> Corpus:
        self._vectors.refresh()
        missing = {
            piece.key: piece
            for document in documents
            for piece in pieces(document)
            if piece.key not in self._vectors.slots
        }
        if missing:
            self._vectors.add(
                list(missing), self.encoder.texts([(piece.text, piece.is_ask) for piece in missing.values()])
            )
        return Corpus(documents, self._vectors)


def documents_of(project: Project) -> list[Document]:
    return [Document(note["id"], note["text"], tuple(note["asks"]), note["keywords"]) for note in project["notes"]]


def with_cover(documents: Iterable[Document], cover: AskCover) -> list[Document]:
    """Every second document keeps its asks for "some"."""
    keeps = {"none": (), "some": (0,), "all": (0, 1)}[cover]
    return [document if place % 2 in keeps else replace(document, asks=()) for place, document in enumerate(documents)]


def project_cases(projects: Sequence[Project], bench: Bench | None) -> Iterator[Case]:
    """With no bench, the cases of keyword-only mode."""
    for cover in COVERS:
        for project in projects:
            documents = with_cover(documents_of(project), cover)
            corpus = bench.corpus(documents) if bench else Corpus(documents)
            for query in project["queries"]:
                yield Case(gather(corpus, query["text"], bench), frozenset(query["relevant"]), project["name"], cover)
            chance = random.Random(project["name"] + cover)
            for size in (1, 1, 1, 1, 3, 3, 10, 10):
                chosen = chance.sample(documents, size)
                corpus = bench.corpus(chosen) if bench else Corpus(chosen)
                keys = {document.key for document in chosen}
                answerable = [query for query in project["queries"] if keys & set(query["relevant"])]
                others = chance.sample(
                    [query for query in project["queries"] if not query["relevant"]], len(answerable)
                )
                for query in answerable + others:
                    relevant = frozenset(keys & set(query["relevant"]))
                    yield Case(
                        gather(corpus, query["text"], bench), relevant, project["name"], cover, sets_threshold=False
                    )
