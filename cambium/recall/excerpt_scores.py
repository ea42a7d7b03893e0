"""This scores each piece of a hit's text by how likely it is to hold the answer. It is slow to import."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cambium.recall import excerpt_pieces
from cambium_index.document import Clues
from cambium_index.keywords import analysis
from cambium_index.vectors import passages

# These add up to the log of a piece's chance, per character, of holding the answer. They come from a conditional
# logistic regression on the quotes of the projects that `benchmarks.replies` calls tuned, and matter little singly.
_COSINE = 7.0
_TERMS = 1.6  # for the weight of the query's terms that it has, as a share of the most that a piece of its hit has
_LOG_RANK = -0.8
_LOG_POSITION = -0.35
_LOG_LENGTH = -0.5
_SHORTEST = 60  # characters: a shorter piece gains nothing by its length

Scores = NDArray[np.float64]


class Layout:
    """A layout is all that scoring needs to know of an item's texts whatever the query, so it can be cached."""

    def __init__(self, texts: tuple[str, ...], skipped: int, longest: int) -> None:
        """The first `skipped` characters are headings that are shown elsewhere."""
        self.text = text = "\n".join(texts)
        self.pieces: list[excerpt_pieces.Piece] = []
        self.fields: list[int] = []  # for each piece, the place of its text
        end = -1
        for field, part in enumerate(texts):
            start, end = end + 1 if field else skipped, end + 1 + len(part)
            self.pieces += excerpt_pieces.split(text, start, end, longest, len(self.pieces))
            self.fields += [field] * (len(self.pieces) - len(self.fields))
        self.heading = "" if skipped else passages.heading(texts[0])
        starts, ends = np.array([piece[:2] for piece in self.pieces], int).reshape(-1, 2).T
        self._middles = (starts + ends) / 2
        self._priors = _LOG_LENGTH * np.log(np.maximum(ends - starts, _SHORTEST))
        self._priors += _LOG_POSITION * np.log1p(np.arange(len(starts)))
        self._postings: dict[str, list[int]] = {}
        # A heading says nothing by itself, so it comes only with the piece under it.
        first = int(bool(self.heading) and len(starts) > 1 and "\n" not in text[starts[0] : ends[0]])
        if first:
            self._priors[0] = -np.inf
            self.pieces[1] = self.pieces[1]._replace(shown_with=(0, *self.pieces[1].shown_with))
        for place, piece in enumerate(self.pieces[first:], first):
            for term in set(analysis.terms(text[piece.start : piece.end])):
                self._postings.setdefault(term, []).append(place)

    def scores(self, clues: Clues, rank: int) -> tuple[Scores, int]:
        """Return each piece's score, and the place of the best piece among those with the rarest matching term."""
        matched = [(weight, self._postings[term]) for term, weight in clues.terms.items() if term in self._postings]
        weights = [0.0] * len(self.pieces)
        for weight, places in matched:
            for place in places:
                weights[place] += weight
        scores = np.multiply(weights, _TERMS / (max(weights) or 1)) + (self._priors + _LOG_RANK * math.log1p(rank))
        if clues.passages:
            middles = [(passage.start + passage.end) / 2 for passage in clues.passages]
            cosines = [_COSINE * passage.guess_similarity for passage in clues.passages]
            scores += np.interp(self._middles, middles, cosines)
        return scores, max(max(matched)[1] if matched else range(len(weights)), key=scores.__getitem__)


layout_of = lru_cache(maxsize=512)(Layout)


def best_first(scores: list[Scores]) -> list[int]:
    """Order the pieces of several hits, which are numbered through from the first hit to the last."""
    return list(np.argsort(-np.concatenate(scores), kind="stable").tolist())
