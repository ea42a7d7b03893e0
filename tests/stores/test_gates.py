import pytest

from cambium.base.errors import CambiumError
from tests.stores.rig import RULE, branches, note, tip
from tests.support.world import git, ids, local_items, remote_items, write_local

SPECIFIC = "src/refunds.py must send a key."


def test_only_items_that_earned_team_scope_go_there_and_in_one_commit(rig):
    earned = [note("k-endorsed"), note("k-recalled", trust={"recalls": 3})]
    write_local(rig.clone, [*earned, note("k-new", trust={"recalls": 2}), note("k-retired", status="deprecated")])
    cambium = rig.open()
    preview = cambium.call("promote", dry_run=True)
    assert (preview["status"], sorted(ids(preview["items"]))) == ("dry_run", ids(earned))
    assert (branches(rig.remote), len(local_items(rig.clone))) == (["main"], 4)

    assert sorted(ids(cambium.call("promote")["items"])) == list(remote_items(rig.remote)) == ids(earned)
    item = remote_items(rig.remote)["k-recalled"]
    assert (item["scope"], item["last_verified"]) == ("team", item["promoted_at"])
    assert git(rig.remote, "rev-list", "--count", "cambium") == "1"
    assert cambium.call("promote")["status"] == "none_eligible"

    refusal = cambium.call("promote", item_id="k-new")
    assert (refusal["status"], "2 of the 3 recalls" in refusal["message"]) == ("not_eligible", True)
    assert cambium.call("promote", item_id="k-new", force=True)["status"] == "promoted"
    assert cambium.call("promote", item_id="k-retired", force=True)["status"] == "not_eligible"
    assert list(local_items(rig.clone)) == ["k-retired"]


def test_org_needs_an_endorsement_and_a_general_body(rig):
    rig.seed_team(note("k-popular", trust={"recalls": 99}), note("k-specific", SPECIFIC))
    write_local(rig.clone, [note("k-local")])
    cambium, before = rig.open_with_org(), (tip(rig.remote), tip(rig.org, "main"))

    def promote(item_id, **arguments):
        return cambium.call("promote", item_id=item_id, to_scope="org", **arguments)

    assert promote("k-popular")["status"] == promote("k-local", force=True)["status"] == "not_eligible"
    assert promote("k-specific", dry_run=True)["project_local_signals"] == ["names a file or path: src/refunds.py"]
    assert promote("k-specific", org_content="See tests/refunds.py")["status"] == "not_generalized"
    assert promote("k-specific", force=True, dry_run=True)["status"] == "dry_run"
    assert (tip(rig.remote), tip(rig.org, "main")) == before

    assert promote("k-specific", org_content=RULE)["status"] == promote("k-popular", force=True)["status"] == "promoted"
    item = remote_items(rig.org, "main")["k-specific"]
    assert (item["content"], item["example"], item["scope"], remote_items(rig.remote)) == (RULE, SPECIFIC, "org", {})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"to_scope": "org", "item_id": "k-1"}, "CAMBIUM_ORG_REPO"), ({"org_content": RULE}, "applies only with")],
)
def test_arguments_that_cannot_apply_are_explained(rig, arguments, message):
    with pytest.raises(CambiumError, match=message):
        rig.open().call("promote", **arguments)


def test_a_teammates_twin_joins_the_org_item_without_replacing_its_wording(rig):
    rig.seed_org(note("k-1"))
    twin = note("k-1", SPECIFIC, created_by="agent-c", revised_at="2026-06-01T00:00:00+00:00", trust={"recalls": 3})
    write_local(rig.clone, [twin])
    assert rig.open_with_org().call("promote")["items"][0]["scope"] == "org"
    item = remote_items(rig.org, "main")["k-1"]
    assert (item["content"], "history" in item, list(local_items(rig.clone))) == (RULE, False, ["a-k-1"])
    assert local_items(rig.clone)["a-k-1"]["history"][0]["content"] == SPECIFIC


def test_a_retired_twin_does_not_retire_the_teams_item(rig):
    rig.seed_team(note("k-1"))
    write_local(rig.clone, [note("k-1", created_by="agent-c", status="deprecated")])
    assert rig.open().call("promote")["status"] == "none_eligible"
    assert remote_items(rig.remote) == {"k-1": note("k-1")}


def test_deprecate_retires_every_copy_and_repeating_it_commits_nothing(rig):
    rig.seed_org(note("k-1"))
    rig.seed_team(note("k-1"))
    write_local(rig.clone, [note("k-1")])
    cambium = rig.open_with_org()
    assert cambium.call("deprecate", item_id="k-1")["scope"] == "org"
    stores = [local_items(rig.clone), remote_items(rig.remote), remote_items(rig.org, "main")]
    assert [store["k-1"]["status"] for store in stores] == ["deprecated"] * 3
    before = tip(rig.remote), tip(rig.org, "main")
    cambium.call("deprecate", item_id="k-1")
    assert (tip(rig.remote), tip(rig.org, "main")) == before
