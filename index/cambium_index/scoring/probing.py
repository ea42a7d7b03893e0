"""A store's level, which its threshold follows: how well a wrong item can match a question in it.

No labels are needed for that. An item's heading is a question that only this item answers, so with the item left
out, whatever scores best is a wrong hit.
"""

import re
from collections.abc import Sequence

import numpy as np

from cambium_index.document import EVERYTHING, Filter
from cambium_index.scoring import evidence
from cambium_index.scoring.corpus import Corpus
from cambium_index.scoring.evidence import QueryEncoder
from cambium_index.vectors import passages

PROBES = 32
_LONGEST_PROBE = 200  # characters
_SENTENCE_END = re.compile(r"(?<=[.!?])\s")
_QUANTILES = np.linspace(0.55, 0.9, 8)  # high, so that a store's crowded part counts; several, to steady the figure
_FEW = 4  # so many documents say little about their store


def level(corpus: Corpus, rows: Sequence[int], encoder: QueryEncoder | None, among: Filter = EVERYTHING) -> float:
    texts = [corpus.documents[row].text for row in rows]
    probes = [evidence.ask(corpus, _probe(text), encoder, correct=False) for text in texts]
    best_wrong = [_best_other(corpus, probe, text, among) for probe, text in zip(probes, texts, strict=True)]
    if not best_wrong:
        return 0.0
    size = corpus.count(among)
    return round(float(np.quantile(best_wrong, _QUANTILES).mean()) * size / (size + _FEW), 3)


def _probe(text: str) -> str:
    return passages.heading(text) or _SENTENCE_END.split(text.strip()[:_LONGEST_PROBE])[0]


def _best_other(corpus: Corpus, probe: evidence.Asked, own_text: str, among: Filter) -> float:
    """A copy of the item is no wrong hit."""
    found = evidence.gather(corpus, probe, wanted=among)
    scores = evidence.likeness(found.signals)
    for place in np.argsort(-scores, kind="stable"):
        if found.is_rival[place] and corpus.documents[corpus.rows[found.keys[place]]].text != own_text:
            return float(scores[place])
    return 0.0
