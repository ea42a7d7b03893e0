"""Text that was discarded, or purged from the remote, is left in no file of ours, even under a running server."""

import pytest

from cambium.recall import labels
from cambium.stores import item_cache
from cambium.stores.logs import Cache, Table
from tests.doctor.support import doctor, home_of
from tests.support.world import git, ids, local_items, write_local

TEXT = "The staging door opens with swordfish, as the porter will tell you."


def files_with_the_text(clone):
    """Git's own objects are compressed, and expire by its rules."""
    return [path for path in clone.rglob("*") if path.is_file() and b"swordfish" in path.read_bytes()]


@pytest.fixture
def item_id(cambium, clone, monkeypatch):
    """An item whose text has reached every log and cache."""
    monkeypatch.setattr(item_cache, "WORTH_SAVING", 0)
    cambium.call("capture", content="Rotate the logs weekly, on each host.")
    cambium.call("promote", item_id=next(iter(local_items(clone))), force=True)
    item_id = cambium.call("capture", content=f"Draft: {TEXT}")["item"]["id"]
    cambium.call("revise", item_id=item_id, content=TEXT)
    assert ids(cambium.call("recall", query=TEXT)["results"]) == [item_id]
    cambium.call("feedback", query="is it swordfish", item_id=item_id, helpful=True)
    home = home_of(clone)
    labels.record(home, labels.Label("unrelated", "k-other", helpful=False))
    Table("enrich", list).put(home, {item_id: ["why swordfish"]})
    Cache("verdicts", str, 10).put(home, {"key": TEXT})
    (home.path / "hooks").mkdir()
    (home.path / "hooks" / "session-start.json").write_text(TEXT, encoding="utf-8")
    return item_id


def test_discard(world, clone, cambium, item_id):
    assert world.cli(clone, "discard", "--yes").returncode == 0
    assert item_id not in str(cambium.call("recall", query="staging door"))
    cambium.close()
    assert files_with_the_text(clone) == []


def test_reindex_after_an_item_is_removed_by_hand(world, clone, cambium, item_id):
    write_local(clone, [{"id": f"k-{number}", "content": "x" * 1_000} for number in range(40)])
    cambium.call("recall", query="staging door")
    cambium.close()
    assert world.cli(clone, "reindex").returncode == 0
    assert files_with_the_text(clone / ".cambium" / "index") == []


def test_an_accepted_rewrite(remote, clone, cambium, item_id):
    cambium.call("promote", item_id=item_id, force=True)
    assert ids(cambium.call("recall", query=TEXT)["results"]) == [item_id]
    git(remote, "update-ref", "refs/heads/cambium", "cambium~1")

    assert doctor(clone, accept_rewrite=True)["accepted"][0]["item_ids"] == [item_id]

    assert files_with_the_text(clone) == []
    assert item_id not in str(cambium.call("recall", query="staging door"))
    cambium.close()
    assert files_with_the_text(clone) == []
    assert [label.query for label in labels.read(home_of(clone))] == ["unrelated"]
