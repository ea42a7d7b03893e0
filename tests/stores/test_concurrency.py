import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.stores.rig import PROCESSES, RULE, branches, in_process, note, script, tip
from tests.support.world import git, ids, local_items, remote_items, write_local

WRITES_PER_CLONE = int(os.environ.get("WRITES_PER_CLONE", "5"))


def finish(processes):
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * len(processes)


def capture_many(cambium, name, start, record):
    start.wait()
    items = [cambium.call("capture", content=f"{name} {number}")["item"] for number in range(25)]
    record.write_text("\n".join(ids(items)), encoding="utf-8")


def promote_and_endorse(cambium, name, start):
    item_id = cambium.call("capture", content=name)["item"]["id"]
    start.wait()
    assert cambium.call("promote", item_id=item_id, force=True)["status"] == "promoted"
    assert cambium.call("endorse", item_id=item_id, note=name)["scope"] == "team"


def mixed_writes(cambium, name, start, record):
    """Rounds of five writes, and a record of how the last reply showed each item."""
    acknowledged = {}
    start.wait()
    for number in range(WRITES_PER_CLONE // 5):
        item_id = cambium.call("capture", content=f"{name} {number}")["item"]["id"]
        assert cambium.call("promote", item_id=item_id, force=True)["status"] == "promoted"
        cambium.call("endorse", item_id="k-shared", note=f"{name} {number}")
        cambium.call("verify_entry", item_id=item_id, note="checked")
        cambium.call("generalize", item_id=item_id, org_content=f"rule {name} {number}")
        acknowledged[item_id] = cambium.call("deprecate", item_id=item_id, reason=name)["item"]
    record.write_text(json.dumps(acknowledged), encoding="utf-8")


def test_ten_parallel_captures_are_all_stored(rig):
    cambium = rig.open()
    with ThreadPoolExecutor(10) as pool:
        replies = list(pool.map(lambda number: cambium.call("capture", content=f"note {number}"), range(10)))
    assert list(local_items(rig.clone)) == sorted(reply["item"]["id"] for reply in replies)


def test_four_processes_store_all_their_captures(rig):
    start = PROCESSES.Barrier(4)
    records = {name: rig.world.folder / name for name in "abcd"}
    finish([in_process(capture_many, rig.clone, name, start, record) for name, record in records.items()])
    acknowledged = [item_id for record in records.values() for item_id in record.read_text("utf-8").split()]
    assert sorted(acknowledged) == list(local_items(rig.clone))
    stored = sorted(item["content"] for item in local_items(rig.clone).values())
    assert stored == sorted(f"{name} {number}" for name in "abcd" for number in range(25))


def test_captures_made_during_a_slow_promotion_are_kept(rig):
    write_local(rig.clone, [note("k-1")])
    cambium, gate = rig.open(), rig.gate()
    script(rig.remote / "hooks" / "pre-receive", gate.shell)
    with ThreadPoolExecutor() as pool:
        promoting = pool.submit(cambium.call, "promote")
        gate.wait()
        captured = [cambium.call("capture", content=f"note {number}")["item"]["id"] for number in range(5)]
        gate.open()
    assert promoting.result()["status"] == "promoted"
    assert (sorted(local_items(rig.clone)), list(remote_items(rig.remote))) == (sorted(captured), ["k-1"])


@pytest.mark.parametrize(("clones", "processes"), [(1, 4), (6, 1)])
def test_racing_to_create_the_branch_loses_nothing(rig, clones, processes):
    folders = [rig.world.clone(rig.remote, f"{number}/billing") for number in range(clones)] * processes
    start = PROCESSES.Barrier(len(folders))
    names = [f"writer {number}" for number in range(len(folders))]
    finish([in_process(promote_and_endorse, folder, name, start) for folder, name in zip(folders, names, strict=True)])
    items = remote_items(rig.remote).values()
    notes = [(item["content"], [stamp["note"] for stamp in item["trust"]["endorsements"]]) for item in items]
    assert sorted(notes) == [(name, [name]) for name in names]
    assert not any(map(local_items, folders))


def test_six_clones_leave_every_acknowledged_write_and_no_other_change(rig):
    bystander = note("k-bystander", custom={"kept": True})
    rig.seed_team(bystander, {"id": "k-shared", "content": RULE})
    rig.world.commit_to(rig.remote, "cambium", {"other.txt": "kept"})
    before, main = tip(rig.remote), tip(rig.remote, "main")
    records = {f"agent-{letter}": rig.world.folder / f"{letter}.json" for letter in "abcdef"}
    clones = {name: rig.world.clone(rig.remote, f"{name}/billing") for name in records}
    start = PROCESSES.Barrier(6)
    finish(
        [in_process(mixed_writes, clones[name], name, start, records[name], CAMBIUM_AGENT_ID=name) for name in records]
    )

    items = remote_items(rig.remote)
    assert items.pop("k-bystander") == bystander
    stamps = sorted(stamp["note"] for stamp in items.pop("k-shared")["trust"]["endorsements"])
    assert stamps == sorted(f"{name} {number}" for name in records for number in range(WRITES_PER_CLONE // 5))
    assert items == {key: item for record in records.values() for key, item in json.loads(record.read_bytes()).items()}
    assert int(git(rig.remote, "rev-list", "--count", f"{before}..cambium")) == 6 * WRITES_PER_CLONE
    assert git(rig.remote, "diff", "--name-only", before, "cambium") == "knowledge.json"
    assert (branches(rig.remote), tip(rig.remote, "main")) == (["cambium", "main"], main)


@pytest.mark.parametrize(
    ("tool", "arguments", "field", "expected"),
    [
        ("verify_entry", {"note": "checked"}, "last_verified_note", "checked"),
        ("deprecate", {"reason": "wrong"}, "status", "deprecated"),
    ],
)
def test_an_edit_that_races_a_promotion_to_team_arrives_with_it(rig, tool, arguments, field, expected):
    write_local(rig.clone, [note("k-1")])
    cambium, gate = rig.open(), rig.gate()
    script(rig.remote / "hooks" / "pre-receive", gate.shell)
    with ThreadPoolExecutor() as pool:
        promoting = pool.submit(cambium.call, "promote")
        gate.wait()
        assert cambium.call(tool, item_id="k-1", **arguments)["scope"] == "local"
        gate.open()
    assert promoting.result()["items"][0][field] == remote_items(rig.remote)["k-1"][field] == expected
    assert local_items(rig.clone) == {}


def test_a_team_edit_from_a_slow_clock_survives_a_racing_promotion_to_org(rig):
    rig.seed_team(note("k-1", "Refunds in billing need a key.", why="old"))
    cambium, gate = rig.open_with_org(), rig.gate()
    script(rig.org / "hooks" / "pre-receive", gate.shell)
    with ThreadPoolExecutor() as pool:
        promoting = pool.submit(cambium.call, "promote", item_id="k-1", to_scope="org", org_content=RULE)
        gate.wait()
        rig.seed_team(note("k-1", "Refunds in billing need a key.", why="new", revised_at="2001-01-01T00:00:00+00:00"))
        rig.teammate().call("endorse", item_id="k-1", note="me too")
        gate.open()
    assert promoting.result()["warnings"] == []
    item = remote_items(rig.org, "main")["k-1"]
    assert (item["content"], item["why"], item["trust"]["endorsements"][-1]["note"]) == (RULE, "new", "me too")
    assert remote_items(rig.remote) == {}


def test_an_edit_follows_an_item_that_was_promoted_since_the_last_fetch(rig):
    rig.seed_team(note("k-1"))
    cambium = rig.open_with_org()
    cambium.call("verify_entry", item_id="k-1")
    rig.teammate(CAMBIUM_ORG_REPO=rig.world.clone(rig.org, "org-b")).call("promote", item_id="k-1", to_scope="org")
    assert cambium.call("endorse", item_id="k-1", note="late")["scope"] == "org"
    assert remote_items(rig.org, "main")["k-1"]["trust"]["endorsements"][-1]["note"] == "late"
    assert remote_items(rig.remote) == {}


def test_a_write_does_not_bring_back_commits_that_were_removed_meanwhile(rig):
    rig.seed_team(note("k-1"))
    clean = tip(rig.remote)
    rig.seed_team(note("k-1"), note("k-leaked"))
    rig.intercept("push", f'mkdir "{rig.programs}/once" && "$GIT" -C "{rig.remote}" branch -f cambium {clean}')
    rig.open().call("verify_entry", item_id="k-1")
    assert git(rig.remote, "rev-parse", "cambium^") == clean
    assert list(remote_items(rig.remote)) == ["k-1"]
