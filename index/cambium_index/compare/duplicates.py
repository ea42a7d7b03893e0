"""The pairs of indexed documents that are most alike: short sketches propose them, and `similarity` judges."""

import zlib
from itertools import chain

import numpy as np

from cambium_index.compare import similarity
from cambium_index.compare.similarity import Claim, Likeness
from cambium_index.document import Document
from cambium_index.scoring.corpus import Corpus
from cambium_index.serving.engine import Engine
from cambium_index.vectors.vector_cache import VectorCache
from cambium_models.vectors import Floats, unit

_SKETCH_WIDTH = 128
_NEWEST = 10_000  # documents that look for a twin, among all
_BLOCK = 256
_LEAST_JUDGED = 200


def likeliest(engine: Engine, claim: Claim, limit: int) -> list[tuple[str, str]]:
    """Pairs of keys, the newer first; the most alike pair leads."""
    with engine.settled() as (encoder, _):
        corpus = engine.corpus
        documents = sorted(corpus.documents.values(), key=lambda document: (-document.time, document.key))
        if len(documents) < 2:
            return []
        cache = corpus.dense.cache if encoder and corpus.dense else None
        sketches = _vector_sketches(documents, cache) if cache else _term_sketches(documents, corpus)
    proposed = [(documents[newer], documents[older]) for newer, older in _nearest(sketches, _LEAST_JUDGED + 2 * limit)]
    with engine.settled() as (encoder, _):  # searches had their turn meanwhile, and may have moved the corpus on
        cache = corpus.dense.cache if encoder and corpus.dense else None
        outlines = {
            document.key: similarity.outline(corpus, document, claim, cache)
            for document in set(chain.from_iterable(proposed))
            if corpus.documents.get(corpus.rows.get(document.key, -1)) == document
        }
    judged = [
        (newer.key, Likeness(older.key, similarity.signals(outlines[newer.key], outlines[older.key])))
        for newer, older in proposed
        if newer.key in outlines and older.key in outlines
    ]
    judged.sort(key=lambda pair: -pair[1].probability)
    return [(key, likeness.key) for key, likeness in judged if likeness.alike][:limit]


def _nearest(sketches: Floats, most: int) -> list[tuple[int, int]]:
    """Each place with its nearest later one, nearest pairs first."""
    found: list[tuple[float, int, int]] = []
    for start in range(0, min(len(sketches) - 1, _NEWEST), _BLOCK):
        block = sketches[start : min(start + _BLOCK, len(sketches) - 1)]
        cosines = block @ sketches[start:].T
        cosines[np.tril_indices(len(block))] = -np.inf
        places = range(start, start + len(block))
        found += zip((-cosines.max(axis=1)).tolist(), places, (cosines.argmax(axis=1) + start).tolist(), strict=True)
    return [(newer, older) for _, newer, older in sorted(found)[:most]]


def _vector_sketches(documents: list[Document], cache: VectorCache) -> Floats:
    projection = np.linalg.qr(np.random.default_rng(0).normal(size=(cache.width, _SKETCH_WIDTH)))[0].astype(np.float32)
    openings = np.array([similarity.passage_slots(document, cache)[0] for document in documents], dtype=np.int32)
    blocks = np.array_split(openings, len(openings) // 4_096 + 1)
    return unit(np.concatenate([cache.vectors(block) @ projection for block in blocks]))


def _term_sketches(documents: list[Document], corpus: Corpus) -> Floats:
    """Each term adds its weight to one column, with a sign, so that collisions cancel out."""
    width = 2 * _SKETCH_WIDTH
    sketches = np.zeros((len(documents), width), dtype=np.float32)
    for row, document in enumerate(documents):
        sketch = [0.0] * width
        for term, weight in corpus.sparse.weights(document.text[:1_000]).items():
            sign, column = divmod(zlib.crc32(term.encode()) % (2 * width), width)
            sketch[column] += weight if sign else -weight
        sketches[row] = sketch
    return unit(sketches)
