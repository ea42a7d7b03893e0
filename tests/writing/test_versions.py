"""Edits that merge, and can be undone."""

import json
import shlex

import pytest

from cambium import CambiumError
from tests.support.counting import hook
from tests.support.learning import NEW_PORT, PORT, TOKEN, capture, store_of
from tests.support.world import git, ids, local_items, remote_items, write_local


@pytest.fixture
def cambium(world, project):
    return world.open(project)


def version(cambium, item_id):
    return cambium.call("get_item", item_id=item_id)["version"]


def test_a_version_follows_hand_edits_and_not_trust(cambium, project):
    item_id = capture(cambium, PORT)
    seen = version(cambium, item_id)
    assert cambium.call("recall", query="staging database port")["results"][0]["version"] == seen
    assert cambium.call("endorse", item_id=item_id, version=seen)["version"] == seen
    stored, found = local_items(project)[item_id], {seen}
    edits = {"content": "x", "why": "x", "valid_while": "x", "tags": ["x"], "asks": ["x"], "kind": "x", "status": "x"}
    for name, value in edits.items():
        write_local(project, [stored | {name: value}])
        found.add(version(cambium, item_id))
    assert len(found) == len(edits) + 1
    assert "version" not in stored
    write_local(project, [stored | {"version": 2}])
    reply = cambium.call("get_item", item_id=item_id)
    assert (reply["item"]["version"], reply["version"]) == (2, seen)
    with pytest.raises(CambiumError, match="is not a version"):
        cambium.call("revise", item_id=item_id, why="x", version="7")


def test_a_whole_form_keeps_what_others_changed_and_a_clash_shows_both(cambium):
    item_id = capture(cambium, PORT, why="one\ntwo", valid_while="we use RDS")
    form = {"content": NEW_PORT, "why": "one\r\ntwo", "valid_while": "we use RDS", "asks": [""], "item_id": item_id}
    seen = version(cambium, item_id)
    cambium.call("feedback", query="laptop hangs in a cafe", item_id=item_id)
    cambium.call("revise", item_id=item_id, valid_while="we use Aurora")
    theirs = {"why": "one\ntwo", "valid_while": "we use Aurora", "asks": ["laptop hangs in a cafe"]}
    saved = cambium.call("revise", **form, version=seen)["item"]
    assert saved.items() >= (theirs | {"content": NEW_PORT}).items()
    assert cambium.call("revise", **form, version=seen)["item"] == saved

    form["content"] = "Port 7000."
    clash = cambium.call("revise", **form, version=seen)
    assert (clash["status"], clash["version"]) == ("conflict", version(cambium, item_id))
    assert clash["conflicts"] == [{"field": "content", "yours": "Port 7000.", "theirs": NEW_PORT}]
    saved = cambium.call("revise", **form, version=clash["version_to_overwrite"])["item"]
    assert saved.items() >= (theirs | {"content": "Port 7000."}).items()


def test_nothing_is_decided_on_a_text_that_changed_after_it_was_read(world, cambium, project):
    item_id = capture(cambium, PORT)
    seen = cambium.call("revise", item_id=item_id, why="firewall")["version"]
    cambium.call("revise", item_id=item_id, why="proxy")
    before = local_items(project)
    for tool in ("endorse", "verify_entry", "deprecate", "promote", "undo"):
        reply = cambium.call(tool, item_id=item_id, version=seen)
        assert (reply["status"], reply["conflicts"]) == ("conflict", [{"field": "why", "theirs": "proxy"}])
    assert world.cli(project, "endorse", item_id, "--version", seen).returncode == 1
    assert local_items(project) == before

    seen = version(cambium, item_id)
    cambium.call("revise", item_id=item_id, tags="db")
    assert cambium.call("endorse", item_id=item_id, version=seen)["status"] == "endorsed"


@pytest.mark.parametrize("names_version", [True, False])
def test_an_endorsement_is_refused_if_the_text_changes_during_its_push(world, team, names_version):
    remote, cambium = team
    seen = version(cambium, "k-port") if names_version else ""
    git(remote, "branch", "teammate", "cambium")
    world.commit_to(remote, "teammate", store_of({"id": "k-port", "content": NEW_PORT}))
    move = f"env -u GIT_QUARANTINE_PATH git -C {shlex.quote(str(remote))} update-ref refs/heads/cambium teammate"
    hook(remote, f'rm "$0"; {move}')
    assert cambium.call("endorse", item_id="k-port", version=seen)["status"] == "conflict"
    assert remote_items(remote)["k-port"] == {"id": "k-port", "content": NEW_PORT}


def test_every_field_has_a_history_and_undo_steps_back_through_it(cambium):
    first = {"content": PORT, "why": "firewall", "tags": ["db"], "asks": ["which port"], "valid_while": "RDS"}
    second = {"content": NEW_PORT, "why": "proxy", "tags": ["sql"], "asks": ["what port"], "valid_while": ""}
    item_id = capture(cambium, **first)
    cambium.call("endorse", item_id=item_id)
    versions = [version(cambium, item_id)]
    for name, value in second.items():
        reply = cambium.call("revise", item_id=item_id, **{name: value})
        entry = reply["item"]["history"][-1]
        assert (entry["fields"], entry[name]) == ([name], first[name])
        versions.append(reply["version"])
    assert cambium.call("review_promotions")["eligible_for_team"] == []

    assert [cambium.call("undo", item_id=item_id)["version"] for _ in second] == versions[-2::-1]
    assert ids(cambium.call("review_promotions")["eligible_for_team"]) == [item_id]
    with pytest.raises(CambiumError, match="no revision left"):
        cambium.call("undo", item_id=item_id)
    assert cambium.call("undo", item_id=item_id, entry=10)["item"]["content"] == NEW_PORT
    with pytest.raises(CambiumError, match="Entry 99"):
        cambium.call("undo", item_id=item_id, entry=99)


def test_undo_keeps_asks_learned_since_and_reads_an_older_history(cambium, project):
    history = [{"content": PORT, "why": "firewall", "replaced_by": "b", "replaced_at": "2026-01-01"}, {"odd": 1}]
    write_local(project, [{"id": "k-1", "content": NEW_PORT, "asks": ["first"], "history": history}])
    cambium.call("revise", item_id="k-1", asks=["second"])
    cambium.call("feedback", query="laptop hangs", item_id="k-1")
    assert cambium.call("undo", item_id="k-1")["item"]["asks"] == ["first", "laptop hangs"]
    assert cambium.call("undo", item_id="k-1")["item"].items() >= {"content": PORT, "why": "firewall"}.items()


def test_a_secret_that_is_revised_out_of_a_detail_stays_out(cambium):
    item_id = capture(cambium, PORT, why=f"log in with {TOKEN}")
    cambium.call("revise", item_id=item_id, asks=[f"is it {TOKEN}"])
    assert TOKEN not in json.dumps(cambium.call("revise", item_id=item_id, why="see the vault", asks=[]))


def test_a_generalization_can_be_undone(team):
    remote, cambium = team
    cambium.call("endorse", item_id="k-port")
    cambium.call("generalize", item_id="k-port", org_content="Databases take VPN connections only.")
    assert cambium.call("generalize", item_id="k-port", org_content="Keep databases behind the VPN.")["detail"]
    assert cambium.call("undo", item_id="k-port")["item"]["content"] == "Databases take VPN connections only."
    cambium.call("undo", item_id="k-port")
    item = remote_items(remote)["k-port"]
    assert (item["content"], item["example"], "outdated" in item["trust"]["endorsements"][0]) == (PORT, "", False)


def test_a_retirement_is_undone_in_every_scope_and_a_leftover_does_not_repeat_it(scopes):
    note = {"id": "k-1", "content": PORT}
    cambium = scopes.open(local=[note], team=[note])
    cambium.call("deprecate", item_id="k-1", reason="Gone")
    leftover = scopes.stored("local")["k-1"]
    reply = cambium.call("undo", item_id="k-1")
    assert (reply["status"], reply["item"]["history"][-1]["deprecated_reason"]) == ("restored", "Gone")
    assert [scopes.stored(scope)["k-1"]["status"] for scope in ("local", "team")] == ["active", "active"]
    write_local(scopes.clone, [leftover])
    cambium.call("promote")
    assert ids(cambium.call("recall", query="staging database port")["results"]) == ["k-1"]


def test_the_first_release_can_edit_in_between(released, world, team):
    remote, cambium = team
    old_clone = world.clone(remote, "old")
    seen = cambium.call("revise", item_id="k-port", tags="db")["version"]
    new = capture(cambium, NEW_PORT, supersedes="k-port")
    released.call(old_clone, "revise", item_id="k-port", why="firewall")
    assert cambium.call("endorse", item_id="k-port", version=seen)["status"] == "conflict"
    item = cambium.call("revise", item_id="k-port", why="", asks="which port", version=seen)["item"]
    assert (item["why"], item["asks"], ids(item["pending_successors"])) == ("firewall", ["which port"], [new])


def test_an_undo_from_an_old_reading_is_refused(scopes):
    cambium = scopes.open(team=[{"id": "k-1", "content": "Keep src/db.py small."}])
    seen = cambium.call("generalize", item_id="k-1", org_content="Keep modules small.")["version"]
    cambium.call("revise", item_id="k-1", why="They are read often.")
    cambium.call("undo", item_id="k-1")
    cambium.call("revise", item_id="k-1", tags="style")
    assert cambium.call("undo", item_id="k-1", version=seen)["status"] == "conflict"
    seen = cambium.call("get_item", item_id="k-1")["version"]
    retired = cambium.call("deprecate", item_id="k-1")["version"]
    assert cambium.call("undo", item_id="k-1", version=seen)["status"] == "conflict"
    assert cambium.call("undo", item_id="k-1", version=retired)["status"] == "restored"
    assert "restored already" in cambium.call("undo", item_id="k-1", version=retired)["message"]
    assert scopes.stored("team")["k-1"]["tags"] == ["style"]


def test_undoing_a_merge_that_recorded_no_gains_names_what_stays(cambium, project):
    gone = {"id": "k-1", "content": PORT, "asks": ["which port"], "status": "deprecated", "superseded_by": "k-2"}
    write_local(
        project, [gone, {"id": "k-2", "content": NEW_PORT, "asks": ["which port"], "merged_recalls": {"k-1": 0}}]
    )
    assert (
        "k-2 keeps these asks and tags, which k-1 has too: which port"
        in cambium.call("undo", item_id="k-1")["warnings"]
    )
