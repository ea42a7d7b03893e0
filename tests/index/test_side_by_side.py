"""No search waits for another, for a new base or for a backlog."""

import threading
from concurrent.futures import ThreadPoolExecutor

from cambium_index.storage.folder import IndexFolder
from cambium_models.running.encoder import ProfileEncoder
from tests.index.test_following import NOTE, PARAPHRASE, embedded
from tests.support.world import ids, write_local

PATIENCE = 60
PORTS = [{"id": str(number), "content": f"Service {number} has port {8_000 + number}."} for number in range(1_300)]


def held_up(monkeypatch, owner, name, when=lambda *arguments: True):
    """Makes a method wait. Gives the events that tell of its start and allow its end."""
    began, may_end, method = threading.Event(), threading.Event(), getattr(owner, name)

    def waiting(own, *arguments, **options):
        if when(*arguments):
            began.set()
            assert may_end.wait(PATIENCE)
        return method(own, *arguments, **options)

    monkeypatch.setattr(owner, name, waiting)
    return began, may_end


def test_a_recall_that_is_being_encoded_holds_up_no_capture_or_recall(hybrid, monkeypatch):
    cambium = hybrid.open(hybrid.project())
    old = cambium.call("capture", content=NOTE)["item"]["id"]
    began, may_end = held_up(monkeypatch, ProfileEncoder, "start_query", lambda text: text == PARAPHRASE)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(cambium.call, "recall", query=PARAPHRASE)
        assert began.wait(PATIENCE)
        new = cambium.call("capture", content="Office plants are watered by the cleaners on Fridays.")["item"]["id"]
        assert ids(cambium.call("recall", query="who waters the plants in the office?")["results"]) == [new]
        may_end.set()
        assert ids(slow.result()["results"]) == [old]


def test_saving_and_a_backlog_of_vectors_hold_up_no_recall_and_show_their_progress(hybrid, monkeypatch):
    clone = hybrid.project()
    write_local(clone, PORTS[:1_000])
    with hybrid.open(clone, CAMBIUM_MODEL="none") as first:
        first.call("recall", query="port")
    write_local(clone, PORTS)
    saving = held_up(monkeypatch, IndexFolder, "save")
    embedding = held_up(monkeypatch, ProfileEncoder, "texts", lambda texts, pause=None: pause and embedded(cambium))
    cambium = hybrid.open(clone)
    try:
        assert cambium.call("recall", query="port 8007")["retrieval"] == "keyword"
        assert saving[0].wait(PATIENCE) and embedding[0].wait(PATIENCE)
        new = cambium.call("capture", content=NOTE)["item"]["id"]
        reply = cambium.call("recall", query="staging database wiped")
        assert ids(reply["results"]) == [new]
        index = cambium.call("status")["index"]
        assert index["embedded"] > 0
        assert f"{index['pending']:,} of 1,301 items have no vectors yet" in reply["warnings"][0]
    finally:
        for _, may_end in (saving, embedding):
            may_end.set()


def test_an_earlier_releases_index_is_rebuilt_and_removed(world):
    clone = world.project()
    write_local(clone, PORTS[:150])
    (index := clone / ".cambium" / "index").mkdir()
    old = [index / name for name in ("segment-1-2.parcel", "view-1-2.json", "embeddings-1.bin", "level-keyword.json")]
    for path in old:
        path.write_bytes(b"old")
    assert ids(world.open(clone).call("recall", query="port 8007")["results"])[0] == "7"
    assert not any(path.exists() for path in old)


def test_a_new_process_lists_the_gaps_without_encoding_them_again(hybrid, monkeypatch):
    clone = hybrid.project()
    write_local(clone, [{"id": "it", "content": NOTE}])
    asked = ["who signs off on holiday requests", "who approves holiday requests", "where is the wifi password"]
    with hybrid.open(clone) as first:
        assert all(first.call("recall", query=query)["no_confident_match"] for query in asked)
    for name in ("start_query", "texts"):
        monkeypatch.setattr(ProfileEncoder, name, None)
    assert [gap["count"] for gap in hybrid.open(clone).call("knowledge_gaps")["gaps"]] == [2, 1]
