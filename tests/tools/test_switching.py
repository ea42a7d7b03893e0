import json

from tests.support.world import SAMPLES, git, local_file


def sample(scope):
    return json.loads((SAMPLES / f"knowledge.{scope}.json").read_bytes())


def test_the_sample_stores_open_whole_and_unchanged(scopes):
    scopes.load_samples()
    cambium = scopes.open()
    totals = {scope: counts["total"] for scope, counts in cambium.call("status")["scopes"].items()}
    assert totals == {"local": 13, "team": 7, "org": 4}
    for scope in totals:
        for item in sample(scope)["items"]:
            reply = cambium.call("get_item", item_id=item["id"])
            assert (reply["scope"], reply["item"], reply["warnings"]) == (scope, item, [])
    assert local_file(scopes.clone).read_bytes() == (SAMPLES / "knowledge.local.json").read_bytes()


def test_writes_keep_every_field_and_stay_readable_by_cambium_remote(scopes):
    scopes.load_samples()
    cambium = scopes.open()
    local = json.loads(local_file(scopes.clone).read_bytes())
    loose = {"id": "by-hand", "content": "Round half to even", "tags": "a b", "trust": {"endorsements": None}}
    local_file(scopes.clone).write_text(json.dumps(local | {"items": [*local["items"], loose]}), encoding="utf-8")
    cambium.call("promote", item_id="by-hand", force=True)
    cambium.call("promote", item_id="by-hand", to_scope="org", force=True)
    verified = {"k-716a4751", "k-4c1feecd", "k-0f28e06e"}
    for item_id in verified:
        cambium.call("verify_entry", item_id=item_id, note="Checked")

    stamped = dict.fromkeys(["last_verified", "last_verified_note", "updated_at"])
    for scope in ("local", "team", "org"):
        stored = scopes.stored(scope)
        assert list(stored) == sorted(stored)
        for item in sample(scope)["items"]:
            ignored = stamped if item["id"] in verified else {}
            assert stored[item["id"]] | ignored == item | ignored
    assert json.loads(local_file(scopes.clone).read_bytes())["imported"] == local["imported"]

    assert scopes.stored("org")["by-hand"]["tags"] == ["a", "b"]
    for remote, branch in ((scopes.remote, "cambium"), (scopes.org_remote, "main")):
        for item in json.loads(git(remote, "show", f"{branch}:knowledge.json"))["items"]:
            assert isinstance(item["tags"], list)
            assert all(isinstance(text, str) for text in (item["id"], item["content"], *item["tags"]))
            assert isinstance(item["trust"]["endorsements"], list)
            assert item.get("status", "active") in ("active", "deprecated")
