import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cambium.base import limits
from cambium.base.errors import CambiumError
from tests.stores.rig import RULE, branches, note, script, store_text, tip, wait_until
from tests.support.world import git, ids, local_items, remote_items, write_local

HANG = "exec sleep 600"
SHORT = {"CAMBIUM_GIT_TIMEOUT": 2}
WRITES = [
    ("endorse", {"item_id": "k-1"}),
    ("verify_entry", {"item_id": "k-1"}),
    ("deprecate", {"item_id": "k-1"}),
    ("generalize", {"item_id": "k-1", "org_content": "Another rule."}),
    ("promote", {"item_id": "k-local"}),
]


@pytest.fixture
def cambium(rig):
    """A clone that has seen the team's k-1, and has k-local to promote."""
    rig.seed_team(note("k-1"))
    write_local(rig.clone, [note("k-local", "Rotate the logs weekly.")])
    cambium = rig.open(CAMBIUM_SYNC_SECONDS=0)
    assert cambium.call("stale_report")["count"] == 1
    return cambium


def assert_every_write_fails(rig, cambium, message):
    for tool, arguments in WRITES:
        with pytest.raises(CambiumError, match=message):
            cambium.call(tool, **arguments)
    assert cambium.call("get_item", item_id="k-1")["item"]["status"] == "active"
    assert list(local_items(rig.clone)) == ["k-local"]


def test_a_refusal_fails_each_write_with_the_remotes_reason_and_no_retry(rig, cambium):
    before, pushes = tip(rig.remote), rig.programs / "pushes"
    script(rig.remote / "hooks" / "pre-receive", f'echo >> "{pushes}"; echo "no non-fast-forward bots" >&2; exit 1')
    assert_every_write_fails(rig, cambium, "refused the push, and nothing was written.*no non-fast-forward bots")
    assert (tip(rig.remote), len(pushes.read_bytes())) == (before, len(WRITES))


def test_a_lost_race_followed_by_an_outage_is_not_called_a_refusal(rig, cambium):
    gate = rig.gate()
    git(rig.clone, "config", "remote.origin.receivepack", f"{gate.shell}; git receive-pack")
    with ThreadPoolExecutor() as pool:
        write = pool.submit(cambium.call, "endorse", item_id="k-1")
        gate.wait()
        rig.seed_team(note("k-1"), note("k-2"))
        git(rig.clone, "config", "remote.origin.uploadpack", "false")
        gate.open()
        with pytest.raises(CambiumError, match=r"Another writer moved the team branch.*Check the network"):
            write.result()


def test_a_protected_org_branch_points_to_pull_request_mode(rig):
    rig.seed_team(note("k-1"))
    script(rig.org / "hooks" / "pre-receive", "exit 1")
    with pytest.raises(CambiumError, match="CAMBIUM_ORG_PR=1"):
        rig.open_with_org().call("promote", item_id="k-1", to_scope="org")
    assert list(remote_items(rig.remote)) == ["k-1"]


def test_an_outage_fails_each_write_while_reads_serve_the_last_copy_with_its_age(rig, cambium):
    away = rig.remote.rename(rig.remote.with_name("away"))
    assert_every_write_fails(rig, cambium, "could not be reached.*does not appear to be a git repository")
    [cache] = rig.clone.glob(".git/cambium/*/sighting.json")
    cache.write_text(json.dumps(json.loads(cache.read_bytes()) | {"synced_at": time.time() - 3.2 * 3600}), "utf-8")
    reply = rig.open(CAMBIUM_SYNC_SECONDS=0).call("recall", query=RULE)
    assert ids(reply["results"] + reply["weak_matches"]) == ["k-1"]
    assert "serving the last copy, 3 hours old" in " ".join(reply["warnings"])
    away.rename(rig.remote)
    assert cambium.call("stale_report")["warnings"] == []


def test_an_item_is_not_promoted_to_org_from_a_copy_that_may_be_out_of_date(rig, cambium):
    rig.remote.rename(rig.remote.with_name("away"))
    with pytest.raises(CambiumError, match="may have changed or been deprecated"):
        rig.open_with_org().call("promote", item_id="k-1", to_scope="org")
    assert remote_items(rig.org, "main") == {}


def test_a_dropped_connection_is_not_called_a_refusal_and_shows_no_password(rig, cambium):
    rig.intercept("push", "echo 'fatal: lost https://me:hunter2@git.example/billing' >&2; exit 128")
    with pytest.raises(CambiumError, match=r"not confirmed: fatal: lost https://git\.example/billing"):
        cambium.call("endorse", item_id="k-1")


@pytest.mark.parametrize("ending", ["exit 128", HANG])
def test_a_push_that_landed_though_its_answer_was_lost_succeeds_once(rig, ending):
    rig.seed_team(note("k-1"))
    later = f"$($GIT -C {rig.remote} commit-tree cambium^{{tree}} -p cambium -m later)"
    rig.intercept("push", f'"$GIT" "$@" >/dev/null; "$GIT" -C {rig.remote} branch -f cambium {later}; {ending}')
    assert rig.open(**SHORT).call("endorse", item_id="k-1", note="once")["status"] == "endorsed"
    assert [stamp["note"] for stamp in remote_items(rig.remote)["k-1"]["trust"]["endorsements"]] == ["", "once"]


def test_a_push_that_cannot_be_checked_is_not_acknowledged(rig, cambium):
    rig.intercept("push", f'"$GIT" "$@" >/dev/null; mv {rig.remote} {rig.remote}.away; exit 128')
    with pytest.raises(CambiumError, match="not confirmed"):
        cambium.call("promote")
    assert list(local_items(rig.clone)) == ["k-local"]


@pytest.mark.parametrize("command", ["ls-remote", "push"])
def test_writers_queued_behind_a_hanging_remote_share_one_time_out(rig, cambium, command):
    impatient, calls = rig.open(**SHORT), rig.programs / "calls"
    rig.intercept(command, f'echo $$ >> "{calls}"; {HANG}')
    with ThreadPoolExecutor(5) as pool:
        writes = [pool.submit(impatient.call, "verify_entry", item_id="k-1") for _ in range(5)]
    assert all("timed out" in str(write.exception()) for write in writes)
    [hung] = calls.read_text("utf-8").split()
    with pytest.raises(ProcessLookupError):
        os.kill(int(hung), 0)
    rig.stop_intercepting()
    assert impatient.call("verify_entry", item_id="k-1")["status"] == "verified"


def test_a_promotion_waits_for_a_hanging_remote_only_once(rig, cambium):
    calls = rig.programs / "calls"
    rig.intercept("ls-remote", f'echo >> "{calls}"; {HANG}')
    with pytest.raises(CambiumError, match="timed out after 2 seconds"):
        rig.open(**SHORT).call("promote")
    assert len(calls.read_bytes()) == 1


def test_a_command_serves_the_last_copy_while_the_remote_hangs_and_the_fetch_finishes_after_it(rig, cambium):
    rig.seed_team(note("k-1"), note("k-2"))
    gate = rig.gate()
    rig.intercept("ls-remote", gate.shell)
    reply = json.loads(rig.world.cli(rig.clone, "stale-report", "--json", CAMBIUM_GIT_TIMEOUT=100).stdout)
    assert ids(reply["entries"]) == ["k-1"]
    assert "has not answered yet; serving the last copy" in reply["warnings"][0]
    wait_until(lambda: tip(rig.remote) in git(rig.clone, "for-each-ref", "refs/cambium"))


def test_a_lock_stuck_on_the_remote_ends_in_gits_reason(rig, cambium):
    (rig.remote / "refs" / "heads" / "cambium.lock").touch()
    with pytest.raises(CambiumError, match=r"stayed busy, and nothing was written.*cambium\.lock"):
        cambium.call("endorse", item_id="k-1")


@pytest.mark.parametrize(
    "text",
    [store_text([note("k-1")])[:-40], f"<<<<<<< HEAD\n{store_text([note('k-1')])}=======\n>>>>>>> theirs\n", "[]"],
    ids=["cut short", "conflict markers", "another shape"],
)
def test_a_damaged_team_store_is_never_written_and_other_scopes_still_serve(rig, cambium, text):
    rig.world.commit_to(rig.remote, "cambium", {"knowledge.json": text})
    damaged = tip(rig.remote)
    for tool, arguments in WRITES:
        with pytest.raises(CambiumError, match=r"team store's knowledge\.json.*cambium doctor --restore"):
            cambium.call(tool, **arguments)
    reply = cambium.call("session_primer")
    assert ids(reply["known"]) == ["k-local"]
    assert "knowledge.json" in reply["warnings"][0]
    assert tip(rig.remote) == damaged


def test_malformed_items_and_unknown_keys_in_a_shared_store_are_kept_on_write(rig):
    broken = [None, {"id": "k-broken", "content": 7}]
    text = json.dumps({"owner": "platform", "items": [*broken, note("k-1")]}, indent=4)
    rig.world.commit_to(rig.remote, "cambium", {"knowledge.json": "\ufeff" + text.replace("\n", "\r\n")})
    cambium = rig.open(CAMBIUM_SYNC_SECONDS=0)
    reply = cambium.call("stale_report")
    assert ids(reply["entries"]) == ["k-1"]
    assert "k-broken" in " ".join(reply["warnings"])
    cambium.call("verify_entry", item_id="k-1")
    written = json.loads(git(rig.remote, "show", "cambium:knowledge.json"))
    assert written["owner"] == "platform"
    assert [entry for entry in written["items"] if entry in broken] == broken


def test_a_mistyped_id_is_an_error_and_creates_no_branch(rig):
    cambium = rig.open_with_org()
    for tool, arguments in [*WRITES, ("promote", {"to_scope": "org", "force": True})]:
        with pytest.raises(CambiumError, match="No item has the id '--typo'"):
            cambium.call(tool, **arguments | {"item_id": "--typo"})
    assert branches(rig.remote) == branches(rig.org) == ["main"]


def test_a_write_that_would_pass_95_mb_is_refused_and_the_item_stays(rig, monkeypatch):
    assert limits.SHARED_FILE_BYTES == 95 * 2**20
    monkeypatch.setattr(limits, "SHARED_FILE_BYTES", 2**20)
    write_local(rig.clone, [note("k-huge", "x" * 2**20)])
    with pytest.raises(CambiumError, match="would pass the limit of 1 MB"):
        rig.open().call("promote", force=True)
    assert (branches(rig.remote), list(local_items(rig.clone))) == (["main"], ["k-huge"])


def test_items_can_still_leave_a_team_store_that_is_over_the_limit(rig, monkeypatch):
    monkeypatch.setattr(limits, "SHARED_FILE_BYTES", 2_000)
    rig.seed_team(note("k-1"), note("k-big", "x" * 3_000))
    assert rig.open_with_org().call("promote", item_id="k-1", to_scope="org")["warnings"] == []
    assert list(remote_items(rig.remote)) == ["k-big"]
