import pytest

from cambium import CambiumError
from tests.support.learning import NEW_PORT, PORT, capture, refuse_pushes, store_of
from tests.support.world import git, ids, local_items, remote_items

OLD = {"id": "k-port", "content": PORT}


def served(cambium):
    """Whether each result is disputed, by its id. A warning must say the same."""
    reply = cambium.call("recall", query="staging database port")
    found = {result["id"]: result.get("disputed", False) for result in reply["results"]}
    assert any(found.values()) == any("is disputed" in line for line in reply["warnings"])
    return found


@pytest.fixture
def teammate(world, team):
    return world.open(world.clone(team[0], "teammate"), CAMBIUM_SYNC_SECONDS=0)


def test_a_local_item_is_retired_at_once_and_only_once(world, project):
    cambium = world.open(project)
    old = capture(cambium, PORT)
    reply = cambium.call("capture", content=NEW_PORT, supersedes=old)
    new = reply["item"]["id"]
    assert (reply["item"]["supersedes"], reply["superseded"]["retired"], reply["similar"]) == (old, True, [])
    assert (local_items(project)[old]["superseded_by"], served(cambium)) == (new, {new: False})
    for item_id, message in (("k-none", "No item has the id"), (old, f"replaced by {new}")):
        with pytest.raises(CambiumError, match=f"Nothing was stored.*{message}"):
            capture(cambium, "Port 7000.", supersedes=item_id)
    assert set(local_items(project)) == {old, new}


def test_a_team_item_is_disputed_until_one_commit_replaces_it(team, teammate):
    remote, cambium = team
    reply = cambium.call("capture", content="Port 7000.", supersedes="k-port")
    assert reply["superseded"] == {"id": "k-port", "retired": False, "disputed": True}
    new = capture(cambium, NEW_PORT, supersedes=reply["item"]["id"])
    assert served(teammate) == {"k-port": True}
    assert "is disputed" in teammate.call("session_primer")["warnings"][0]
    assert ids(teammate.call("review_promotions")["disputed"]) == ["k-port"]
    assert cambium.call("promote", item_id=new)["status"] == "not_eligible"

    cambium.call("endorse", item_id=new)
    before = git(remote, "rev-parse", "cambium")
    cambium.call("promote")
    assert git(remote, "rev-list", "--count", "--grep=Count recalls", "--invert-grep", f"{before}..cambium") == "1"
    assert (remote_items(remote)["k-port"]["superseded_by"], served(teammate)) == (new, {new: False})


def test_a_dispute_ends_when_its_replacement_is_retired_or_the_item_is_verified(team, teammate):
    _, cambium = team
    cambium.call("deprecate", item_id=capture(cambium, NEW_PORT, supersedes="k-port"))
    assert served(teammate) == {"k-port": False}
    capture(cambium, NEW_PORT, supersedes="k-port")
    teammate.call("verify_entry", item_id="k-port")
    assert served(teammate) == {"k-port": False}


def test_a_mark_that_the_remote_refuses_loses_nothing(team):
    remote, cambium = team
    refuse_pushes(remote)
    reply = cambium.call("capture", content=NEW_PORT, supersedes="k-port")
    new = reply["item"]["id"]
    assert reply["superseded"] == {"id": "k-port", "retired": False, "disputed": False}
    assert any("was not retired" in line and "pushes are closed" in line for line in reply["warnings"])
    assert served(cambium) == {"k-port": True, new: False}
    (remote / "hooks" / "pre-receive").unlink()
    cambium.call("promote", item_id=new, force=True)
    assert served(cambium) == {new: False}


def test_an_org_item_stays_until_its_replacement_reaches_org(scopes):
    cambium = scopes.open(org=[OLD])
    new = capture(cambium, NEW_PORT, supersedes="k-port")
    cambium.call("endorse", item_id=new)
    cambium.call("promote")
    assert served(cambium) == {"k-port": True, new: False}
    cambium.call("promote", item_id=new, to_scope="org")
    assert (scopes.stored("org")["k-port"]["superseded_by"], served(cambium)) == (new, {new: False})


def test_one_pull_request_brings_the_new_item_and_retires_the_old(reviewed_org):
    remote, cambium = reviewed_org
    reply = cambium.call("capture", content=NEW_PORT, supersedes="k-port")
    new = reply["item"]["id"]
    assert (reply["superseded"]["retired"], reply["superseded"]["via"]) == (False, "pr")
    assert "status" not in remote_items(remote, reply["superseded"]["branch"])["k-port"]
    cambium.call("promote", item_id=new, force=True)
    proposed = remote_items(remote, cambium.call("promote", item_id=new, to_scope="org", force=True)["branch"])
    assert (proposed[new]["content"], proposed["k-port"]["status"]) == (NEW_PORT, "deprecated")
    assert remote_items(remote, "main") == {"k-port": OLD}


def test_a_replacement_that_an_older_release_promoted_takes_the_place(world, remote, clone):
    new = {"id": "k-new", "content": NEW_PORT, "supersedes": "k-port"}
    world.commit_to(remote, "cambium", store_of(OLD | {"pending_successors": [{"id": "k-new"}]}, new))
    with world.open(clone, CAMBIUM_SYNC_SECONDS=0) as cambium:
        assert served(cambium) == {"k-new": False}
    assert world.cli(clone, "sync").returncode == 0
    assert remote_items(remote)["k-port"]["superseded_by"] == "k-new"
