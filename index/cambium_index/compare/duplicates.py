"""The pairs of indexed documents that are most alike: short sketches propose them, and `similarity` judges."""

import zlib
from itertools import chain

import numpy as np

from cambium_index.compare import similarity
from cambium_index.compare.similarity import Claim, Likeness
from cambium_index.document import Filter
from cambium_index.scoring.corpus import Corpus
from cambium_index.serving.engine import Engine, View
from cambium_index.vectors.dense import DenseLeg
from cambium_models.vectors import Floats, unit

_SKETCH_WIDTH = 128
_NEWEST = 10_000  # documents that look for a twin, among all
_BLOCK = 256
_LEAST_JUDGED = 200


def likeliest(engine: Engine, claim: Claim, limit: int, among: Filter) -> list[tuple[str, str]]:
    """Pairs of keys, the newer first; the most alike pair leads."""
    return engine.read(lambda view: _likeliest(view, claim, limit, among))


def _likeliest(view: View, claim: Claim, limit: int, among: Filter) -> list[tuple[str, str]]:
    corpus, encoder, _ = view
    times = corpus.documents.times.tolist()
    allowed = corpus.allowed(among)
    wanted = corpus.documents if allowed is None else np.flatnonzero(allowed).tolist()
    rows = sorted(wanted, key=lambda row: (-times[row], corpus.key_of(row)))
    if len(rows) < 2:
        return []
    sketches = _vector_sketches(rows, corpus.dense) if encoder and corpus.dense else _term_sketches(rows, corpus)
    proposed = [(rows[newer], rows[older]) for newer, older in _nearest(sketches, _LEAST_JUDGED + 2 * limit)]
    outlines = {row: similarity.outline_of(view, row, claim) for row in set(chain.from_iterable(proposed))}
    judged = [
        (corpus.key_of(newer), Likeness(corpus.key_of(older), similarity.signals(outlines[newer], outlines[older])))
        for newer, older in proposed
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


def _vector_sketches(rows: list[int], dense: DenseLeg) -> Floats:
    shape = dense.cache.width, _SKETCH_WIDTH
    projection = np.linalg.qr(np.random.default_rng(0).normal(size=shape))[0].astype(np.float32)
    blocks = (rows[start : start + 4_096] for start in range(0, len(rows), 4_096))
    return unit(np.concatenate([dense.row_vectors(block, 1) @ projection for block in blocks]))


def _term_sketches(rows: list[int], corpus: Corpus) -> Floats:
    """Each term adds its weight to one column, with a sign, so that collisions cancel out."""
    width = 2 * _SKETCH_WIDTH
    sketches = np.zeros((len(rows), width), dtype=np.float32)
    for place, row in enumerate(rows):
        sketch = [0.0] * width
        for term, weight in corpus.sparse.weights(corpus.documents[row].text[:1_000]).items():
            sign, column = divmod(zlib.crc32(term.encode()) % (2 * width), width)
            sketch[column] += weight if sign else -weight
        sketches[place] = sketch
    return unit(sketches)
