"""This finds the pairs of documents that are most alike: short sketches propose them, and `similarity` judges."""

import zlib
from itertools import chain

import numpy as np

from cambium_index.compare import similarity
from cambium_index.compare.similarity import Claim, Likeness
from cambium_index.document import Filter
from cambium_index.keywords.keyword_index import Rows
from cambium_index.serving.engine import Engine, View
from cambium_index.storage.corpus import Corpus
from cambium_models.vectors import Floats, unit

_SKETCH_WIDTH = 128
_NEWEST = 10_000  # documents that look for a twin, among all
_BLOCK = 256
_LEAST_JUDGED = 200


def likeliest(engine: Engine, claim: Claim, limit: int, among: Filter) -> list[tuple[str, str]]:
    """Give pairs of keys, the newer first; the most alike pair leads."""
    return engine.read(lambda view: _likeliest(view, claim, limit, among))


def _likeliest(view: View, claim: Claim, limit: int, among: Filter) -> list[tuple[str, str]]:
    corpus, encoder, _ = view
    ascending = np.flatnonzero(corpus.pool(among).mask)
    if len(ascending) < 2:
        return []
    order = np.lexsort((corpus.hashes[ascending], -corpus.times[ascending]))
    rows, sketches = ascending[order].tolist(), (_vector_sketches if encoder else _term_sketches)(ascending, corpus)
    proposed = [(rows[newer], rows[older]) for newer, older in _nearest(sketches[order], _LEAST_JUDGED + 2 * limit)]
    outlines = similarity.outlines(view, set(chain.from_iterable(proposed)), claim)
    judged = [
        (corpus.key(newer), Likeness(corpus.key(older), similarity.signals(outlines[newer], outlines[older])))
        for newer, older in proposed
    ]
    judged.sort(key=lambda pair: -pair[1].probability)
    return [(key, likeness.key) for key, likeness in judged if likeness.alike][:limit]


def _nearest(sketches: Floats, most: int) -> list[tuple[int, int]]:
    """Pair each place with its nearest later one, nearest pairs first."""
    found: list[tuple[float, int, int]] = []
    for start in range(0, min(len(sketches) - 1, _NEWEST), _BLOCK):
        block = sketches[start : min(start + _BLOCK, len(sketches) - 1)]
        cosines = block @ sketches[start:].T
        cosines[np.tril_indices(len(block))] = -np.inf
        places = range(start, start + len(block))
        found += zip((-cosines.max(axis=1)).tolist(), places, (cosines.argmax(axis=1) + start).tolist(), strict=True)
    return [(newer, older) for _, newer, older in sorted(found)[:most]]


def _vector_sketches(rows: Rows, corpus: Corpus) -> Floats:
    shape = corpus.vectors[0].codes.shape[1], _SKETCH_WIDTH
    projection = np.linalg.qr(np.random.default_rng(0).normal(size=shape))[0].astype(np.float32)
    blocks = (rows[start : start + 4_096] for start in range(0, len(rows), 4_096))
    return unit(np.concatenate([corpus.directions(block, 1) @ projection for block in blocks]))


def _term_sketches(rows: Rows, corpus: Corpus) -> Floats:
    """Each term adds its weight to one column, with a sign, so that collisions cancel out."""
    width = 2 * _SKETCH_WIDTH
    sketches = np.zeros((len(rows), width), dtype=np.float32)
    for place, document in enumerate(corpus.documents(rows)):
        sketch = [0.0] * width
        for term, weight in corpus.idf(document.text[:1_000]).items():
            sign, column = divmod(zlib.crc32(term.encode()) % (2 * width), width)
            sketch[column] += weight if sign else -weight
        sketches[place] = sketch
    return unit(sketches)
