"""`git clean -fdx`, and a clone that is moved from under a running program."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from cambium import Cambium, CambiumError
from cambium.config import kept_file
from cambium.notes.items import Item
from cambium.recall import labels
from cambium.stores.local import LocalStore
from tests.doctor.support import doctor, home_of, trouble
from tests.stores.rig import RULE, note
from tests.support.counting import recall
from tests.support.world import git, ids, local_file, local_items, remote_items, write_local


def clean(clone, flags="-fdx"):
    git(clone, "clean", flags)
    assert not local_file(clone).exists()


def known(cambium):
    reply = cambium.call("session_primer")
    return sorted(ids(reply["known"])), " ".join(reply["warnings"])


@pytest.fixture
def no_links(monkeypatch):
    def refuse(link, target):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(Path, "hardlink_to", refuse)


@pytest.fixture
def short_sweeps(monkeypatch):
    monkeypatch.setattr(kept_file, "_SWEEP_SECONDS", 0)


@pytest.mark.parametrize(("flags", "links"), [("-fdx", True), ("-fdX", False)])
def test_items_labels_and_counts_come_back_with_one_warning(rig, request, flags, links):
    links or request.getfixturevalue("no_links")
    rig.seed_team(note("k-team", "Rotate the logs weekly."))
    cambium = rig.open(CAMBIUM_SYNC_SECONDS=0)
    item_id = cambium.call("capture", content=RULE)["item"]["id"]
    cambium.call("feedback", query="double refunds", item_id=item_id, helpful=True)
    assert [recall(cambium, "k-team") for _ in range(2)] == [1, 2]
    clone_id = home_of(rig.clone).clone_id

    for count in (3, 4):
        clean(rig.clone, flags)
        served, warning = known(cambium)
        assert served == sorted([item_id, "k-team"])
        assert "git clean" in warning and "knowledge.json" in warning
        assert (list(local_items(rig.clone)), known(cambium)[1]) == ([item_id], "")
        assert recall(cambium, "k-team") == count
    assert [label.query for label in labels.read(home_of(rig.clone))] == ["double refunds"]
    assert (home_of(rig.clone).clone_id, git(rig.clone, "status", "--porcelain")) == (clone_id, "")


def test_the_first_write_after_a_clean_keeps_what_was_written_by_hand_before_it(world, project):
    git(project, "commit", "--quiet", "--allow-empty", "-m", "Start")
    git(project, "worktree", "add", "--quiet", "../linked")
    write_local(project, [note("k-typed")])
    local_file(project).chmod(0o600)
    with Cambium(project) as cambium:
        known(cambium)
    clean(project)
    reply = world.open(world.folder / "linked").call("capture", content="new")
    assert "restored" in reply["warnings"][0]
    assert set(local_items(project)) == {"k-typed", reply["item"]["id"]}
    assert local_file(project).stat().st_mode & 0o777 == 0o600


def test_a_file_that_was_started_by_hand_after_a_clean_is_joined_with_ours(world, project, short_sweeps):
    item_id = world.open(project).call("capture", content="first")["item"]["id"]
    clean(project)
    write_local(project, [note("k-typed")])
    assert known(world.open(project))[0] == sorted(local_items(project)) == sorted([item_id, "k-typed"])


def test_a_clean_in_the_middle_of_a_write_loses_nothing(project, short_sweeps):
    store = LocalStore(home_of(project))
    store.apply(lambda draft: draft.put(Item(id="k-1", content="first")))
    store.apply(lambda draft: (clean(project), draft.put(Item(id="k-2", content="second"))))
    clean(project)
    assert list(store.snapshot().items) == ["k-1", "k-2"]


def test_a_clean_that_is_still_at_work_is_not_taken_for_a_deletion_on_purpose(project, monkeypatch):
    store = LocalStore(home_of(project))
    store.apply(lambda draft: draft.put(Item(id="k-1", content="first")))
    local_file(project).unlink()
    monkeypatch.setattr(kept_file.time, "sleep", lambda seconds: shutil.rmtree(project / ".cambium"))
    assert list(store.snapshot().items) == list(local_items(project)) == ["k-1"]


def test_what_is_thrown_away_on_purpose_stays_away(rig, short_sweeps):
    project, cambium = rig.clone, rig.open()
    cambium.call("capture", content="deleted with its file")
    local_file(project).unlink()
    assert known(cambium) == ([], "")
    item_id = cambium.call("capture", content="discarded by command")["item"]["id"]
    cambium.call("feedback", query="discarded label", item_id=item_id, helpful=True)
    clean(project)

    asked = rig.cli("discard", "--json")
    assert (asked.returncode, "1 local item" in json.loads(asked.stdout)["error"]) == (1, True)
    assert rig.cli("discard", "--yes").returncode == 0
    stored = b"".join(path.read_bytes() for path in project.rglob("*") if path.is_file())
    assert b"discarded " not in stored and b"deleted with its file" not in stored
    clean(project)
    assert known(cambium) == ([], "")


def test_writes_go_on_where_git_takes_no_copy(world, project):
    (project / ".git" / "cambium").mkdir()
    (project / ".git" / "cambium" / "kept").touch()
    assert world.open(project).call("capture", content="new")["item"]["id"] in local_items(project)
    assert "No copy can be kept" in trouble(doctor(project))["local store"]


@pytest.mark.parametrize("replaced", [False, True])
def test_nothing_is_acknowledged_into_the_place_that_a_clone_has_left(rig, replaced):
    rig.seed_team(note("k-team"))
    cambium = rig.open(CAMBIUM_SYNC_SECONDS=0)
    item_id = cambium.call("capture", content=RULE)["item"]["id"]
    known(cambium)
    moved = rig.clone.rename(rig.clone.with_name("moved"))
    if replaced:
        rig.world.clone(rig.remote)
    for tool, arguments in [
        ("capture", {"content": "new"}),
        ("endorse", {"item_id": "k-team"}),
        ("feedback", {"query": "refunds", "helpful": False}),
    ]:
        with pytest.raises(CambiumError, match="moved, deleted or replaced"):
            cambium.call(tool, **arguments)
    assert "Restart Cambium" in " ".join(cambium.call("recall", query=RULE)["warnings"])
    cambium.close()
    assert (rig.clone.exists(), (rig.clone / ".cambium").exists()) == (replaced, False)
    assert (list(local_items(moved)), remote_items(rig.remote)) == ([item_id], {"k-team": note("k-team")})
