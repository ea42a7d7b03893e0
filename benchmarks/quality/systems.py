"""What is compared: Cambium through its own recall, each of its legs alone, and the stacks that peers ship."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.datasets import Dataset
from benchmarks.scratch import MODEL_CACHE, WORK, Scratch
from cambium.notes.items import Held
from cambium.recall import evaluation
from cambium.recall.labelled_queries import LabelledQuery
from cambium.runtime.call import Call
from cambium.runtime.documents import document
from cambium_index.document import EVERYTHING
from cambium_index.tuning.metrics import Outcome
from cambium_index.vectors.vector_cache import VectorCache, text_key
from cambium_models.compiling import compiler
from cambium_models.profiles import MINILM, Profile
from cambium_models.running.encoder import Encoder

BM25, DENSE, MINILM_CUT_OFF, MINILM_FUSED, OURS = (
    "BM25 alone",
    "dense alone",
    "MiniLM, cosine cut-off",
    "MiniLM + BM25, rank fusion",
    "Cambium",
)
_DEPTH = 100
_RANK_FUSION_CONSTANT = 60

Scored = list[tuple[str, float]]  # best first


def ours(scratch: Scratch, dataset: Dataset) -> list[Outcome]:
    scratch.hold(dataset.items)
    call = Call(scratch.session)
    return [evaluation.outcome(call, query) for query in dataset.queries]


def baselines(scratch: Scratch, dataset: Dataset) -> dict[str, list[Outcome]]:
    """They have no threshold of their own; `at_best_cut_off` gives them one."""
    scratch.hold(dataset.items)
    corpus, embedder = scratch.engine.corpus, scratch.engine.embedder
    assert corpus.dense and embedder
    dense, minilm = corpus.dense, _minilm_search(dataset)
    outcomes: dict[str, list[Outcome]] = {name: [] for name in (BM25, DENSE, MINILM_CUT_OFF, MINILM_FUSED)}
    for query in dataset.queries:
        matches = corpus.sparse.best(corpus.sparse.weights(query.text), EVERYTHING, _DEPTH, corpus.key_of)
        by_keyword = [(corpus.key_of(row), match.bm25) for row, match in matches.items()]
        vector = dense.cache.padded(embedder.encoder.query(query.text))
        rows = dense.candidates(vector, None, 10, corpus.key_of)
        closeness = dense.closeness(rows, vector)
        by_vector = list(zip(map(corpus.key_of, rows), np.fmax(closeness.passage, closeness.ask).tolist(), strict=True))
        by_minilm = minilm(query.text)
        ranked = by_keyword, by_vector, by_minilm, _fused_by_rank(by_keyword, by_minilm)
        for name, scored in zip(outcomes, ranked, strict=True):
            outcomes[name].append(_outcome(query, scored))
    return outcomes


def at_best_cut_off(outcomes: Sequence[Outcome], false_rate: float) -> list[Outcome]:
    """Answering above the lowest cut-off that keeps to the rate, chosen in hindsight on these very queries."""
    scores = sorted((outcome.confidence for outcome in outcomes if not outcome.relevant), reverse=True)
    cut_off = scores[int(false_rate * len(scores))] if scores else -np.inf
    return [replace(outcome, answered=outcome.confidence > cut_off) for outcome in outcomes]


@cache
def _minilm() -> tuple[Encoder, VectorCache]:
    compiler.prepare(MINILM, MODEL_CACHE, print)
    encoder = Encoder(Profile("baseline", (MINILM,)), MODEL_CACHE, centred=False)
    return encoder, VectorCache(WORK / "baseline" / f"vectors-{encoder.fingerprint}.bin", encoder.width)


def _minilm_search(dataset: Dataset) -> Callable[[str], Scored]:
    """As the model is usually used: its own vectors, one for each whole item, and here one for each ask too."""
    encoder, vectors = _minilm()
    documents = [document(Held("local", item)) for item in dataset.items]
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


def _fused_by_rank(*rankings: Scored) -> Scored:
    scores: dict[str, float] = {}
    for ranking in rankings:
        for rank, (key, _) in enumerate(ranking, 1):
            scores[key] = scores.get(key, 0) + 1 / (_RANK_FUSION_CONSTANT + rank)
    return sorted(scores.items(), key=lambda entry: -entry[1])


def _outcome(query: LabelledQuery, scored: Scored) -> Outcome:
    top = scored[0][1] if scored else 0.0
    return Outcome([key for key, _ in scored[:10]], top, True, query.relevant, query.kind, query.group)
