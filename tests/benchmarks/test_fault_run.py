import json
import shutil
import sys
from contextlib import closing
from random import Random

import pytest

from benchmarks.faults import audit
from benchmarks.faults.figures import Figures
from benchmarks.faults.hazards import HAZARDS, Scene
from benchmarks.faults.run import Run
from benchmarks.faults.workload import SYNC
from tests.stores.rig import branches
from tests.support.world import git, write_local

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="fills the disk with prlimit")


def test_a_short_run_keeps_every_promise(prepared_model, world):
    with closing(Run(world.folder / "run", seed="1", clones=2, servers=2, model="fast")) as run:
        run.prepare()
        run.play(operations=240, kills=5)
        run.audit()
    (totals := Figures()).add(run)
    figures = totals.summary()
    assert not any(figures["violations"].values()), figures["violation_details"]
    assert figures["faults"].keys() == {*HAZARDS, "kill"}
    assert min(figures["acknowledged_writes"], figures["acknowledged_recall_counts"]) > 10


def test_each_check_fails_when_its_promise_is_broken(world, monkeypatch):
    with closing(Run(world.folder / "run", seed="1", clones=1, servers=1, model="none")) as run:
        [seat] = run.seats
        names = ["removed", "edits", "promoted", "undercounted", "overcounted", "revived", "untouched"]
        ids = {
            name: seat.call("capture", {"content": f"A note that is {name}.", "tags": name, "asks": [name]})["item"][
                "id"
            ]
            for name in names
        }
        seat.call("endorse", {"item_id": ids["edits"], "note": "Checked"})
        seat.call("verify_entry", {"item_id": ids["edits"]})
        seat.call("revise", {"item_id": ids["edits"], "content": "Another body."})
        seat.call("deprecate", {"item_id": ids["revived"]})
        seat.call("promote", {"item_id": ids["promoted"], "force": True})
        for name in ("undercounted", "overcounted", "untouched"):
            seat.call("recall", {"query": ids[name]})
        seat.call(*SYNC)
        seat.close()

        items = {name: run.site.copies()[item_id][0][1] for name, item_id in ids.items() if name != "removed"}
        items["edits"] |= {"content": "A third body.", "last_verified": None}
        items["edits"]["trust"]["endorsements"] = []
        items["undercounted"]["trust"]["recalls"] -= 1
        items["overcounted"]["trust"]["recalls"] += 1
        items["revived"]["status"] = "active"
        (seat.teammate.home / "knowledge.json").write_text(json.dumps({"items": [*items.values()]}), encoding="utf-8")
        world.commit_to(run.site.remotes["team"].repository, "cambium", {"knowledge.json": '{"items": []}'})
        reader_like = run.site.reader_like

        def reader_with_other_items(teammate):
            write_local((reader := reader_like(teammate)).project, [items["edits"]])
            return reader

        monkeypatch.setattr(run.site, "reader_like", reader_with_other_items)
        run.audit()
        seat.call("recall", {"query": ""})

    found = run.ledger.violations
    assert sorted(found["lost_writes"]) == sorted(
        [
            f"{ids['removed']} is in no store",
            f"{ids['edits']} lacks the content 'Another body.'",
            f"{ids['edits']} lacks 'Checked'",
            f"{ids['edits']} lacks its last verification",
            f"{ids['promoted']} was promoted to team, and is in local",
            f"{ids['undercounted']} has 0 recalls, of at least 1",
            f"{ids['revived']} was deprecated, and is active in local",
        ]
    )
    assert found["counted_twice"] == [f"{ids['overcounted']} has 2 recalls, of at most 1"]
    assert found["deprecated_served"] == [f"{ids['revived']} was served to agent-a from local scope"]
    assert found["index_differs"]
    assert len(found["crashes"]) == 1


def test_the_checks_of_rewrites_cleans_and_racing_edits_can_fail(world, monkeypatch):
    with closing(Run(world.folder / "run", seed="1", clones=1, servers=1, model="none")) as run:
        [seat], scene = run.seats, Scene(run.site, run.seats, run.ledger, Random(1))
        project, team = seat.teammate.project, run.site.remotes["team"].repository
        shared, local = (
            seat.call("capture", {"content": name, "tags": name, "asks": [name]})["item"]["id"] for name in "ab"
        )
        read = seat.call("get_item", {"item_id": shared})
        seen = {"item_id": shared, "version": read["version"]}

        def ignoring_the_version(tool, **arguments):
            with run.ledger.calling(seat.teammate.agent, tool, seen | arguments) as attempt:
                run.ledger.enter(attempt, product.call(tool, item_id=shared, **arguments))

        with world.open(project) as product:
            seat.call("revise", seen | {"why": "First", "valid_while": ""})
            ignoring_the_version("revise", why="Second", valid_while="")
            product.call("revise", item_id=shared, content="Reworded")
            ignoring_the_version("endorse", note="Unread")
        seat.call("promote", {"item_id": shared, "force": True})
        seat.call("recall", {"query": "quokka"})
        with monkeypatch.context() as blinded:
            blinded.setattr(run.site, "broken", lambda *arguments: {})
            with HAZARDS["logs_damaged"](scene):
                assert run.ledger.violations["damage_hidden"]

        with HAZARDS["branch_deleted"](scene):  # with the clone's refs and copies taken away
            shutil.rmtree(project / ".git" / "cambium")
            for ref in git(project, "for-each-ref", "--format=%(refname)").split():
                git(project, "update-ref", "-d", ref)
        with HAZARDS["clone_cleaned"](scene):
            audit.check_writes(run.ledger, run.site.copies())
    assert branches(team) == []
    assert run.ledger.violations["lost_writes"] == [f"{shared} is in no store", f"{local} is in no store"]
    assert run.ledger.violations["edits_overwritten"] == [
        f"{shared} took two edits of the same why",
        f"{shared} was endorsed with a text that nobody read",
    ]
