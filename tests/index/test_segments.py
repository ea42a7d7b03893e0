"""Corpora made of several segments, with removed rows, against one made afresh."""

import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import datasets
from benchmarks.datasets import TEST_PROJECTS
from cambium.notes.items import ScopedItem
from cambium.runtime.documents import document
from cambium_index.disk.spans import text_checksum
from cambium_index.document import EVERYTHING, Filter
from cambium_index.scoring.corpus import Corpus
from cambium_index.serving.follower import Follower, Listing
from cambium_index.storage.folder import SegmentFolder
from cambium_system.background import Background

NOTES = datasets.pooled("all", map(datasets.project, TEST_PROJECTS))
DOCUMENTS = [
    replace(document(ScopedItem("local", item)), labels=(f"third:{number % 3}", f"tenth:{number % 10}"), time=number)
    for number, item in enumerate(NOTES.items)
]


class Shelf:
    """Documents by key, and a follower that merges only when it is told to."""

    def __init__(self, folder, documents):
        self.held = {found.key: found for found in documents}
        (stopped := Background()).close()
        self.follower = Follower(SegmentFolder(folder, "view", 0, lambda: None), self._listing, stopped)
        self.follower.follow()

    def _listing(self):
        documents = list(self.held.values())
        stamps = np.array([text_checksum(repr(found)) for found in documents], dtype=np.uint64)
        return Listing(stamps.tobytes(), stamps, lambda places: [documents[place] for place in places])


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    shelf, chance = Shelf(tmp_path_factory.mktemp("index"), DOCUMENTS[:450]), random.Random(0)
    for number, new in enumerate(DOCUMENTS[450:]):
        if number in (0, 40):
            shelf.follower.tidy()
        changed = shelf.held.pop(chance.choice(list(shelf.held)))
        shelf.held |= {new.key: new} | ({changed.key: replace(changed, keywords="edited")} if number % 9 == 0 else {})
        shelf.follower.follow()
    assert len(shelf.follower.corpus.parts) > 1
    return shelf


@pytest.fixture(scope="module")
def fresh(edited):
    return Corpus(edited.held.values())


def best(corpus, query, wanted):
    matches = corpus.sparse.best(corpus.sparse.weights(query), wanted, 10, corpus.key_of)
    return [(corpus.key_of(row), match) for row, match in matches.items()]


def test_scores_after_many_edits_are_exactly_a_fresh_builds(edited, fresh):
    corpus = edited.follower.corpus
    assert (corpus.version, corpus.with_asks, set(corpus.rows)) == (fresh.version, fresh.with_asks, set(edited.held))
    for query in NOTES.queries[::8]:
        assert best(corpus, query.text, EVERYTHING) == best(fresh, query.text, EVERYTHING)


KEYS = frozenset(found.key for found in DOCUMENTS[::7])
FILTERS = {
    Filter(frozenset({"third:1", "tenth:2"})): lambda found: found.time % 30 == 22,
    Filter(any_of=(frozenset({"third:0", "third:2"}),)): lambda found: found.time % 3 != 1,
    Filter(without=frozenset({"third:0", "third:1"})): lambda found: found.time % 3 == 2,
    Filter(since=400): lambda found: found.time >= 400,
    Filter(keys=KEYS): lambda found: found.key in KEYS,
    Filter(keys=frozenset()): lambda found: False,
}


@pytest.mark.parametrize("few_rows", [0, 1_000])
def test_a_filter_finds_the_best_of_what_passes_it(edited, fresh, monkeypatch, few_rows):
    monkeypatch.setattr("cambium_index.keywords.sparse._FEW_ROWS", few_rows)
    corpus = edited.follower.corpus
    for wanted, passes in FILTERS.items():
        rows = [fresh.rows[key] for key, found in edited.held.items() if passes(found)]
        assert corpus.count(wanted) == len(rows)
        for query in NOTES.queries[::160]:
            matches = fresh.sparse.match(rows, fresh.sparse.weights(query.text))
            ranked = sorted((-match.bm25, fresh.key_of(row)) for row, match in matches.items() if match.bm25)
            assert [key for key, _ in best(corpus, query.text, wanted)] == [key for _, key in ranked[:10]]


def test_a_process_takes_up_what_another_has_merged_and_few_files_stay(tmp_path):
    one = Shelf(tmp_path, DOCUMENTS[:100])
    one.follower.tidy()
    other = Shelf(tmp_path, DOCUMENTS[:100])
    before = other.follower.corpus
    for end in (150, 200, 250, 300):
        one.held = {found.key: found for found in DOCUMENTS[50:end]}
        one.follower.follow()
        one.follower.tidy()
    other.held = one.held
    other.follower.follow()
    assert [part.name for part, _ in other.follower.corpus.parts] == [
        part.name for part, _ in one.follower.corpus.parts
    ]
    assert len(list(tmp_path.glob("segment-*"))) == len(one.follower.corpus.parts) <= 2
    assert list(before.documents.values()) == DOCUMENTS[:100]  # though its file is gone
