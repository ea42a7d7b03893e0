"""A process that starts from the saved analysis answers as one that analyses everything."""

import gzip
import json

import pytest

from benchmarks import datasets
from benchmarks.datasets import FIT_PROJECTS, TEST_PROJECTS
from cambium.notes.items import Held
from cambium.runtime.documents import document
from cambium_index.document import Document, Filter
from cambium_index.keywords import keyword_file
from cambium_index.keywords.sparse import SparseLeg
from cambium_index.scoring.corpus import Corpus
from cambium_index.scoring.evidence import gather
from tests.index.test_following import DAMAGE
from tests.support.world import ids, write_local

NOTES = datasets.pooled("all", map(datasets.project, (*FIT_PROJECTS, *TEST_PROJECTS)))
ODD = [Document("half \ud83d pair", '备份 Größe\n"quoted"\u2028line'), Document("stop words", "the and of")]
GONE = Document("gone", "The zeppelin hangar is locked.")
DOCUMENTS = [
    *(document(Held("local", item)) for item in NOTES.items),
    *(Document(f"port-{number}", f"Service {number} has port {8000 + number}.") for number in range(150)),
    *ODD,
    GONE,
]
QUERIES = [query.text for query in NOTES.queries[::40]] + ["zepelin hangar", "备份", "the bilimp mast"]


def answers(corpus):
    found = [
        gather(corpus, query, None, only)
        for query in QUERIES
        for only in (Filter(), Filter(frozenset({"kind:gotcha"})))
    ]
    return [(one.keys, one.signals["keywords"].tolist(), one.corrections) for one in found]


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "index" / keyword_file.NAME
    Corpus(DOCUMENTS, keywords=path)
    return path


@pytest.fixture
def analysed(saved, monkeypatch):
    """The texts that are analysed from here on."""
    texts, count = [], SparseLeg._count
    monkeypatch.setattr(SparseLeg, "_count", lambda leg, text: texts.append(text) or count(leg, text))
    return texts


def test_only_what_changed_since_the_save_is_analysed_and_the_answers_are_a_rebuilds(saved, analysed):
    edited, new = Document(DOCUMENTS[0].key, "Moor the blimp at the mast."), Document("new", "Lunch is at noon.")
    now, before = [edited, new, *DOCUMENTS[20:-1]], saved.read_bytes()
    restored = Corpus(now, keywords=saved)
    assert [text.strip() for text in analysed] == [edited.text, new.text]
    assert saved.read_bytes() == before  # so small a change is not worth a save
    assert answers(restored) == answers(Corpus(now))
    assert gather(restored, "zepelin bilimp", None).corrections == {"bilimp": "blimp"}

    restored.update([GONE], [DOCUMENTS[30].key])
    assert answers(restored) == answers(Corpus(list(restored.documents.values())))


def from_another_release(path):
    header, _, rest = gzip.decompress(path.read_bytes()).partition(b"\n")
    other = json.loads(header) | {"analysis": "other", "frequencies": {}}
    path.write_bytes(gzip.compress(json.dumps(other).encode() + b"\n" + rest))


def with_one_wrong_letter(path):
    stored = gzip.compress(gzip.decompress(path.read_bytes()), compresslevel=0)
    path.write_bytes(stored.replace(b" zeppelin ", b" zeppelim "))


@pytest.mark.parametrize("damage", [*DAMAGE.values(), from_another_release, with_one_wrong_letter])
def test_a_file_that_cannot_be_trusted_is_made_again(saved, analysed, damage):
    damage(saved)
    Corpus(DOCUMENTS, keywords=saved)
    assert len(analysed) == len(DOCUMENTS)
    assert gather(Corpus(DOCUMENTS, keywords=saved), "zeppelin", None).keys == [GONE.key]
    assert len(analysed) == len(DOCUMENTS)


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "index").write_bytes(b"")
    corpus = Corpus(DOCUMENTS, keywords=tmp_path / "index" / keyword_file.NAME)
    assert gather(corpus, "zeppelin", None).keys == [GONE.key]


def test_a_removed_item_is_not_served_from_the_file_and_reindex_takes_its_text_out(world, project):
    path = project / ".cambium" / "index" / keyword_file.NAME
    items = [{"id": note.key, "content": note.text} for note in DOCUMENTS if note not in ODD]
    write_local(project, items[-10:])
    assert ids(world.open(project).call("recall", query="zeppelin")["results"]) == [GONE.key]
    assert not path.exists()  # a small store gains nothing from it

    write_local(project, items)
    world.open(project).call("recall", query="zeppelin")
    write_local(project, items[:-1])
    reply = world.open(project).call("recall", query="zeppelin")
    assert (reply["results"], reply["weak_matches"]) == ([], [])
    assert b"zeppelin" in gzip.decompress(path.read_bytes())
    assert world.cli(project, "reindex").returncode == 0
    assert b"zeppelin" not in gzip.decompress(path.read_bytes())
