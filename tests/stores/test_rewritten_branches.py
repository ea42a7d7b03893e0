"""A shared branch that is deleted, rewound or force-pushed."""

import json
import shutil

import pytest

from cambium import CambiumError
from cambium.stores import git_plumbing
from tests.doctor.support import doctor, trouble
from tests.stores.host import Host
from tests.stores.rig import RULE, branches, note, tip
from tests.support.world import git, ids, local_items, remote_items, write_local

SECRET = note("k-secret", "The staging password is swordfish.")


@pytest.fixture(autouse=True)
def fetch_before_each_read(world, monkeypatch):
    monkeypatch.setenv("CAMBIUM_SYNC_SECONDS", "0")


def served(cambium):
    reply = cambium.call("stale_report")
    return sorted(ids(reply["entries"])), " ".join(reply["warnings"])


def delete(remote, branch="cambium"):
    git(remote, "update-ref", "-d", f"refs/heads/{branch}")


def rewind(remote, branch="cambium"):
    git(remote, "update-ref", f"refs/heads/{branch}", f"{branch}^")


def test_a_deleted_branch_is_served_and_named_until_it_is_restored(rig):
    write_local(rig.clone, [note("k-1"), note("k-2", "Rotate the logs.")])
    cambium = rig.open()
    cambium.call("promote", item_id="k-1")
    held = tip(rig.remote)
    delete(rig.remote)
    assert held[:10] in trouble(doctor(rig.clone))["team remote"]

    reply = cambium.call("recall", query=RULE)
    assert ids(reply["results"] + reply["weak_matches"])[0] == cambium.call("get_item", item_id="k-1")["item"]["id"]
    for warnings in (reply["warnings"], cambium.call("status")["warnings"]):
        assert any("has been deleted from origin" in line and held[:10] in line for line in warnings)
    with pytest.raises(CambiumError, match=r"Nothing was written.*has been deleted"):
        cambium.call("promote", item_id="k-2")
    cambium.close()
    assert (branches(rig.remote), list(local_items(rig.clone))) == (["main"], ["k-2"])

    git(rig.clone, "fetch", "--quiet", "--prune")
    git(rig.clone, "-c", "gc.reflogExpireUnreachable=now", "gc", "--quiet", "--prune=now")
    shutil.rmtree(rig.clone / ".git" / "cambium")
    assert trouble(doctor(rig.clone))["team remote"].startswith("broken")
    report = doctor(rig.clone, restore=True)
    assert (report["status"], report["restored"][0]["restored_from"]) == ("healthy", held)
    assert (list(remote_items(rig.remote)), served(rig.open())) == (["k-1"], (["k-1"], ""))


def test_a_rewind_revives_nothing_and_a_restore_keeps_what_was_written_since(rig):
    rig.seed_team(note("k-1"), note("k-2"))
    start, cambium, behind = tip(rig.remote), rig.open(), rig.teammate()
    rig.seed_team(note("k-1"), note("k-2"), note("k-3"))
    served(behind)
    cambium.call("deprecate", item_id="k-1")
    git(rig.remote, "update-ref", "refs/heads/cambium", start)

    assert served(cambium)[0] == ["k-2", "k-3"]
    with pytest.raises(CambiumError, match=r"k-3 cannot be changed for now.*rewound"):
        cambium.call("endorse", item_id="k-3")
    cambium.call("verify_entry", item_id="k-2", note="before the second rewind")
    rewind(rig.remote)
    rig.seed_team(note("k-1"), note("k-2"), note("k-4"))
    assert served(cambium)[0] == ["k-2", "k-3", "k-4"]
    assert "rewound" in served(behind)[1]

    assert doctor(rig.clone, restore=True)["status"] == "healthy"
    assert remote_items(rig.remote)["k-2"]["last_verified_note"] == "before the second rewind"
    assert served(cambium) == served(behind) == (["k-2", "k-3", "k-4"], "")


@pytest.mark.parametrize("rewrite", ["squash", "squash and move on", "undo damage", "undo counts"])
def test_a_force_push_that_keeps_every_item_passes_in_silence(rig, rewrite):
    rig.seed_team(note("k-1"), note("k-2"))
    if rewrite == "undo damage":
        rig.world.commit_to(rig.remote, "cambium", {"knowledge.json": "{"})
    if rewrite == "undo counts":
        rig.seed_team(note("k-1"), note("k-2", trust=note("")["trust"] | {"recalls": 5}))
    served(cambium := rig.open())
    if "undo" in rewrite:
        rewind(rig.remote)
    else:
        git(rig.remote, "branch", "-f", "cambium", git(rig.remote, "commit-tree", "cambium^{tree}", "-m", "Squash"))
    if "move on" in rewrite:
        rig.seed_team(note("k-1"))
    assert served(cambium) == (sorted(remote_items(rig.remote)), "")
    assert set(git(rig.clone, "for-each-ref", "--format=%(objectname)", "refs/cambium").split()) == {tip(rig.remote)}


@pytest.mark.parametrize(("purge", "left"), [(rewind, ["k-1"]), (delete, [])])
def test_once_a_purge_is_accepted_nothing_in_the_clone_has_the_secret(rig, purge, left, monkeypatch):
    monkeypatch.setattr("cambium.stores.item_cache.WORTH_SAVING", 0)
    rig.seed_team(note("k-1"))
    write_local(rig.clone, [SECRET])
    cambium = rig.open()
    cambium.call("promote", item_id="k-secret", force=True)
    leaked = tip(rig.remote)
    assert "k-secret" in ids(cambium.call("recall", query="k-secret")["results"])
    purge(rig.remote)
    assert "k-secret" in served(cambium)[0]

    accepted = rig.cli("doctor", "--accept-rewrite")
    assert (accepted.returncode, "k-secret" in accepted.stdout.partition("gave up")[2]) == (0, True)
    assert (served(cambium), git(rig.clone, "for-each-ref", "--contains", leaked)) == ((left, ""), "")
    assert not any(b"swordfish" in path.read_bytes() for path in rig.clone.rglob("*") if path.is_file())
    write_local(rig.clone, [note("k-2")])
    cambium.call("promote")
    assert list(remote_items(rig.remote)) == [*left, "k-2"]


def test_what_was_written_with_no_remote_does_not_carry_a_purged_item_back(rig):
    rig.seed_team(note("k-1"))
    rig.seed_team(note("k-1"), SECRET)
    served(cambium := rig.open())
    git(rig.clone, "remote", "remove", "origin")
    write_local(rig.clone, [note("k-2")])
    cambium.call("promote")
    delete(rig.remote)
    git(rig.clone, "remote", "add", "origin", rig.remote)
    assert "has been deleted" in served(cambium)[1]
    assert doctor(rig.clone, accept_rewrite=True)["accepted"][0]["item_ids"] == ["k-1", "k-secret"]
    assert (served(cambium), list(remote_items(rig.remote))) == ((["k-2"], ""), ["k-2"])


def test_an_answer_that_crosses_with_a_newer_one_is_no_rewind(rig, monkeypatch):
    rig.seed_team(note("k-1"))
    with rig.session() as session:
        branch, fetch = session.state().space.shared["team"].branch, git_plumbing.fetch_branch

        def overtaken(*arguments, **options):
            found = fetch(*arguments, **options)
            monkeypatch.setattr(git_plumbing, "fetch_branch", fetch)
            rig.seed_team(note("k-1"), note("k-2"))
            branch.refresh()
            [file] = rig.clone.glob(".git/cambium/*/sighting.json")  # as if that fetch had been the first to start
            file.write_text(json.dumps(json.loads(file.read_bytes()) | {"synced_at": 1}), encoding="utf-8")
            return found

        monkeypatch.setattr(git_plumbing, "fetch_branch", overtaken)
        assert (branch.refresh().tip, branch.remote_state().dropped) == (tip(rig.remote), ())


def test_a_push_that_is_recorded_late_does_not_hide_what_a_fetch_has_seen_since(rig, monkeypatch):
    rig.seed_team(note("k-1"))
    with rig.session() as session:
        branch, fetch = session.state().space.shared["team"].branch, git_plumbing.fetch_branch
        before = branch.refresh()
        rig.seed_team(note("k-1"), note("k-2"))
        pushed = tip(rig.remote)
        rig.seed_team(note("k-1", status="deprecated"), note("k-2"))

        def with_the_push_recorded_meanwhile(*arguments, **options):
            found = fetch(*arguments, **options)
            branch.record_push(pushed, before)
            return found

        monkeypatch.setattr(git_plumbing, "fetch_branch", with_the_push_recorded_meanwhile)
        assert branch.refresh().tip == branch.remote_state().tip == tip(rig.remote)


class TestInPullRequestMode:
    @pytest.fixture
    def host(self, rig, monkeypatch):
        rig.seed_org(note("k-1"))
        rig.seed_org(note("k-1"), SECRET)
        monkeypatch.setenv("CAMBIUM_ORG_REPO", str(rig.org_clone))
        monkeypatch.setenv("CAMBIUM_ORG_PR", "1")
        return Host(rig)

    def test_the_restore_waits_for_a_merge(self, rig, host):
        rewind(rig.org, "main")
        report = doctor(rig.clone, restore=True)
        assert (report["status"], report["restored"][0]["pr_url"]) == ("broken", host.requests[0]["url"])
        host.merge("cambium/restore", squash=True)
        assert (served(rig.open()), host.pushes_to_main.exists()) == ((["k-1", "k-secret"], ""), False)

    def test_an_open_pull_request_does_not_carry_a_purged_item_back(self, rig, host):
        rig.call("verify_entry", item_id="k-1", note="kept")
        leaked = tip(rig.org, "main")
        rewind(rig.org, "main")
        doctor(rig.clone, accept_rewrite=True)
        rig.sync()
        [item] = remote_items(rig.org, "cambium/generalize").values()
        assert (item["last_verified_note"], git(rig.org, "for-each-ref", "--contains", leaked)) == ("kept", "")


@pytest.mark.parametrize(("existing", "wanted"), [("cambium/x", "cambium"), ("team", "team/notes")])
def test_a_branch_that_stands_in_the_way_is_named(rig, existing, wanted):
    git(rig.remote, "branch", existing, "main")
    write_local(rig.clone, [note("k-1")])
    with pytest.raises(CambiumError, match=f"has the branch {existing}, .* named {wanted}.*CAMBIUM_TEAM_BRANCH"):
        rig.open(CAMBIUM_TEAM_BRANCH=wanted).call("promote")
    assert existing in trouble(doctor(rig.clone, CAMBIUM_TEAM_BRANCH=wanted))["team remote"]
    assert list(local_items(rig.clone)) == ["k-1"]
