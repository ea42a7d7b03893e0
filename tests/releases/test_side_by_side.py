"""A team does not upgrade all at once, and a person may go back: both versions use one store in turn."""

import json
from functools import partial

import pytest

from cambium import Cambium
from tests.releases.support import lost
from tests.support.world import git, ids, local_file, local_items, remote_items


@pytest.fixture(autouse=True)
def fetch_before_each_read(world, monkeypatch):
    monkeypatch.setenv("CAMBIUM_SYNC_SECONDS", "0")


def present(clone, tool, /, **arguments):
    """Closed after each call, so that its turn is over."""
    with Cambium(clone) as cambium:
        return cambium.call(tool, **arguments)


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


def test_one_clone_is_used_by_both_in_turn(released, remote, clone):
    def old(tool, **arguments):
        reply = released.call(clone, tool, **arguments)
        released.close(clone)
        return reply

    new = partial(present, clone)
    turns = {capture(old, "refund"): (old, new), capture(new, "payout"): (new, old)}
    promoted = {capture(old, "invoice"): (old, new), capture(new, "ledger"): (new, old)}
    for item_id, (author, _) in (turns | promoted).items():
        author("endorse", item_id=item_id, note="First.")
    local_file(clone).write_text(with_unknown_fields(local_file(clone).read_bytes()), encoding="utf-8")
    before = local_items(clone)

    for item_id, (author, other) in turns.items():
        hand_over(author, other, item_id, before[item_id])
    for item_id, (author, other) in promoted.items():
        author("recall", query=item_id, limit=1)
        other("recall", query=item_id, limit=1)
        assert other("promote", item_id=item_id)["status"] == "promoted"
    old("recall", query="quokka habitat")
    new("recall", query="quokka habitat")

    assert (local_items(clone).keys(), remote_items(remote).keys()) == (turns.keys(), promoted.keys())
    after = local_items(clone) | remote_items(remote)
    assert lost({item_id: lasting(item) for item_id, item in before.items()}, after) == []
    assert [item["trust"]["recalls"] for item in after.values()] == [2, 2, 2, 2]
    assert json.loads(local_file(clone).read_bytes())["later"] == {"format": 9}
    for call in (old, new):
        assert [(gap["query"], gap["count"]) for gap in call("knowledge_gaps")["gaps"]] == [("quokka habitat", 2)]
