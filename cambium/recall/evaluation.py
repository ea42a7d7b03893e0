"""This measures recall on a team's own labelled queries, and refits its confidence to them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from cambium.base.errors import CambiumError
from cambium.recall import labels
from cambium.recall.labelled_queries import LabelledQuery
from cambium.recall.measuring.targets import Targets, warn_of_unknown
from cambium.recall.pipeline import search
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium_index.scoring.ranking import probability
from cambium_index.serving import calibrations
from cambium_index.serving.engine import View
from cambium_index.serving.model_loader import Ready
from cambium_index.tuning import fitting, training
from cambium_index.tuning.fitting import Case
from cambium_index.tuning.metrics import Outcome
from cambium_index.tuning.training import Trial
from cambium_models.calibration import OWN, Calibration
from cambium_models.examples import Query
from cambium_models.profiles import NO_MODEL, ModelError

_DEPTH = 10
_FEWEST_OF_EACH = 30


@dataclass(frozen=True)
class _Judged:
    query: LabelledQuery
    only: frozenset[str] | None = None  # feedback may say that one item did not help, and nothing of the others


def outcome(call: Call, query: LabelledQuery, *, judge: bool = False, rate: float | None = None) -> Outcome:
    """Ask as a client would, but count nothing."""
    found = search(call, query.text, _DEPTH, guess=query.guess, judge=judge, rate=rate)
    ranked, top = [hit.key for hit, _ in found.hits], found.hits[0][0].relevance if found.hits else 0.0
    return Outcome(ranked, round(top, 3), found.is_answered, query.relevant, query.kind, query.group)


def calibrate(call: Call, queries: Sequence[LabelledQuery]) -> dict[str, object]:
    """Fit to these queries and the clone's feedback, and put the result in force for this clone and model."""
    space = call.space
    catalog = embedded(call)
    in_file = {labels.wording(query.text): _Judged(query) for query in _answerable_here(call, catalog, queries)}
    fed_back = _from_feedback(catalog, labels.read(space.home))
    judged = list((fed_back | in_file).values())
    rate = space.settings.false_answer_rate
    if why_not := _too_few(judged, rate):
        raise CambiumError(f"Too few labels, so nothing was changed. {why_not}")
    guessed = [entry for entry in judged if entry.query.guess]
    if guessed and (why_not := _too_few(guessed, rate)):
        call.warn(f"Recalls with a guess keep the shipped calibration, for lack of labels with one. {why_not}")
        guessed = []

    engine = space.search.engine

    def fit(view: View) -> tuple[Calibration, float, Ready | None]:
        corpus, encoder, _ = view
        cases: list[Case] = []
        for done, trial in enumerate(_trials(judged, guessed)):
            call.progress(done, len(judged), "Asking")
            cases += training.cases_of(corpus, trial, encoder, "" if trial.judged else OWN)
        ready = engine.loader.ready if encoder else None
        names = (f"{len(labelled)} labelled queries of this store" for labelled in (judged, guessed))
        fitted = fitting.refit(calibrations.base_of(ready), cases, *names)
        return fitted, probability(fitted.bare.threshold(rate)), ready

    fitted, threshold, ready = engine.read(fit)
    path = engine.calibrations.own_path(ready)
    fitted.save(path)
    return {
        "status": "calibrated",
        "retrieval": "hybrid" if ready else "keyword",
        "queries": len(judged),
        "with_a_guess": len(guessed),
        "from_feedback": len(fed_back.keys() - in_file.keys()),
        "threshold": round(threshold, 3),
        "file": str(path),
    }


def _trials(judged: Sequence[_Judged], guessed: Sequence[_Judged]) -> Iterator[Trial]:
    """Those in `guessed` are also asked with their guess, and with another query's."""
    bare = [entry for entry in judged if not (guessed and entry.query.guess)]
    for entries in (bare, guessed):
        queries = [
            Query(text=query.text, guess=query.guess if entries is guessed else "", relevant=sorted(query.relevant))
            for query in (entry.query for entry in entries)
        ]
        for entry, (query, wrong_guess) in zip(entries, training.with_wrong_guesses(queries, ""), strict=True):
            yield Trial(query, wrong_guess, entry.query.group, judged=entry.only)


def embedded(call: Call) -> Catalog:
    """Give the catalog, with every item embedded: figures from a half-made index would mislead."""
    catalog = call.read(searchable=True)
    if call.space.settings.model != NO_MODEL:
        try:
            call.space.search.engine.embed_all(call.progress)
        except ModelError as error:
            raise CambiumError(f"{error}. For keyword-only mode, set CAMBIUM_MODEL={NO_MODEL}.") from error
    return catalog


def _answerable_here(call: Call, catalog: Catalog, queries: Iterable[LabelledQuery]) -> list[LabelledQuery]:
    """Turn labels into ids. A query whose labels all name nothing is left out, not taken for unanswerable."""
    targets = Targets(catalog)
    named = [(query, targets.of(query.relevant)) for query in queries]
    warn_of_unknown((found for _, found in named), call.warn)
    served = [(query, frozenset[str]().union(*found.values())) for query, found in named]
    return [replace(query, relevant=ids) for query, ids in served if ids or not query.relevant]


def _from_feedback(catalog: Catalog, given: Iterable[labels.Label]) -> dict[str, _Judged]:
    by_query: dict[str, list[labels.Label]] = {}
    for label in given:
        by_query.setdefault(labels.wording(label.query), []).append(label)
    judged = {}
    for wording, verdicts in by_query.items():
        items = {label: held.item for label in verdicts if (held := catalog.get(label.item_id)) and held.item.active}
        helpful = [item for label, item in items.items() if label.helpful]
        # A query that has become an ask now matches itself, which says nothing about new queries.
        if any(wording == labels.wording(ask) for item in helpful for ask in item.asks):
            continue
        complete = helpful or any(not label.item_id for label in verdicts)
        if complete or items:
            guess = next((label.guess for label in verdicts if label.guess), "")
            query = LabelledQuery(verdicts[0].query, frozenset(item.id for item in helpful), "", wording, guess)
            judged[wording] = _Judged(query, None if complete else frozenset(item.id for item in items.values()))
    return judged


def _too_few(judged: Sequence[_Judged], false_answer_rate: float) -> str:
    answerable = sum(bool(entry.query.relevant) for entry in judged)
    unanswerable = sum(not entry.query.relevant and entry.only is None for entry in judged)
    # The threshold is a quantile of these scores, and should not rest on the very highest.
    needed = max(_FEWEST_OF_EACH, math.ceil(3 / false_answer_rate))
    if answerable >= _FEWEST_OF_EACH and unanswerable >= needed:
        return ""
    return (
        f"Calibrating needs {_FEWEST_OF_EACH} answerable and {needed} unanswerable queries; "
        f"there are {answerable} and {unanswerable}, counting feedback."
    )
