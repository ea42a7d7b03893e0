"""Picks the part of a long text to show for a query."""

from collections.abc import Mapping

import numpy as np

from cambium_index.keywords import analysis
from cambium_index.vectors import passages
from cambium_index.vectors.dense import passage_piece
from cambium_index.vectors.embedder import Embedder

_COVERAGE_WEIGHT = 0.5  # against a cosine
_MOST_EMBEDDED = 8


def best(
    text: str, topics: tuple[str, ...], term_weights: Mapping[str, float], query: str, embedder: Embedder | None
) -> str:
    """The passage that matches best. The text need not be a whole document, nor be indexed."""
    parts = passages.split(text)
    total = max(sum(term_weights.values()), 1e-6)
    coverage = [sum(term_weights.get(term, 0) for term in set(analysis.terms(part))) / total for part in parts]
    scores = _COVERAGE_WEIGHT * np.array(coverage)
    if embedder:
        # Most passages were embedded with their document; those that it cut differently are done now.
        wanted = [passage_piece(part, topics) for part in parts]
        cache = embedder.cache
        lacking = [wanted[place] for place in np.argsort(-scores) if wanted[place].key not in cache.slots]
        embedder.embed(lacking[:_MOST_EMBEDDED])
        vector = cache.padded(embedder.encoder.query(query))
        for place, piece in enumerate(wanted):
            if (slot := cache.slots.get(piece.key)) is not None:
                scores[place] += cache.vectors([slot])[0] @ vector
    return parts[int(np.argmax(scores))]
