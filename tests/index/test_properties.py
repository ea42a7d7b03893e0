import tempfile
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import datasets
from cambium.notes.items import ScopedItem
from cambium.runtime.documents import document
from cambium_index.document import EVERYTHING, Document, Filter
from cambium_index.keywords import analysis
from cambium_index.scoring import ranking
from cambium_index.serving import calibrations
from cambium_index.storage.corpus import Corpus
from cambium_index.vectors import passages
from cambium_index.vectors.embeddings import Embedder
from cambium_index.vectors.vector_index import Vectors
from cambium_models.vectors import unit
from tests.index.test_segments import Shelf
from tests.support.world import write_local

LEDGER = datasets.project("ledger")
DOCUMENTS = [document(ScopedItem("local", item)) for item in LEDGER.items[:45]]
STEP = st.tuples(st.integers(0, 139), st.none() | st.integers(0, len(DOCUMENTS) - 1))


@pytest.fixture(scope="module")
def embedder(shelf):
    shelf.hold({})
    embedder = Embedder(shelf.scratch.engine.loader.ready.encoder)
    Corpus.of(DOCUMENTS, embedder)  # so that every vector is at hand
    return embedder


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
@settings(max_examples=10)
@given(steps=st.lists(st.lists(STEP, min_size=1, max_size=4), max_size=8), start=st.sampled_from([0, 98, 130]))
def test_any_run_of_captures_edits_and_removals_ranks_nearly_as_a_rebuild_does(shelf, embedder, mode, steps, start):
    encoder = embedder if mode == "hybrid" else None
    calibration = calibrations.base_of(shelf.scratch.engine.loader.ready if encoder else None)

    def note(key, text):
        return replace(DOCUMENTS[text], key=f"k-{key}", labels=(f"half:{text % 2}",))

    with tempfile.TemporaryDirectory() as folder:
        edits = Shelf(Path(folder), [note(n, n % len(DOCUMENTS)) for n in range(start)])
        for step in map(dict, steps):
            held = edits.held | {f"k-{key}": None if text is None else note(key, text) for key, text in step.items()}
            edits.held = {key: found for key, found in held.items() if found}
            edits.follow()
    edited, rebuilt = edits.sync.corpus, Corpus.of(edits.held.values(), encoder)
    if encoder:
        columns = [part.columns for part in edited.segments]
        edited = edited.with_vectors(
            [Vectors.of(encoder.cache.codes(own.piece_keys), own.first_pieces) for own in columns]
        )
    for query, only in zip(LEDGER.queries[::16], cycle([EVERYTHING, Filter(frozenset({"half:1"}))])):
        request = ranking.Request(query.text, only, guess=query.guess)
        found, expected = (list(ranking.rank(corpus, request, encoder, calibration)) for corpus in (edited, rebuilt))
        assert {hit.key for hit in found} <= edits.held.keys()
        relevances = {hit.key: hit.relevance for hit in found}
        for hit in islice(expected, 3):
            assert relevances[hit.key] == pytest.approx(hit.relevance, abs=0.1 if len(edited) >= 100 else 1e-6)


@given(st.text(st.sampled_from("ab. \n。中"), max_size=60).flatmap(lambda part: st.sampled_from([part, part * 60])))
def test_passages_are_short_slices_that_leave_nothing_out(text):
    parts = [text[start:end] for start, end in passages.spans(text)]
    assert parts == passages.split(text)
    assert all(part in text and len(part) <= 700 for part in parts)
    remaining = iter("".join(parts))
    assert all(character in remaining for character in "".join(text.split()))


@given(st.text())
def test_terms_are_never_empty_and_hold_no_space(text):
    assert all(term and term.split() == [term] for term in analysis.terms(text))


def test_the_shortlist_finds_what_an_exact_scan_finds():
    chance = np.random.default_rng(0)
    documents = [Document(f"{n:04}", f"text {n}") for n in range(6000)]
    topics = chance.normal(size=(60, 384))
    vectors = unit((topics[np.arange(6000) % 60] + 1.5 * chance.normal(size=(6000, 384))).astype(np.float32))
    corpus = Corpus.of(documents)
    codes = np.rint(vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True)).astype(np.int8)
    corpus = corpus.with_vectors([Vectors.of(codes, np.arange(6001))])
    for query in unit((topics[:20] + chance.normal(size=(20, 384))).astype(np.float32)):
        assert set(np.argsort(-vectors @ query)[:10]) <= set(corpus.nearest(query, [(corpus.pool(), 15)])[0])


def test_the_vector_file_stays_bounded_as_texts_come_and_go(hybrid):
    clone = hybrid.project()
    cambium = hybrid.open(clone)
    cambium.call("status")
    space = cambium._session.state().space
    engine = space.search.engine
    engine.wait_for_model(print).spare = 10
    for edition in range(12):
        write_local(clone, [{"id": str(n), "content": f"Edition {edition}, note {n}."} for n in range(10)])
        assert cambium.call("recall", query="note")["retrieval"] == "hybrid"
        if worker := space.background.running("embed"):
            worker.join()
    assert 10 <= len(engine.embedder.cache) <= 50
