import json

from tests.stores.rig import RULE, note, wait_until
from tests.support.world import ids, remote_items


def served(cambium):
    return sorted(ids(cambium.call("stale_report")["entries"]))


def test_a_read_does_not_wait_for_the_background_fetch_that_it_starts(rig):
    rig.seed_team(note("k-1"))
    cambium, gate = rig.open(CAMBIUM_SYNC_SECONDS=0.01), rig.gate()
    wait_until(lambda: served(cambium) == ["k-1"])
    rig.intercept("fetch", f"touch {rig.programs}/fetching; {gate.shell}")
    rig.seed_team(note("k-1"), note("k-2"))
    wait_until(lambda: served(cambium) and (rig.programs / "fetching").exists())
    assert served(cambium) == ["k-1"]
    gate.open()
    wait_until(lambda: served(cambium) == ["k-1", "k-2"])


def test_reads_of_a_fresh_copy_run_no_git_and_see_another_process_of_the_clone(rig):
    rig.seed_team(note("k-1"))
    reader = rig.open(CAMBIUM_SYNC_SECONDS=3600)
    reader.call("promote")  # waits for a fetch
    calls = rig.programs / "calls"
    rig.intercept("*", f'echo "$1" >> "{calls}"')
    assert (served(reader), calls.exists()) == (["k-1"], False)
    rig.open().call("deprecate", item_id="k-1")
    assert served(reader) == []


def test_the_sync_command_keeps_counts_through_an_outage_and_then_pushes_them(rig):
    rig.seed_team(note("k-1"))
    cambium = rig.open(CAMBIUM_SYNC_SECONDS=0)
    served(cambium)
    away = rig.remote.rename(rig.remote.with_name("away"))
    assert ids(cambium.call("recall", query=RULE)["results"]) == ["k-1"]
    cambium.close()
    failed = rig.cli("sync", "--json")
    assert (failed.returncode, "could not be synced" in json.loads(failed.stdout)["error"]) == (1, True)
    away.rename(rig.remote)
    assert rig.cli("sync").returncode == 0
    assert remote_items(rig.remote)["k-1"]["trust"]["recalls"] == 1
