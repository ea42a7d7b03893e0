"""This tells whether two documents say nearly the same, or the same with another value."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cambium_index.document import EVERYTHING, Document, Mode
from cambium_index.keywords import analysis
from cambium_index.serving.engine import Engine, View
from cambium_index.storage.corpus import Corpus
from cambium_index.vectors.passages import pieces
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
    """An outline is what is compared of a document."""

    weights: dict[str, float]  # of its claim's terms
    terms: set[str]  # of its whole text
    vector: Floats | None


def neighbours(engine: Engine, document: Document, claim: Claim) -> list[Likeness]:
    """Give the indexed documents nearest to one that is about to be stored, most alike first."""

    def nearest(view: View) -> list[Likeness]:
        corpus, encoder, _ = view
        parts, vector = pieces(document), None
        if engine.embedder:  # so that every process finds its vectors ready
            engine.embedder.embed(parts)
        if encoder:
            keys = np.array([piece.key for piece in parts[:_PASSAGES] if not piece.is_ask], dtype=np.uint64)
            vector = unit(encoder.cache.vectors(keys).sum(axis=0))
        new = outline(corpus, document, claim, vector)
        # A term that weighs 1 is in no document.
        rarest = sorted((entry for entry in new.weights.items() if entry[1] < 1), key=lambda entry: -entry[1])
        matched = corpus.matches(dict(rarest[:_SEARCHED_TERMS]), EVERYTHING, 2 * _CANDIDATES)[0]
        rows = set(matched[corpus.live[matched]][:_CANDIDATES].tolist())
        if vector is not None:
            rows.update(corpus.nearest(vector, [(corpus.pool(), _CANDIDATES)])[0])
        return [Likeness(corpus.key(row), signals(new, other)) for row, other in outlines(view, rows, claim).items()]

    return sorted(engine.read(nearest), key=lambda likeness: (-likeness.probability, likeness.key))


def outlines(view: View, wanted: set[int], claim: Claim) -> dict[int, Outline]:
    corpus, rows = view.corpus, np.array(sorted(wanted), dtype=np.intp)
    vectors = list(corpus.directions(rows, _PASSAGES)) if view.encoder else [None] * len(rows)
    found = zip(rows.tolist(), corpus.documents(rows), vectors, strict=True)
    return {row: outline(corpus, document, claim, vector) for row, document, vector in found}


def outline(corpus: Corpus, document: Document, claim: Claim, vector: Floats | None) -> Outline:
    weights = corpus.idf(claim(document.key)[:_CLAIM_CHARACTERS])
    words = {term: weight for term, weight in weights.items() if not term[:1].isdigit()}  # numbers are what changes
    return Outline(words or weights, set(analysis.terms(document.text[: 2 * _CLAIM_CHARACTERS])), vector)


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
