"""A corpus of a base and a delta, with removed rows, is compared with one that was made afresh."""

import random
from dataclasses import replace

import numpy as np
import pytest
import xxhash

from benchmarks import datasets
from benchmarks.datasets import TEST_PROJECTS
from cambium.notes.items import Item, ScopedItem
from cambium.runtime.documents import document
from cambium_index.document import EVERYTHING, HISTORY, Document, Filter, Listing
from cambium_index.scoring import ranking
from cambium_index.scoring.ranking import Request
from cambium_index.serving import calibrations
from cambium_index.serving.index_sync import IndexSync
from cambium_index.storage import folder, segment
from cambium_index.storage.corpus import Corpus
from cambium_index.storage.folder import IndexFolder
from cambium_system.background import Background

NOTES = datasets.pooled("all", map(datasets.project, TEST_PROJECTS))
DOCUMENTS = [
    replace(document(ScopedItem("local", item)), labels=(f"third:{number % 3}", f"tenth:{number % 10}"), time=number)
    for number, item in enumerate(NOTES.items)
]


class Shelf:
    """This holds documents by key, and an index that follows them."""

    def __init__(self, path, documents):
        self.held = {found.key: found for found in documents}
        self.background = Background()
        self.sync = IndexSync(IndexFolder(path, "view", 0, lambda: None), self._listing, self.background)
        self.follow()

    def follow(self):
        self.sync.follow()
        if saving := self.background.running("save-index"):
            saving.join()
        return self.sync.corpus

    def _listing(self):
        documents = list(self.held.values())
        hashes = np.array([xxhash.xxh3_64_intdigest(ascii(found).encode()) for found in documents], dtype=np.uint64)
        return Listing(hashes.tobytes(), hashes, lambda places: [documents[place] for place in places])


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    """It has as many removed rows as a base may keep, and a delta of notes that are far shorter than the others."""
    shelf = Shelf(tmp_path_factory.mktemp("index"), DOCUMENTS[:450])
    for key in random.Random(0).sample(list(shelf.held), 13):
        del shelf.held[key]
    shelf.held |= {new.key: replace(new, text=new.text[:80], asks=()) for new in DOCUMENTS[450:470]}
    assert [len(part) for part in shelf.follow().segments] == [450, 20]
    return shelf


@pytest.fixture(scope="module")
def fresh(edited):
    return Corpus.of(edited.held.values())


def scores(corpus, query, wanted=EVERYTHING):
    rows, found = corpus.matches(corpus.idf(query), wanted, 1_000)
    return {
        corpus.key(row): score for row, score in zip(rows.tolist(), found.tolist(), strict=True) if corpus.live[row]
    }


def ranked(corpus, query, wanted=EVERYTHING):
    return [
        (hit.key, hit.relevance)
        for hit in ranking.rank(corpus, Request(query, wanted), None, calibrations.base_of(None))
    ]


def test_keyword_scores_after_edits_are_near_a_fresh_builds(edited, fresh):
    drifts = []
    for query in NOTES.queries[::8]:
        found, expected = scores(edited.sync.corpus, query.text), scores(fresh, query.text)
        assert found.keys() == expected.keys()
        drifts += [abs(found[key] - expected[key]) for key in list(expected)[:10]]
    assert np.mean(drifts) < 0.01 < max(drifts) < 0.1


KEYS = frozenset(found.key for found in DOCUMENTS[::7])
FILTERS = {
    Filter(frozenset({"third:1", "tenth:2"})): lambda found: found.time % 30 == 22,
    Filter(any_of=(frozenset({"third:0", "third:2"}),)): lambda found: found.time % 3 != 1,
    Filter(without=frozenset({"third:0", "third:1"})): lambda found: found.time % 3 == 2,
    Filter(since=400): lambda found: found.time >= 400,
    Filter(keys=KEYS): lambda found: found.key in KEYS,
    Filter(keys=frozenset()): lambda found: False,
}


@pytest.mark.parametrize("wanted", FILTERS)
def test_a_filter_finds_the_best_of_what_passes_it(edited, wanted):
    corpus, passing = edited.sync.corpus, {key for key, found in edited.held.items() if FILTERS[wanted](found)}
    assert corpus.pool(wanted).size == len(passing)
    for query in NOTES.queries[::160]:
        expected = {key: score for key, score in scores(corpus, query.text).items() if key in passing}
        assert scores(corpus, query.text, wanted) == pytest.approx(expected)
        found = [key for key, _ in ranked(corpus, query.text, wanted)]
        assert set(list(expected)[:1]) <= set(found) <= passing


def test_a_filter_finds_a_match_that_hundreds_of_better_ones_hide_and_does_not_raise_it():
    crowd = [Document(f"n{number}", f"The relay hums at night {number}.") for number in range(300)]
    rare = Document("rare", "Among many other things in the cellar there is a relay.", labels=("mine",))
    corpus = Corpus.of([*crowd, rare])
    [(key, relevance)] = ranked(corpus, "relay hums", Filter(frozenset({"mine"})))
    assert key == "rare" and relevance <= ranked(corpus, "relay hums")[-1][1]


def test_commits_and_other_projects_do_not_change_how_a_project_is_judged():
    own = [replace(found, labels=("project:own",)) for found in DOCUMENTS[:64]]
    commits = [replace(found, key=f"c-{found.key}", labels=("project:own", HISTORY)) for found in own]
    alone, together = (
        Corpus.of(own),
        Corpus.of([*own, *commits, *(replace(one, key=f"x-{one.key}", labels=()) for one in own)]),
    )
    for query in NOTES.queries[:96:8]:
        found = [hit for hit in ranked(together, query.text, Filter(frozenset({"project:own"}))) if hit[0][:2] != "c-"]
        assert dict(found[:3]) == pytest.approx(dict(ranked(alone, query.text)[:3]), abs=0.02)


def test_a_process_takes_up_the_base_that_another_has_made_and_one_stays(tmp_path):
    one, other = Shelf(tmp_path, DOCUMENTS[:200]), Shelf(tmp_path, DOCUMENTS[:200])
    before = other.sync.corpus
    expected = scores(before, NOTES.queries[0].text)
    one.held = other.held = {found.key: found for found in DOCUMENTS[50:300]}
    [base], [same] = one.follow().segments, other.follow().segments
    assert list(tmp_path.glob("segment-*")) == [base.folder] == [same.folder] != [before.segments[0].folder]
    assert scores(before, NOTES.queries[0].text) == expected  # though its files are gone


def test_the_format_version_is_raised_when_what_a_segment_holds_changes():
    text = "Größe of `flush_writeQueue` in v3.11.4, C++ and 备份. See [it](https://a.example/b).\n\n" * 12
    source = {"system": "docs", "ref": "ops/a.md#A", "path": "ops/a.md"}
    items = [
        Item(
            id="k-1",
            content="Restart it.",
            why="It leaks.",
            tags=["Ops"],
            asks=["it hangs"],
            kind="gotcha",
            project="p",
        ),
        Item(id="d-0123456789ab", content=f"A > B\n\n{text}", source=source, created_at="2026-01-01T00:00:00+00:00"),
    ]
    entries = [segment.entry(0, document(ScopedItem("team", item))) for item in items]
    held = [
        (*entry._replace(keywords=None), sorted(entry.keywords.fields.replace('"', " ").split())) for entry in entries
    ]
    digest = xxhash.xxh32_hexdigest(repr((held, segment.Columns._fields)).encode())
    assert (folder.FORMAT_VERSION, digest) == (1, "4be7cdf0")
