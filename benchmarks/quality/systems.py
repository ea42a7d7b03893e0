"""These are the systems that are compared: Cambium, and the two stacks that peers ship."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks import repo_docs
from benchmarks.datasets import Dataset
from benchmarks.scratch import MODEL_CACHE, WORK, Scratch, scratch_project
from cambium.notes.items import ScopedItem
from cambium.recall import evaluation
from cambium.recall.labelled_queries import LabelledQuery
from cambium.runtime.call import Call, no_progress
from cambium.runtime.documents import document
from cambium_index.document import EVERYTHING, Document
from cambium_index.storage.corpus import Corpus
from cambium_index.tuning.metrics import Outcome
from cambium_index.vectors.embeddings import Embedder
from cambium_index.vectors.passages import Piece, text_key
from cambium_models.compiling import compiler
from cambium_models.profiles import MINILM, NO_MODEL, Profile
from cambium_models.running.encoder import ProfileEncoder
from cambium_models.vectors import Floats

BM25, MINILM_CUT_OFF, OURS = "BM25", "MiniLM, fixed cut-off", "Cambium"
FALSE_RATE = 0.10
RATES = (FALSE_RATE, 0.05, 0.02)
_DEPTH = 10

Scored = list[tuple[str, float]]  # best first


def ours(scratch: Scratch, dataset: Dataset) -> list[Outcome]:
    """Ask through the tool's own code, in a real clone."""
    scratch.hold(dataset.items)
    call = Call(scratch.session)
    return [evaluation.outcome(call, query) for query in dataset.queries]


@contextmanager
def following(project: repo_docs.Project, model: str) -> Iterator[tuple[Scratch, Dataset]]:
    """Open a real clone that follows a project's pages, with the vectors that earlier runs made."""
    with scratch_project(model) as scratch:
        project.write_repository(scratch.clone)
        items = repo_docs.sections(scratch)
        if model != NO_MODEL:
            scratch.engine.wait_for_model(no_progress).spare = sys.maxsize
            scratch.engine.embed_all(no_progress)
        yield scratch, Dataset(project.name, tuple(items), tuple(query.labelled(items) for query in project.queries))


def baselines(dataset: Dataset) -> dict[str, list[Outcome]]:
    """Ask the peers' stacks. They have no threshold of their own; `at_best_cut_off` gives them one."""
    corpus = Corpus.of(_documents(dataset))

    def by_keyword(query: str) -> Scored:
        rows, scores = corpus.matches(corpus.idf(query), EVERYTHING, _DEPTH)
        return list(zip(map(corpus.key, rows.tolist()), scores.tolist(), strict=True))

    searches = {BM25: by_keyword, MINILM_CUT_OFF: _minilm_search(dataset)}
    return {name: [_outcome(q, search(q.text)) for q in dataset.queries] for name, search in searches.items()}


def at_best_cut_off(outcomes: Sequence[Outcome], false_rate: float) -> list[Outcome]:
    """Answering above the lowest cut-off that keeps to the rate, chosen in hindsight on these very queries."""
    scores = sorted((outcome.confidence for outcome in outcomes if not outcome.relevant), reverse=True)
    cut_off = scores[int(false_rate * len(scores))] if scores else -np.inf
    return [replace(outcome, answered=outcome.confidence > cut_off) for outcome in outcomes]


def _documents(dataset: Dataset) -> list[Document]:
    return [document(ScopedItem("local", item)) for item in dataset.items]


@cache
def _minilm() -> Embedder:
    compiler.prepare(MINILM, MODEL_CACHE, print)
    return Embedder(ProfileEncoder(Profile("baseline", (MINILM,)), MODEL_CACHE, centred=False), WORK / "baseline")


def _minilm_vectors(texts: list[str]) -> Floats:
    pieces = [Piece(text_key(text, False), text, False) for text in texts]
    _minilm().embed(pieces)
    return _minilm().cache.vectors(np.array([piece.key for piece in pieces], dtype=np.uint64))


def _minilm_search(dataset: Dataset) -> Callable[[str], Scored]:
    """Use the model as is usual: its own vectors, one for each whole item, and here one for each ask too."""
    documents = _documents(dataset)
    texts = [[found.text, *found.asks] for found in documents]
    matrix = _minilm_vectors([text for group in texts for text in group])
    starts = np.cumsum([0, *map(len, texts)])[:-1]

    def search(query: str) -> Scored:
        cosines = np.maximum.reduceat(matrix @ _minilm_vectors([query])[0], starts)
        return [(documents[place].key, float(cosines[place])) for place in np.argsort(-cosines)[:_DEPTH]]

    return search


def _outcome(query: LabelledQuery, scored: Scored) -> Outcome:
    top = scored[0][1] if scored else 0.0
    return Outcome([key for key, _ in scored], top, True, query.relevant, query.kind, query.group)
