"""Answers a request with the calibration and the level that are in force for it."""

from dataclasses import replace

from cambium_index.document import Ranking
from cambium_index.scoring import manner, ranking
from cambium_index.scoring.corpus import Corpus
from cambium_index.scoring.evidence import QueryEncoder
from cambium_index.scoring.ranking import Request
from cambium_index.serving.calibrations import Calibrations
from cambium_index.serving.levels import Levels
from cambium_index.serving.model_loader import Ready

_FOREIGN = (
    "The query is not in English, the only language of this model, so recall is keyword-only. "
    "Set CAMBIUM_MODEL=multilingual."
)


def answer(
    corpus: Corpus,
    request: Request,
    ready: Ready | None,
    queries: QueryEncoder | None,
    calibrations: Calibrations,
    levels: Levels,
) -> Ranking:
    """`queries` encodes for the model that is `ready`."""
    # To an English model, all text in another language sounds alike.
    foreign = bool(ready and ready.encoder.profile.english_only and manner.is_foreign(request.query))
    if foreign:
        ready, request = None, replace(request, query=manner.without_foreign_fillers(request.query))
    encoder = ready.encoder if ready else None
    found = ranking.rank(
        corpus,
        request,
        queries if ready else None,
        calibrations.in_force(ready),
        levels.of(corpus, encoder, request.wanted.without),
    )
    return replace(found, warnings=(*found.warnings, _FOREIGN)) if foreign else found
