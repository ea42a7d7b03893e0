import tempfile
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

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
from cambium_index.scoring.corpus import Corpus
from cambium_index.serving import calibrations
from cambium_index.tuning.training import Bench
from cambium_index.vectors import passages
from cambium_index.vectors.dense import pieces
from cambium_index.vectors.vector_cache import VectorCache
from cambium_models.vectors import unit
from tests.index.test_segments import Shelf
from tests.support.world import write_local

LEDGER = datasets.project("ledger")
DOCUMENTS = [document(ScopedItem("local", item)) for item in LEDGER.items[:45]]
STEP = st.tuples(st.integers(0, 59), st.none() | st.integers(0, len(DOCUMENTS) - 1))


@pytest.fixture(scope="module")
def bench(shelf):
    shelf.hold({})
    return Bench(shelf.scratch.engine.loader.ready.encoder)


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
@settings(max_examples=12)
@given(steps=st.lists(st.lists(STEP, min_size=1, max_size=8), max_size=12), start=st.sampled_from([0, 45]))
def test_any_run_of_captures_edits_and_removals_ranks_as_a_rebuild_does(shelf, bench, mode, steps, start):
    encoder = bench if mode == "hybrid" else None
    calibration = calibrations.base_of(shelf.scratch.engine.loader.ready if encoder else None)
    build = bench.corpus if encoder else Corpus
    build(DOCUMENTS)  # so that every vector is at hand

    def note(key, text):
        return replace(DOCUMENTS[text], key=f"k-{key}", labels=(f"half:{text % 2}",))

    with tempfile.TemporaryDirectory() as folder, patch("cambium_index.serving.follower.WORTH_SAVING", 1):
        edits = Shelf(Path(folder), [note(n, n) for n in range(start)])
        for number, step in enumerate(map(dict, steps)):
            held = edits.held | {f"k-{key}": None if text is None else note(key, text) for key, text in step.items()}
            edits.held = {key: found for key, found in held.items() if found}
            edits.follower.follow()
            if number % 4 == 1:
                edits.follower.tidy()
    held, edited = edits.held, edits.follower.corpus
    edited = edited.with_vectors(build([]).dense.cache) if encoder else edited
    rebuilt = build([held[key] for key in sorted(held)])
    for query, only in zip(LEDGER.queries[::16], cycle([EVERYTHING, Filter(frozenset({"half:1"}))])):
        request = ranking.Request(query.text, 25, only, guess=query.guess)
        hits = [ranking.rank(corpus, request, encoder, calibration, 0.5) for corpus in (edited, rebuilt)]
        assert hits[0] == hits[1]


@given(st.text(st.sampled_from("ab. \n。中"), max_size=60).flatmap(lambda part: st.sampled_from([part, part * 60])))
def test_passages_are_short_slices_that_leave_nothing_out(text):
    parts = passages.split(text)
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
    cache = VectorCache(None, 384)
    cache.add([pieces(found)[0].key for found in documents], vectors)
    dense = Corpus(documents, cache).dense
    for query in unit((topics[:20] + chance.normal(size=(20, 384))).astype(np.float32)):
        assert set(np.argsort(-vectors @ query)[:10]) <= set(dense.candidates(query, None, 15))


def test_the_vector_file_stays_bounded_as_texts_come_and_go(hybrid):
    clone = hybrid.project()
    cambium = hybrid.open(clone)
    cambium.call("status")
    space = cambium._session.state().space
    engine = space.search.engine
    engine.embedder.cache.spare = 10
    for edition in range(12):
        write_local(clone, [{"id": str(n), "content": f"Edition {edition}, note {n}."} for n in range(10)])
        assert cambium.call("recall", query="note")["retrieval"] == "hybrid"
        if worker := space.background.running("embed"):
            worker.join()
    assert 10 <= engine.embedder.cache.records_on_disk() <= 40
