import json

import pytest

from cambium.importers.board import Board as RealBoard
from cambium.importers.claims import Cursor
from cambium.importers.ingest import repository_name
from tests.importers.support import Board, contents, users_refs
from tests.support.world import git, ids, local_items, remote_items

RELEASES = {"CAMBIUM_RELEASE_CAPTURE": "1"}
REFUND = (
    "[agent-b] finished 'refund endpoint': Refunds need an idempotency key; a repeated key returns the first result. "
    "(files: billing/refunds.py, tests/test_refunds.py)"
)


def test_only_claims_that_are_done_now_are_distilled_until_release_capture_is_on(world, clone, board, cambium):
    board.replay_sample()
    refs = users_refs(clone)
    reply = cambium.call("distill")
    assert contents(clone) == [REFUND]
    assert reply["items"][0]["source"] == {"system": "agentsync", "ref": "agent-b:agent-b/refunds"}
    assert (reply["items"][0]["kind"], reply["released_captured"]) == ("outcome", 0)
    assert world.open(clone, **RELEASES).call("distill")["released_captured"] == 3
    assert users_refs(clone) == refs
    assert git(clone, "status", "--porcelain") == ""


def test_claims_that_came_and_went_between_two_runs_are_captured_once(world, clone, board):
    cambium = world.open(clone, **RELEASES)
    board.commit("agentsync: initialize claims")
    assert cambium.call("distill")["new_items"] == 0
    board.replay_sample()
    assert cambium.call("distill")["new_items"] == 4
    items = {item["source"]["ref"]: item for item in local_items(clone).values()}
    assert "half to even" in items["agent-b:agent-b/rounding"]["content"]
    assert items["agent-b:agent-b/webhooks"]["why"].endswith("Release note: merged")
    assert items["agent-a:agent-a/tax"]["content"] == (
        "[agent-a] released 'tax table import': The vendor's tax file has duplicate postcodes; keep the last row.  "
        "Release note: blocked: the vendor sandbox rejects files above 2 MB"
    )
    again = cambium.call("distill")
    assert (again["new_items"], again["resynced"], len(local_items(clone))) == (0, 0, 4)


def test_a_later_run_reads_only_the_new_commits(world, clone, board, monkeypatch):
    cambium = world.open(clone, **RELEASES)
    board.finish("first", "One.")
    cambium.call("distill")
    board.release("Two\n\nparagraphs (really)")
    read, versions = [], RealBoard.versions
    monkeypatch.setattr(RealBoard, "versions", lambda *span: read.extend(versions(*span)) or read)
    assert cambium.call("distill")["resynced"] == 1
    assert len(read) == 1
    assert [item["why"] for item in local_items(clone).values()] == ["One.  Release note: Two\n\nparagraphs (really)"]


def test_the_same_task_done_twice_is_two_items_and_a_rewritten_history_adds_none(world, remote, clone, board):
    cambium = world.open(clone, **RELEASES)
    board.finish("fix flaky test", "It was the clock.")
    board.finish("fix flaky test", "It was the port.")
    assert cambium.call("distill")["new_items"] == 2
    git(remote, "update-ref", "-d", "refs/heads/agentsync")
    board.commit("Start again")
    assert cambium.call("distill")["new_items"] == 0
    assert contents(clone) == [f"[agent-b] finished 'fix flaky test': It was the {it}." for it in ("clock", "port")]


def test_a_corrected_note_updates_the_local_item_and_is_reported_once_promoted(remote, clone, board, cambium):
    board.finish("retries", "Three tries.")
    (item_id,) = ids(cambium.call("distill")["items"])
    board.update("Five tries.")
    reply = cambium.call("distill")
    assert (reply["new_items"], reply["resynced"]) == (0, 1)
    assert local_items(clone)[item_id]["content"] == "[agent-b] finished 'retries': Five tries."
    cambium.call("promote", item_id=item_id, force=True)
    board.update("Seven tries.")
    (stale,) = cambium.call("distill")["stale_promoted"]
    assert (stale["id"], stale["change"]) == (item_id, "edited")
    assert "Seven tries." in stale["source_says"]
    assert "Five tries." in remote_items(remote)[item_id]["content"]
    (kept,) = local_items(clone).values()
    assert kept["kept_for"] == item_id and "Three tries." in kept["history"][0]["content"]


def test_two_teammates_who_distill_one_claim_and_both_promote_make_one_team_item(world, remote, clone, board):
    board.finish("retries", "Three tries.")
    shallow = world.clone(remote, "my-checkout", "--depth=1", "--no-single-branch")
    first, second = world.open(clone), world.open(shallow, CAMBIUM_AGENT_ID="agent-b", **RELEASES)
    replies = [teammate.call("distill") for teammate in (first, second)]
    assert any("git fetch --unshallow" in line for line in replies[1]["warnings"])
    for teammate, reply in zip((first, second), replies, strict=True):
        teammate.call("promote", item_id=reply["items"][0]["id"], force=True)
    assert len(remote_items(remote)) == 1
    assert first.call("distill")["new_items"] == 0


def test_renaming_the_folder_and_the_remote_adds_nothing(world, remote, clone, board):
    board.finish("retries", "Three tries.")
    world.open(clone).call("distill")
    renamed = clone.rename(clone.with_name("invoicing"))
    git(renamed, "remote", "set-url", "origin", remote.rename(remote.with_name("invoicing.git")))
    reply = world.open(renamed).call("distill")
    assert (reply["sources"]["agentsync"]["records"], reply["new_items"]) == (1, 0)


@pytest.mark.parametrize(
    "url",
    [
        "git@example.com:acme/billing.git",
        "work-alias:acme/billing",
        "ssh://git@example.com:7999/acme/billing.git",
        "https://agent-a@example.com/scm/Acme/Billing.git/",
        "https://example.com/corp/acme/_git/billing",
        "/srv/acme/billing/.git",
    ],
)
def test_every_spelling_of_a_remote_names_one_project(url):
    assert repository_name(url) == "acme/billing"


@pytest.mark.parametrize(
    ("status", "done"), [("DONE - shipped", True), (" ｄｏｎｅ.", True), ("done-ish", False), ("not done", False)]
)
def test_a_status_typed_by_hand_is_understood(status, done):
    cursor = Cursor()
    list(cursor.advance({"agent-a": {"task": "x", "status": status}, "agent-b": None}, ""))
    assert [claim.done for claim in cursor.open.values()] == [done]


def test_quotes_in_a_task_and_quoted_paths_come_through(world, clone, board):
    board.finish("drop 'v1' (old)", None, changed_files=[{"status": "A", "path": '"re\\303\\247u.txt"'}])
    board.release("see 'v2' (new)")
    world.open(clone, **RELEASES).call("distill")
    assert contents(clone) == ["[agent-b] finished 'drop 'v1' (old)': Release note: see 'v2' (new) (files: reçu.txt)"]


def test_a_missing_or_damaged_board_is_skipped_with_a_reason_and_caught_up_later(world, clone, board):
    cambium = world.open(clone, **RELEASES)
    reply = cambium.call("distill")
    assert reply["status"] == "distilled_with_warnings"
    assert all(source["status"] == "skipped" and source["fix"] for source in reply["sources"].values())
    assert "no branch agentsync" in reply["sources"]["agentsync"]["reason"]
    board.finish("retries", "Three tries.")
    board.write(json.dumps({"claims": board.claims})[:-5])
    assert "damaged" in cambium.call("distill")["sources"]["agentsync"]["reason"]
    board.release()
    reply = cambium.call("distill")
    assert reply["released_captured"] == 1
    assert any("Passed over commit" in line for line in reply["warnings"])


def test_offline_the_last_copy_of_the_board_is_read_with_a_warning(remote, clone, board, cambium):
    board.finish("retries", "Three tries.")
    git(clone, "fetch", "--quiet")
    remote.rename(remote.with_name("gone"))
    reply = cambium.call("distill")
    assert reply["new_items"] == 1
    assert any("board could not be fetched" in line for line in reply["warnings"])


def test_the_board_may_be_in_another_repository(world, clone):
    elsewhere = world.remote("coordination")
    Board(world, elsewhere).finish("retries", "Three tries.")
    cambium = world.open(clone, AGENTSYNC_BOARD_REPO=world.clone(elsewhere))
    assert cambium.call("status")["substrates"]["agentsync"]["found"]
    assert cambium.call("distill")["new_items"] == 1
    mistyped = world.open(clone, AGENTSYNC_BOARD_REPO=world.folder / "nowhere")
    assert "not a git clone" in mistyped.call("distill")["sources"]["agentsync"]["reason"]
    assert "not a git clone" in mistyped.call("status")["substrates"]["agentsync"]["error"]


def test_finished_work_prompts_a_check_of_the_stalest_related_promoted_items(world, remote, clone, board, cambium):
    team = [
        {"id": "k-recent", "content": "Webhook retries stop after an hour", "last_verified": "2026-06-01"},
        {"id": "k-stale", "content": "Webhook deliveries are retried three times", "last_verified": "2025-01-01"},
        {"id": "k-other", "content": "Exchange rates are refreshed hourly"},
    ]
    world.commit_to(remote, "cambium", {"knowledge.json": json.dumps({"items": team})})
    board.finish("webhook retries", "Deliveries now retry five times with doubling delays.")
    assert ids(cambium.call("distill")["verification_prompt"]) == ["k-stale", "k-recent"]
    assert cambium.call("get_item", item_id="k-stale")["item"]["trust"]["recalls"] == 0

    later = world.open(clone)
    assert later.call("distill")["verification_prompt"] == []
    assert later._session.state().space._search is None


def test_agentsyncs_own_setting_names_the_branch_unless_ours_does(world, remote, clone):
    claims = {"agent-b": {"task": "index the ledger", "status": "done"}}
    world.commit_to(remote, "board", {"claims.json": json.dumps({"claims": claims})})
    ours = world.open(clone, AGENTSYNC_BRANCH="board", CAMBIUM_AGENTSYNC_BRANCH="agentsync")
    assert ours.call("distill")["sources"]["agentsync"]["status"] == "skipped"
    report = world.open(clone, AGENTSYNC_BRANCH="board").call("distill")["sources"]["agentsync"]
    assert (report["imported"], report["board_repo"]) == (1, str(clone))
