import os
import threading
import time

import pytest

from cambium.base import clock
from cambium.runtime.session import Session
from cambium.stores import usage
from cambium.stores.usage import Journal
from cambium.writing import upkeep
from tests.doctor.support import home_of, journal_entries
from tests.support.counting import NOTE, hook, pushed_recalls, recall, share, until
from tests.support.world import git, local_file, local_items, remote_items, write_local

LOCAL = {"id": "k-0000bbbb", "content": "Warm the cache after a restart."}
DUE = 6 * 3_600 + 1


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(upkeep, "_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(upkeep, "_REST_FACTOR", 0)


@pytest.fixture(autouse=True)
def unhurried_exit(monkeypatch):
    """So that a busy machine does not cut the last push short."""
    monkeypatch.setattr(upkeep, "_CLOSING_SECONDS", 60)


@pytest.fixture
def team(world, remote):
    share(world, remote, NOTE)
    return world.clone(remote)


def pass_time(clone, seconds):
    then = time.time() - seconds
    os.utime(clone / ".cambium" / upkeep.PUSH_STAMP, (then, then))


def one_process(world, clone, times=1, **settings):
    with world.open(clone, **settings) as cambium:
        return [recall(cambium) for _ in range(times)]


def usage_commits(remote):
    return git(remote, "log", "--format=%s", "cambium").splitlines().count("Count recalls")


def test_every_process_of_a_clone_sees_a_count_at_once(world, team):
    write_local(team, [LOCAL])
    server, library = world.serve(team), world.open(team)
    for item in (NOTE, LOCAL):
        assert [recall(reader, item["id"]) for reader in (server, library, server, library)] == [1, 2, 3, 4]


def test_local_counts_are_in_the_store_after_exit(world, clone):
    write_local(clone, [NOTE])
    assert one_process(world, clone, 2) + one_process(world, clone) == [1, 2, 3]
    assert local_items(clone)[NOTE["id"]]["trust"]["recalls"] == 3


def test_a_clone_makes_one_usage_commit_in_six_hours_and_keeps_the_rest_for_later(world, remote, team):
    assert one_process(world, team, 2) + one_process(world, team) + one_process(world, team) == [1, 2, 3, 4]
    assert (usage_commits(remote), pushed_recalls(remote)) == (1, 2)
    pass_time(team, 5 * 3_600)
    one_process(world, team)
    assert usage_commits(remote) == 1
    pass_time(team, DUE)
    one_process(world, team)
    assert (usage_commits(remote), pushed_recalls(remote)) == (2, 6)


def test_sync_pushes_the_counts_at_once_and_only_once(world, remote, team):
    one_process(world, team)
    one_process(world, team)
    assert world.cli(team, "sync").returncode == 0
    pass_time(team, DUE)
    with world.open(team) as cambium:
        cambium.call("recall", query="repotting orchids")
    assert (usage_commits(remote), pushed_recalls(remote)) == (2, 2)


def test_counts_from_several_clones_add_up(world, remote, team):
    readers = [world.open(clone) for clone in (team, world.clone(remote, "b"), world.clone(remote, "c"))]
    for reader in readers * 2:
        recall(reader)
    closing = [threading.Thread(target=reader.close) for reader in readers]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, closing))
    assert pushed_recalls(remote) == 6


def test_a_push_whose_answer_is_lost_is_not_counted_again(world, remote, team):
    lose_answer = hook(remote, '[ "$1" != committed ] || kill -9 $PPID', "reference-transaction")
    one_process(world, team, 2)
    lose_answer.unlink()
    pass_time(team, DUE)
    one_process(world, team)
    assert pushed_recalls(remote) == 3


def test_counts_travel_with_a_promotion_and_are_not_added_again(world, remote, clone):
    write_local(clone, [NOTE])
    one_process(world, clone, 2)
    with world.open(clone) as cambium:
        assert recall(cambium) == 3
        cambium.call("promote")
        assert pushed_recalls(remote) == 3
        assert recall(cambium) == 4
    assert pushed_recalls(remote) == 4


def test_daily_credit_counts_each_agent_once_a_day_across_clones(world, remote, team, monkeypatch):
    daily = {"CAMBIUM_RECALL_CREDIT": "daily", "CAMBIUM_SYNC_SECONDS": 0}
    monkeypatch.setattr(clock, "today", lambda: "2026-03-01")
    assert one_process(world, team, 2, **daily) == [1, 1]
    assert one_process(world, world.clone(remote, "b"), **daily) == [1]
    assert one_process(world, world.clone(remote, "c"), CAMBIUM_AGENT_ID="agent-b", **daily) == [2]
    monkeypatch.setattr(clock, "today", lambda: "2026-03-02")
    pass_time(team, DUE)
    assert one_process(world, team, 2, **daily) == [3, 3]
    assert pushed_recalls(remote) == 3


def test_a_reader_with_no_push_rights_tries_rarely_and_status_says_why(world, remote, team):
    refusal = hook(remote, "echo >> attempts; echo 'read-only access' >&2; exit 1")
    one_process(world, team)
    pass_time(team, 61)
    with world.open(team) as cambium:
        assert recall(cambium) == 2
        state = cambium.call("status")["sync"]["team"]
    assert state["uncounted_items"] == 1
    assert "read-only access" in state["count_error"]
    assert (remote / "attempts").read_bytes() == b"\n"

    refusal.unlink()
    pass_time(team, 301)
    one_process(world, team)
    assert pushed_recalls(remote) == 3


def test_a_hanging_push_holds_up_no_recall_no_local_fold_and_no_exit(world, remote, team, eager, monkeypatch):
    monkeypatch.setattr(upkeep, "_CLOSING_SECONDS", 0.1)
    os.mkfifo(remote / "gate")
    hook(remote, "echo >> attempts; cat gate")
    write_local(team, [LOCAL])
    with world.open(team, CAMBIUM_GIT_TIMEOUT=300) as cambium:
        recall(cambium)
        until((remote / "attempts").exists)
        pass_time(team, DUE)
        assert (recall(cambium), recall(cambium, LOCAL["id"])) == (2, 1)
        until(lambda: "trust" in local_items(team)[LOCAL["id"]])
        assert one_process(world, team) == [3]
    assert pushed_recalls(remote) == 0
    hook(remote, ":")
    pass_time(team, DUE)
    assert world.cli(team, "sync").returncode == 0
    assert (usage_commits(remote), pushed_recalls(remote)) == (1, 3)


def test_with_nothing_owed_upkeep_looks_at_no_item_and_starts_no_process(world, team, monkeypatch):
    one_process(world, team)
    pass_time(team, DUE)
    idle = Session(team).state().space.upkeep
    assert idle.owed("local") == idle.owed("team") == 0
    monkeypatch.delattr(Journal, "owed")
    monkeypatch.setenv("PATH", "")
    assert idle.fold("local") == idle.fold("team") == 0


@pytest.mark.parametrize("store_is_damaged", [False, True])
def test_short_commands_alone_keep_the_journal_short(world, clone, monkeypatch, store_is_damaged):
    monkeypatch.setattr(usage, "_SPARE_LINES", 5)
    monkeypatch.setattr(usage, "_SPARE_ITEMS", 0)
    write_local(clone, [NOTE])
    with world.open(clone) as cambium:
        for _ in range(8):
            recall(cambium)
        if store_is_damaged:  # its items must not be taken for gone
            local_file(clone).write_bytes(b'{"items": [')
    assert len(journal_entries(home_of(clone))) == 2
    write_local(clone, [NOTE])
    assert one_process(world, clone) == [9]


def test_a_journal_that_cannot_be_used_costs_only_the_count(world, clone):
    write_local(clone, [NOTE])
    (clone / ".git" / "cambium" / "logs.sqlite").mkdir(parents=True)
    reply = world.open(clone).call("recall", query=NOTE["id"])
    assert reply["results"][0]["trust"]["recalls"] == 0
    assert "not counted" in " ".join(reply["warnings"])


def test_a_follow_up_on_pull_requests_that_failed_is_tried_again(world, remote, monkeypatch):
    org = world.remote("org")
    share(world, org, NOTE, branch="main")
    share(world, remote, NOTE | {"promotion": {"pr": "https://example.com/org/pull/1"}})
    refusal = hook(remote, "echo >> attempts; exit 1")
    monkeypatch.setattr(upkeep, "_TEAM_SECONDS", 0)
    cambium = world.open(world.clone(remote), CAMBIUM_ORG_REPO=world.clone(org), CAMBIUM_SYNC_SECONDS=0)
    until(lambda: cambium.call("session_primer") and (remote / "attempts").exists())
    refusal.unlink()
    until(lambda: cambium.call("session_primer") and not remote_items(remote))
