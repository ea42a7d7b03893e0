"""Picks the part of a long text to show for a query."""

from cambium_index.document import Clues
from cambium_index.keywords import analysis
from cambium_index.vectors import passages

_NEAREST = 0.3  # what being nearest in meaning is worth, against having all of the terms


def best(text: str, clues: Clues) -> str:
    """The passage of a document's text that matched."""
    parts = passages.split(text)
    if len(parts) == 1:
        return parts[0]
    # Every passage is read under the heading, so its terms tell none from another.
    in_heading = set(analysis.terms(passages.heading(text)))
    total = sum(clues.terms.values()) or 1

    def score(place: int) -> float:
        shared = sorted((set(analysis.terms(parts[place])) & clues.terms.keys()) - in_heading)
        return sum(clues.terms[term] for term in shared) / total + _NEAREST * (place == clues.nearest_passage)

    return parts[max(range(len(parts)), key=score)]
