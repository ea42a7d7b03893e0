import pytest

from benchmarks import similar as benchmark
from cambium.recall.similar import likely_duplicates
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.tools import run
from cambium_index.storage.corpus import Corpus
from tests.support.learning import NEW_PORT, PORT, capture
from tests.support.world import ids, local_items, write_local

OTHERS = [
    "The staging database is restored from an anonymised production snapshot every Monday.",
    "Deploys are frozen from Friday noon until Monday morning.",
    "Invoices are immutable once they are finalised; issue a credit note instead.",
]


@pytest.fixture(params=["world", "hybrid"])
def either(request):
    return request.getfixturevalue(request.param)


def opened(world, clone):
    session = Session(clone)
    world.cleanup.callback(session.close)
    return session


def test_a_changed_value_is_flagged_and_stored_and_a_related_note_is_not_flagged(either):
    clone = either.project()
    cambium = either.open(clone)
    old = capture(cambium, PORT)
    assert [cambium.call("capture", content=other)["similar"] for other in OTHERS] == [[], [], []]
    reply = cambium.call("capture", content=NEW_PORT)
    assert reply["similar"] == [{"id": old, "scope": "local", "content": PORT}]
    assert local_items(clone)[reply["item"]["id"]]["content"] == NEW_PORT


@pytest.mark.parametrize("content", ["Use pnpm", "5432", "数据库端口已经改了", "Restart the worker. " * 3_000])
def test_an_exact_copy_is_flagged_whatever_its_text(either, content):
    cambium = either.open(either.project())
    first = capture(cambium, content, why="It was seen in the spring incident, and again during the migration.")
    reply = cambium.call("capture", content=content)
    assert (ids(reply["similar"]), reply["warnings"]) == ([first], [])


def test_at_most_three_active_items_are_listed(cambium):
    retired, *active = [capture(cambium, PORT) for _ in range(5)]
    cambium.call("deprecate", item_id=retired)
    listed = ids(cambium.call("capture", content=PORT)["similar"])
    assert len(listed) == 3
    assert set(listed) < set(active)


def test_a_team_item_is_flagged_in_a_fresh_clone(team):
    _, cambium = team
    assert cambium.call("capture", content=NEW_PORT)["similar"] == [{"id": "k-port", "scope": "team", "content": PORT}]


def test_a_capture_outlives_a_failure_of_the_index(cambium, clone, monkeypatch):
    monkeypatch.setattr(Corpus, "matches", None)
    reply = cambium.call("capture", content=PORT)
    assert (reply["similar"], list(local_items(clone))) == ([], [reply["item"]["id"]])
    assert "Similar items were not looked for" in reply["warnings"][0]


def test_without_its_model_a_capture_compares_keywords(world, clone):
    cambium = world.open(clone, CAMBIUM_MODEL="/no/such/model")
    old = capture(cambium, PORT)
    assert ids(cambium.call("capture", content=NEW_PORT)["similar"]) == [old]


def test_a_capture_embeds_its_own_texts_once_and_nothing_else(hybrid):
    session = opened(hybrid, hybrid.project())
    for content in (PORT, *OTHERS):
        run(session, "capture", {"content": content})
    embedder = Call(session).space.search.engine.embedder
    before = embedder.embedded
    run(session, "capture", {"content": NEW_PORT, "asks": ["which port"]})
    assert embedder.embedded - before == 2
    assert run(session, "recall", {"query": "which port"})["retrieval"] == "hybrid"
    assert embedder.embedded - before == 2


def test_likely_duplicates_pairs_the_newer_with_the_older(either):
    clone = either.project()
    call = Call(opened(either, clone))
    assert likely_duplicates(call, 5) == []
    contents = enumerate([PORT, *OTHERS, NEW_PORT, OTHERS[1]], 1)
    write_local(clone, [{"id": f"k-{day}", "content": text, "created_at": f"2026-01-0{day}"} for day, text in contents])
    pairs = [(newer.item.id, older.item.id) for newer, older in likely_duplicates(call, 5)]
    assert sorted(pairs) == [("k-5", "k-1"), ("k-6", "k-3")]
    assert len(likely_duplicates(call, 1)) == 1


def test_keywords_alone_keep_their_measured_quality_on_two_of_the_test_projects(world):
    figures = benchmark.figures(list(benchmark.outcomes("test", "none", projects=2)))
    assert figures["precision"] >= 0.84
    assert figures["recall"] >= 0.84
