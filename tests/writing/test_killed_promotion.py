import os
import subprocess

from tests.support.counting import NOTE, hook, share, until
from tests.support.world import BIN, local_items, remote_items, write_local

ITEM = NOTE | {"created_by": "agent-a", "created_at": "2026-01-01T00:00:00+00:00"}


def test_an_item_deprecated_during_a_promotion_that_is_killed_is_not_served_after_a_sync(world, remote, clone):
    write_local(clone, [ITEM])
    os.mkfifo(remote / "gate")
    gate = hook(remote, "echo > arrived; cat gate")
    with subprocess.Popen([BIN / "cambium", "promote", ITEM["id"], "--force"], cwd=clone) as promoting:
        until((remote / "arrived").exists)
        with world.open(clone) as cambium:
            assert cambium.call("deprecate", item_id=ITEM["id"])["status"] == "deprecated"
        promoting.kill()
    gate.unlink()
    (remote / "gate").write_bytes(b"")
    until(lambda: remote_items(remote))

    assert world.cli(clone, "sync").returncode == 0
    assert (remote_items(remote)[ITEM["id"]]["status"], local_items(clone)) == ("deprecated", {})


def test_a_running_server_finishes_that_retirement_but_leaves_a_teammates_own_item_alone(world, remote, clone):
    theirs = ITEM | {"id": "k-0000bbbb", "created_by": "agent-b"}
    share(world, remote, ITEM, theirs)
    write_local(clone, [item | {"status": "deprecated"} for item in (theirs | {"created_by": "agent-a"}, ITEM)])
    world.open(clone).call("session_primer")
    until(lambda: ITEM["id"] not in local_items(clone))
    assert [item.get("status", "active") for item in remote_items(remote).values()] == ["deprecated", "active"]
