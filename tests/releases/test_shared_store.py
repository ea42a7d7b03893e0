"""Teammates upgrade at different times, so each release and this code share one team store."""

import json
from functools import partial

import pytest

from tests.releases.support import lost
from tests.support.world import git, ids, remote_items


@pytest.fixture(autouse=True)
def fetch_before_each_read(world, monkeypatch):
    monkeypatch.setenv("CAMBIUM_SYNC_SECONDS", "0")


def capture(call, topic):
    fields = {"why": "It broke once.", "tags": [topic], "asks": [f"{topic} trouble"], "valid_while": "We bill by card."}
    return call("capture", content=f"Check the {topic} twice.", **fields)["item"]["id"]


def with_unknown_fields(text):
    """The file as a still later release might write it."""
    store = json.loads(text) | {"later": {"format": 9}}
    for item in store["items"]:
        for part in (item, item["source"], item["trust"], *item["trust"]["endorsements"]):
            part["later"] = {"kept": [1, "é"]}
    return json.dumps(store, indent=2)


def lasting(item):
    """Without the fields that the steps below are meant to change."""
    changing = ("content", "scope", "status", "updated_at", "last_verified")
    return {name: value for name, value in item.items() if name not in changing} | {
        "trust": {name: value for name, value in item["trust"].items() if not name.startswith("recalls")}
    }


def hand_over(author, other, item_id, before):
    """Each changes the item in turn, and then sees all that the other did."""
    other("endorse", item_id=item_id, note="Second.")
    assert item_id in ids(other("recall", query=item_id, limit=1)["results"])
    author("verify_entry", item_id=item_id, note="Checked.")
    assert item_id in ids(author("recall", query=item_id, limit=1)["results"])
    other("revise", item_id=item_id, content=f"Check {item_id} three times.")
    revised = author("get_item", item_id=item_id)["item"]
    other("deprecate", item_id=item_id, reason="Automated.")

    for call in (author, other):
        item = call("get_item", item_id=item_id)["item"]
        assert lost(lasting(before), item) == lost(lasting(revised), item) == []
        assert (item["content"], item["last_verified_note"]) == (f"Check {item_id} three times.", "Checked.")
        assert (item["status"], item["deprecated_reason"]) == ("deprecated", "Automated.")
        assert [entry["content"] for entry in item["history"]] == [before["content"]]
        assert [stamp["note"] for stamp in item["trust"]["endorsements"]] == ["First.", "Second."]


def test_two_clones_share_a_team_store(released, world, remote):
    old_clone, new_clone = world.clone(remote, "old/billing"), world.clone(remote, "new/billing")
    old, new = partial(released.call, old_clone), world.open(new_clone, CAMBIUM_AGENT_ID="agent-b").call
    turns = {capture(old, "refund"): (old, new), capture(new, "payout"): (new, old)}
    for item_id, (author, _) in turns.items():
        author("recall", query=item_id, limit=1)
        author("endorse", item_id=item_id, note="First.")
        assert author("promote", item_id=item_id)["status"] == "promoted"
    edited = with_unknown_fields(git(remote, "show", "cambium:knowledge.json"))
    world.commit_to(remote, "cambium", {"knowledge.json": edited})
    before = remote_items(remote)

    for item_id, (author, other) in turns.items():
        hand_over(author, other, item_id, before[item_id])
    released.printed(old_clone, "sync")
    assert world.cli(new_clone, "sync").returncode == 0

    after = remote_items(remote)
    assert lost({item_id: lasting(item) for item_id, item in before.items()}, after) == []
    assert json.loads(git(remote, "show", "cambium:knowledge.json"))["later"] == {"format": 9}
    for item_id in turns:
        seen = [after[item_id], *(call("get_item", item_id=item_id)["item"] for call in (old, new))]
        assert [item["trust"]["recalls"] for item in seen] == [3, 3, 3]
