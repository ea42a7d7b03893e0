import os
import signal
from itertools import count

import pytest

from tests.stores.rig import in_process, note
from tests.support.world import local_items, remote_items, write_local

# The commands that change anything that is read later. KILL_AT='*' tries every git command.
STEPS = os.environ.get("KILL_AT", "push|update-ref")


def promote(cambium, arguments):
    cambium.call("promote", **arguments)


def killed_at(rig, step, arguments, **settings):
    """Promote, and die just before (odd steps) or after (even) a git command. False if there are fewer steps."""
    # Commands run side by side, so each claims its number by making a file that only one can make.
    claim = f'n=1; until (set -C; : > "{rig.programs}/step-{step}-$n") 2>/dev/null; do n=$((n + 1)); done'
    tick = f"{claim}; if [ $n -eq {step} ]; then kill -9 $PPID; exit 1; fi"
    rig.intercept(STEPS, f'if [ -n "$DOOMED" ]; then {tick}; "$GIT" "$@"; status=$?; {tick}; exit $status; fi')
    process = in_process(promote, rig.clone, arguments, DOOMED=1, **settings)
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


@pytest.mark.parametrize("target", ["team", "org"])
def test_a_promotion_killed_at_any_step_keeps_the_item_and_a_rerun_finishes_it(rig, target):
    def source():
        return local_items(rig.clone) if target == "team" else remote_items(rig.remote)

    def destination():
        return remote_items(rig.remote) if target == "team" else remote_items(rig.org, "main")

    settings = {"CAMBIUM_ORG_REPO": rig.org_clone} if target == "org" else {}
    rerun, places = rig.open(**settings), set()
    for step in count(1):
        item = note(f"k-{step}")
        write_local(rig.clone, [item]) if target == "team" else rig.seed_team(item)
        arguments = {"item_id": item["id"], "to_scope": target}
        if not killed_at(rig, step, arguments, **settings):
            break
        places.add((item["id"] in source(), item["id"] in destination()))
        rerun.call("promote", **arguments)
        assert source() == {}
        assert destination()[item["id"]]["trust"]["endorsements"] == item["trust"]["endorsements"]
    assert len(destination()) == step
    assert {(True, False), (True, True)} <= places <= {(True, False), (True, True), (False, True)}


def test_a_write_with_no_remote_survives_a_kill_at_any_step(rig):
    rig.clone = rig.world.project()
    rerun = rig.open()
    for step in count(1):
        write_local(rig.clone, [note(f"k-{step}")])
        if not killed_at(rig, step, {}):
            break
        rerun.call("promote")
    assert step > 2
    assert (local_items(rig.clone), rerun.call("stale_report")["count"]) == ({}, step)


def test_a_rerun_hands_over_a_deprecation_that_the_killed_promotion_missed(rig):
    rig.seed_team(note("k-1"))
    write_local(rig.clone, [note("k-1", status="deprecated", deprecated_reason="wrong")])
    assert rig.open().call("promote")["status"] == "none_eligible"
    assert (remote_items(rig.remote)["k-1"]["deprecated_reason"], local_items(rig.clone)) == ("wrong", {})


def test_lock_files_and_a_torn_cache_left_by_a_kill_block_nothing(rig):
    rig.seed_team(note("k-1"))
    rig.open().call("verify_entry", item_id="k-1")
    [seen] = rig.clone.glob(".git/refs/cambium/*/seen")
    seen.with_suffix(".lock").touch()
    [cache] = rig.clone.glob(".git/cambium/*/sighting.json")
    cache.write_text('{"bra', encoding="utf-8")
    rig.open().call("verify_entry", item_id="k-1", note="again")
    assert remote_items(rig.remote)["k-1"]["last_verified_note"] == "again"
