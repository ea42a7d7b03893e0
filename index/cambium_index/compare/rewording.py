"""This tells whether a query asks again what another asked, of a document that did not answer it."""

import math

from cambium_index.keywords.analysis import terms
from cambium_index.serving.engine import Engine

# Chosen by eye with the default model, where questions that differ in one telling word reach a cosine of 0.8.
_SAME_MEANING = 0.85
_NEAR_MEANING = 0.7
_NEAR_WORDS = 0.6
_NEARLY_ALL_WORDS = 0.85
_FILLER = frozenset(terms("use need know tell want like way find show exactly actually currently now right quick"))
# The stemmer knows no irregular verbs.
_PAST = terms("kept sent built ran made held lost broken broke written wrote took taken paid stuck hung")
_INFINITIVES = terms("keep send build run make hold lose break break write write take take pay stick hang")
_PRESENT = dict(zip(_PAST, _INFINITIVES, strict=True))


def rewordings(engine: Engine, query: str, others: list[str], document: str) -> list[bool]:
    """Tell, for each of the others, whether it asks the same. Without a model, the terms alone decide."""
    encoder = engine.settled().encoder
    asked, said = _terms(query), _terms(document)
    cosines = [
        float(encoder.start_query(query)() @ encoder.start_query(other)()) if encoder else 0.0 for other in others
    ]
    return [_is_same(asked, _terms(other), said, cosine) for other, cosine in zip(others, cosines, strict=True)]


def _is_same(one: frozenset[str], other: frozenset[str], said: frozenset[str], cosine: float) -> bool:
    overlap = len(one & other) / math.sqrt(len(one) * len(other) or 1)
    if overlap == 1 or (cosine >= _SAME_MEANING and not _differ_in_numbers(one, other)):
        return True
    if overlap < _NEAR_WORDS and cosine < _NEAR_MEANING:
        return False
    if not (one - other) & said and not (other - one) & said:
        # The document has nothing more for either. They differ if it has all that just one of them asks for.
        return overlap >= _NEARLY_ALL_WORDS or (one <= said) == (other <= said)
    # "Staging port" is another question than "production port" to a note on staging.
    unanswered = (one | other) - said
    return 2 * len(unanswered & one & other) > len(unanswered) if unanswered else overlap >= _NEARLY_ALL_WORDS


def _differ_in_numbers(one: frozenset[str], other: frozenset[str]) -> bool:
    """Vectors barely tell one error code or version from the next."""
    return all(any(term[0].isdigit() for term in own) for own in (one - other, other - one))


def _terms(text: str) -> frozenset[str]:
    return frozenset(_PRESENT.get(term, term) for term in terms(text) if term) - _FILLER
