"""Whether two documents say nearly the same, or the same with another value."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cambium_index.document import EVERYTHING, Document, Mode
from cambium_index.keywords import analysis
from cambium_index.scoring.corpus import Corpus
from cambium_index.serving.engine import Engine, View
from cambium_index.vectors.dense import pieces
from cambium_index.vectors.embedder import Embedder
from cambium_models.vectors import Floats, unit

Claim = Callable[[str], str]  # by key: the part of a document's text that states its point
Signals = dict[str, float]

_CANDIDATES = 5  # from each leg
_PASSAGES = 4  # a long document is judged by its opening
_CLAIM_CHARACTERS = 2_000
_SEARCHED_TERMS = 12
_AMPLE_WEIGHT = 10.0  # of shared terms; long texts share more than this by chance

# Log-odds, from `python -m benchmarks.similar --fit default`.
WEIGHTS: dict[Mode, Signals] = {
    "hybrid": {"bias": -16.3, "cosine": 16.04, "least_cover": 9.37, "most_cover": 6.28, "shared": 1.28},
    "keyword": {"bias": -10.91, "least_cover": 17.48, "most_cover": 10.35, "shared": 1.04},
}


@dataclass(frozen=True)
class Likeness:
    key: str
    signals: Signals = field(repr=False)

    @property
    def probability(self) -> float:
        weights = WEIGHTS["hybrid" if "cosine" in self.signals else "keyword"]
        return 1 / (1 + math.exp(-sum(weight * self.signals[name] for name, weight in weights.items())))

    @property
    def alike(self) -> bool:
        return self.probability > 0.5


@dataclass(frozen=True)
class Outline:
    """What is compared of a document."""

    weights: dict[str, float]  # of its claim's terms
    terms: set[str]  # of its whole text
    vector: Floats | None


def neighbours(engine: Engine, document: Document, claim: Claim) -> list[Likeness]:
    """The indexed documents nearest to one that is about to be stored, most alike first. It is embedded here."""

    def nearest(view: View) -> list[Likeness]:
        corpus, encoder, _ = view
        dense = corpus.dense if encoder else None
        engine.preload(document)
        new = outline(corpus, document, claim, _opening(engine.embedder, document) if dense else None)
        # A term that weighs 1 is in no document.
        rarest = sorted((term for term in new.weights if new.weights[term] < 1), key=lambda term: -new.weights[term])
        rows = set(corpus.sparse.candidates(rarest[:_SEARCHED_TERMS], EVERYTHING, _CANDIDATES))
        if dense and new.vector is not None and len(corpus):
            rows.update(dense.candidates(new.vector, None, _CANDIDATES))
        return [Likeness(corpus.key_of(row), signals(new, outline_of(view, row, claim))) for row in rows]

    return sorted(engine.read(nearest), key=lambda likeness: (-likeness.probability, likeness.key))


def outline_of(view: View, row: int, claim: Claim) -> Outline:
    corpus, encoder, _ = view
    vector = corpus.dense.row_vectors([row], _PASSAGES)[0] if encoder and corpus.dense else None
    return outline(corpus, corpus.documents[row], claim, vector)


def outline(corpus: Corpus, document: Document, claim: Claim, vector: Floats | None) -> Outline:
    weights = corpus.sparse.weights(claim(document.key)[:_CLAIM_CHARACTERS])
    words = {term: weight for term, weight in weights.items() if not term[:1].isdigit()}  # numbers are what changes
    return Outline(words or weights, set(analysis.terms(document.text[: 2 * _CLAIM_CHARACTERS])), vector)


def _opening(embedder: Embedder | None, document: Document) -> Floats | None:
    """None if another thread has just compacted the vectors, and so dropped these."""
    if embedder is None:
        return None
    cache = embedder.cache
    slots = [cache.slots.get(piece.key, -1) for piece in pieces(document)[:_PASSAGES] if not piece.is_ask]
    return None if -1 in slots else unit(cache.vectors(slots).sum(axis=0))


def signals(first: Outline, second: Outline) -> Signals:
    """A cover is the share of one claim's term weight that the other text has."""
    shared = _shared(first, second), _shared(second, first)
    covers = shared[0] / (sum(first.weights.values()) or 1), shared[1] / (sum(second.weights.values()) or 1)
    found = {
        "bias": 1.0,
        "least_cover": min(covers),
        "most_cover": max(covers),
        "shared": math.log1p(min(*shared, _AMPLE_WEIGHT)),
    }
    if first.vector is not None and second.vector is not None:
        found["cosine"] = float(np.dot(first.vector, second.vector))
    return found


def _shared(claiming: Outline, other: Outline) -> float:
    return sum(weight for term, weight in claiming.weights.items() if term in other.terms)
