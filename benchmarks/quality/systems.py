"""What is compared: Cambium, and the two stacks that peers ship."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.datasets import Dataset
from benchmarks.scratch import MODEL_CACHE, WORK, Scratch
from cambium.notes.items import ScopedItem
from cambium.recall import evaluation
from cambium.recall.labelled_queries import LabelledQuery
from cambium.runtime.call import Call
from cambium.runtime.documents import document
from cambium_index.document import EVERYTHING, Document
from cambium_index.scoring import probing, ranking
from cambium_index.scoring.corpus import Corpus
from cambium_index.tuning.metrics import Outcome
from cambium_index.tuning.training import Bench
from cambium_index.vectors.vector_cache import VectorCache, text_key
from cambium_models.calibration import Calibration
from cambium_models.compiling import compiler
from cambium_models.profiles import MINILM, Profile
from cambium_models.running.encoder import ProfileEncoder

BM25, MINILM_CUT_OFF, OURS = "BM25", "MiniLM, fixed cut-off", "Cambium"
FALSE_RATE = 0.10
RATES = (FALSE_RATE, 0.05, 0.02)
_DEPTH = 10

Scored = list[tuple[str, float]]  # best first


def ours(scratch: Scratch, dataset: Dataset) -> list[Outcome]:
    """Through the tool's own code, in a real clone."""
    scratch.hold(dataset.items)
    call = Call(scratch.session)
    return [evaluation.outcome(call, query) for query in dataset.queries]


class Store:
    """The index's own ranking with no clone around it, so that each text is encoded once for all the studies."""

    def __init__(self, bench: Bench | None, dataset: Dataset) -> None:
        self._bench = bench
        self._corpus = bench.corpus(_documents(dataset)) if bench else Corpus(_documents(dataset))
        self._level = probing.level(self._corpus, self._corpus.sample(probing.PROBES), bench)

    def outcomes(self, query: LabelledQuery, calibration: Calibration) -> dict[float, Outcome]:
        """At each of the rates. They differ only in the threshold, so one search serves them all."""
        request = ranking.Request(query.text, _DEPTH, guess=query.guess)
        found = ranking.evidence_for(self._corpus, request, self._bench)
        hits = ranking.ranked(self._corpus, request, found, calibration, self._level).hits
        outcome = _outcome(query, [(hit.key, hit.relevance) for hit in hits])
        thresholds = {rate: ranking.threshold_for(found, rate, calibration, self._level) for rate in RATES}
        return {rate: replace(outcome, answered=outcome.confidence > thresholds[rate]) for rate in RATES}


def baselines(dataset: Dataset) -> dict[str, list[Outcome]]:
    """They have no threshold of their own; `at_best_cut_off` gives them one."""
    corpus = Corpus(_documents(dataset))

    def by_keyword(query: str) -> Scored:
        matches = corpus.sparse.best(corpus.sparse.weights(query), EVERYTHING, _DEPTH, corpus.key_of)
        return [(corpus.key_of(row), match.bm25) for row, match in matches.items()]

    searches = {BM25: by_keyword, MINILM_CUT_OFF: _minilm_search(dataset)}
    return {name: [_outcome(q, search(q.text)) for q in dataset.queries] for name, search in searches.items()}


def at_best_cut_off(outcomes: Sequence[Outcome], false_rate: float) -> list[Outcome]:
    """Answering above the lowest cut-off that keeps to the rate, chosen in hindsight on these very queries."""
    scores = sorted((outcome.confidence for outcome in outcomes if not outcome.relevant), reverse=True)
    cut_off = scores[int(false_rate * len(scores))] if scores else -np.inf
    return [replace(outcome, answered=outcome.confidence > cut_off) for outcome in outcomes]


def _documents(dataset: Dataset) -> list[Document]:
    return [document(ScopedItem("local", item)) for item in dataset.items]


@cache
def _minilm() -> tuple[ProfileEncoder, VectorCache]:
    compiler.prepare(MINILM, MODEL_CACHE, print)
    encoder = ProfileEncoder(Profile("baseline", (MINILM,)), MODEL_CACHE, centred=False)
    return encoder, VectorCache(WORK / "baseline" / f"vectors-{encoder.fingerprint}.bin", encoder.width)


def _minilm_search(dataset: Dataset) -> Callable[[str], Scored]:
    """As the model is usually used: its own vectors, one for each whole item, and here one for each ask too."""
    encoder, vectors = _minilm()
    documents = _documents(dataset)
    texts = [[found.text, *found.asks] for found in documents]
    vectors.refresh()
    wanted = [text for group in texts for text in group] + [query.text for query in dataset.queries]
    if missing := {key: text for text in wanted if (key := text_key(text, False)) not in vectors.slots}:
        vectors.add(list(missing), encoder.texts([(text, False) for text in missing.values()]))
    matrix = vectors.vectors([vectors.slots[text_key(text, False)] for group in texts for text in group])
    starts = np.cumsum([0, *map(len, texts)])[:-1]

    def search(query: str) -> Scored:
        cosines = np.maximum.reduceat(matrix @ vectors.vectors([vectors.slots[text_key(query, False)]])[0], starts)
        return [(documents[place].key, float(cosines[place])) for place in np.argsort(-cosines)[:_DEPTH]]

    return search


def _outcome(query: LabelledQuery, scored: Scored) -> Outcome:
    top = scored[0][1] if scored else 0.0
    return Outcome([key for key, _ in scored], top, True, query.relevant, query.kind, query.group)
