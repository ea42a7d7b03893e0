import json
import os
import shutil
from pathlib import Path

import pytest

from cambium_models import manifest
from tests.conftest import MODEL_CACHE
from tests.doctor.support import doctor, trouble
from tests.support.counting import NOTE, hook, recall, share
from tests.support.world import git, local_file, remote_items, write_local

OTHER = {"id": "k-0000bbbb", "content": "Warm the cache after a restart."}
CONFLICT = {"knowledge.json": '{"items": [\n<<<<<<< HEAD\n=======\n>>>>>>> theirs\n]}\n'}
CUT_SHORT = {"knowledge.json": '{"items": [{"id": "k-'}


def files_in(folder):
    """Git may keep objects that it has fetched; nothing names them."""
    paths = (path for path in folder.rglob("*") if path.is_file() and "objects" not in path.parts)
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in paths}


@pytest.fixture
def org(world):
    remote = world.remote("org")
    share(world, remote, NOTE, branch="main")
    return remote


def test_the_command_explains_a_broken_store_changes_nothing_and_restores_it_when_asked(world, remote, clone):
    share(world, remote, NOTE)
    share(world, remote, NOTE, OTHER)
    good = git(remote, "rev-parse", "cambium")
    world.commit_to(remote, "cambium", CONFLICT, "Merge [bold]badly")
    world.commit_to(remote, "cambium", {"notes.txt": "kept"})
    world.commit_to(remote, "cambium", CUT_SHORT, "Try to mend it")
    broken_tip, before = git(remote, "rev-parse", "cambium"), files_in(world.folder)

    checked = world.cli(clone, "doctor", "--json")
    assert checked.returncode == 1
    assert f"--restore` to go back to commit {good[:10]}" in trouble(json.loads(checked.stdout))["team store"]
    assert files_in(world.folder) == before

    restored = world.cli(clone, "doctor", "--restore")
    assert restored.returncode == 0
    set_aside = restored.stdout.partition("set aside")[2].splitlines()[1:]
    assert [line.split("  ")[-1] for line in set_aside] == ["Try to mend it", "Merge [bold]badly"]
    assert remote_items(remote) == {NOTE["id"]: NOTE, OTHER["id"]: OTHER}
    assert (git(remote, "rev-parse", "cambium^"), git(remote, "show", "cambium:notes.txt")) == (broken_tip, "kept")
    assert world.open(clone).call("endorse", item_id=NOTE["id"])["scope"] == "team"


def test_a_sound_clone_is_healthy_and_restore_leaves_it_alone(world, remote, clone, org):
    share(world, remote, OTHER)
    tips = git(remote, "for-each-ref"), git(org, "for-each-ref")
    report = doctor(clone, restore=True, CAMBIUM_ORG_REPO=world.clone(org))
    assert (report["status"], report["restored"], trouble(report)) == ("healthy", [], {})
    assert {"team remote", "org store", "local store", "model"} <= {finding["check"] for finding in report["checks"]}
    assert (git(remote, "for-each-ref"), git(org, "for-each-ref")) == tips


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"CAMBIUM_SYNC_SECONDS": "soon"}, "CAMBIUM_SYNC_SECONDS"),
        ({"CAMBIUM_REPO": "nowhere"}, "not in a git clone"),
        ({"CAMBIUM_ORG_REPO": "nowhere"}, "org scope is off"),
        ({"CAMBIUM_MODEL": "no such/model/at all"}, "CAMBIUM_MODEL"),
    ],
)
def test_a_wrong_setting_is_named(clone, settings, named):
    report = doctor(clone, **settings)
    [line] = trouble(report).values()
    assert (report["status"], named in line) == ("broken", True)


def test_a_damaged_local_store_is_reported_and_never_touched(clone):
    write_local(clone, [])
    local_file(clone).write_text(CONFLICT["knowledge.json"], encoding="utf-8")
    assert "conflict markers" in trouble(doctor(clone, restore=True))["local store"]
    assert local_file(clone).read_text(encoding="utf-8") == CONFLICT["knowledge.json"]


def test_a_malformed_entry_and_an_unfinished_promotion_are_warnings(world, remote):
    share(world, remote, NOTE, {"id": "k-bad"})
    clone = world.clone(remote)
    write_local(clone, [NOTE])
    report = doctor(clone, restore=True)
    assert (report["status"], report["restored"]) == ("degraded", [])
    assert "k-bad" in trouble(report)["team store"]
    assert NOTE["id"] in trouble(report)["promotions"]


def test_a_remote_that_is_missing_unreachable_or_read_only_is_told_apart(world, remote, clone):
    assert "warning: " in trouble(doctor(world.project("alone")))["team remote"]
    share(world, remote, NOTE)
    git(clone, "config", "remote.origin.pushurl", world.folder / "nowhere")
    assert "warning: origin can be read, but not pushed to" in trouble(doctor(clone))["team remote"]
    shutil.rmtree(remote)
    assert "broken: It cannot be reached" in trouble(doctor(clone))["team remote"]


def test_the_remedy_for_a_deleted_team_branch_brings_it_back(world, remote):
    share(world, remote, NOTE)
    clone = world.clone(remote)
    git(remote, "branch", "-D", "cambium")
    git(clone, *trouble(doctor(clone))["team remote"].split("`")[1].split()[1:])
    assert remote_items(remote) == {NOTE["id"]: NOTE}


def test_counts_that_could_not_be_pushed_are_reported(world, remote, clone, monkeypatch):
    monkeypatch.setattr("cambium.writing.upkeep._CLOSING_SECONDS", 60)
    share(world, remote, NOTE)
    hook(remote, "echo 'read-only access' >&2; exit 1")
    with world.open(clone, CAMBIUM_SYNC_SECONDS=0) as cambium:
        recall(cambium)
    assert "read-only access" in trouble(doctor(clone))["recall counts"]


def test_a_store_that_was_never_good_or_cannot_be_pushed_stays_broken(world, remote, clone):
    world.commit_to(remote, "cambium", CUT_SHORT)
    assert "no commit here has a good one" in trouble(doctor(clone, restore=True))["team store"]
    share(world, remote, NOTE)
    world.commit_to(remote, "cambium", CONFLICT)
    hook(remote, "echo 'frozen for the release' >&2; exit 1")
    report = doctor(clone, restore=True)
    assert (report["status"], report["restored"]) == ("broken", [])
    assert "frozen for the release" in trouble(report)["team restore"]


def test_a_repair_that_someone_else_pushes_first_is_kept(world, remote, clone):
    share(world, remote, NOTE)
    world.commit_to(remote, "cambium", CONFLICT)
    share(world, remote, NOTE, OTHER)
    repair = git(remote, "rev-parse", "cambium")
    git(remote, "update-ref", "refs/heads/cambium", "cambium^")
    hook(remote, f"env -u GIT_QUARANTINE_PATH git update-ref refs/heads/cambium {repair}")
    assert "changed knowledge.json meanwhile" in trouble(doctor(clone, restore=True))["team restore"]
    assert git(remote, "rev-parse", "cambium") == repair


def test_restoring_keeps_what_was_written_while_there_was_no_remote(world, remote):
    share(world, remote, NOTE)
    world.commit_to(remote, "cambium", CONFLICT)
    project = world.project("alone")
    write_local(project, [OTHER])
    world.open(project).call("promote", item_id=OTHER["id"], force=True)
    git(project, "remote", "add", "origin", remote)
    assert doctor(project, restore=True)["status"] == "healthy"
    assert remote_items(remote).keys() == {NOTE["id"], OTHER["id"]}


def test_a_deleted_org_file_comes_back_with_its_markdown(world, clone, org):
    org_clone = world.clone(org)
    git(org_clone, "rm", "knowledge.json")
    git(org_clone, "commit", "-m", "Tidy up")
    git(org_clone, "push")
    assert "was deleted" in trouble(doctor(clone, CAMBIUM_ORG_REPO=org_clone))["org store"]
    [restored] = doctor(clone, restore=True, CAMBIUM_ORG_REPO=org_clone)["restored"]
    assert [commit["subject"] for commit in restored["set_aside"]] == ["Tidy up"]
    assert remote_items(org, "main") == {NOTE["id"]: NOTE}
    assert "Drain the queue" in git(org, "show", "main:KNOWLEDGE.md")


def test_in_pull_request_mode_the_restore_waits_for_a_merge(world, clone, org, monkeypatch):
    world.commit_to(org, "main", CONFLICT)
    broken_tip = git(org, "rev-parse", "main")
    (world.folder / "hooks").mkdir()
    gh = hook(world.folder, "echo 'not signed in' >&2; exit 1", "gh")
    monkeypatch.setenv("PATH", str(gh.parent), prepend=os.pathsep)
    settings = {"CAMBIUM_ORG_REPO": world.clone(org), "CAMBIUM_ORG_PR": 1}
    assert doctor(clone, restore=True, **settings)["restored"][0]["status"] == "branch_pushed"
    proposed = git(org, "rev-parse", "cambium/restore")

    hook(world.folder, "[ $2 = list ] && echo [] || echo https://example.com/org/pull/1", "gh")
    report = doctor(clone, restore=True, **settings)
    assert (report["status"], report["restored"][0]["pr_url"]) == ("broken", "https://example.com/org/pull/1")
    assert git(org, "rev-parse", "main", "cambium/restore^", "cambium/restore").split() == [broken_tip] * 2 + [proposed]
    git(org, "update-ref", "refs/heads/main", proposed)
    assert doctor(clone, **settings)["status"] == "healthy"
    assert remote_items(org, "main") == {NOTE["id"]: NOTE}


def test_a_model_that_is_not_prepared_is_not_downloaded(world, clone):
    cache = world.folder / "cache"
    report = doctor(clone, CAMBIUM_MODEL="default", CAMBIUM_CACHE_DIR=cache)
    assert (report["status"], "cambium reindex" in trouble(report)["model"]) == ("degraded", True)
    assert not cache.exists()


def test_a_damaged_model_is_reported_and_left_in_place(prepared_model, world, clone):
    cache, model = world.folder / "cache", prepared_model.models[0]
    model.folder_in(cache).mkdir(parents=True)
    shutil.copy(model.folder_in(MODEL_CACHE) / manifest.FILE_NAME, model.folder_in(cache))
    for name, size in manifest.read(model.folder_in(MODEL_CACHE)).file_sizes.items():
        with (model.folder_in(cache) / name).open("wb") as file:
            file.truncate(size)
    before = files_in(cache)
    assert "broken: The compiled" in trouble(doctor(clone, CAMBIUM_MODEL="default", CAMBIUM_CACHE_DIR=cache))["model"]
    assert files_in(cache) == before


def test_a_damaged_index_is_found_and_its_remedy_works(hybrid, clone):
    write_local(clone, [NOTE, OTHER])
    assert "2 of 2 items" in trouble(doctor(clone))["index"]
    assert hybrid.cli(clone, "reindex").returncode == 0
    assert doctor(clone)["status"] == "healthy"
    for path in filter(Path.is_file, (clone / ".cambium" / "index").rglob("*")):
        path.write_bytes(path.read_bytes()[:100])
    assert "2 of 2 items" in trouble(doctor(clone))["index"]
    assert hybrid.cli(clone, "reindex").returncode == 0
    assert doctor(clone)["status"] == "healthy"


def test_secrets_that_an_earlier_release_shared_in_asks_or_history_are_named_until_they_are_erased(
    world, remote, clone
):
    asked = NOTE | {"asks": ["MYSQL_PWD=h7Qp2xLm mysql hangs"]}
    revised = OTHER | {"history": [{"content": "Warm it for jane@customer.com", "why": ""}]}
    forced = {"id": "k-forced", "content": "Ask jo@acme.com", "history": [{"content": "Mail jo@acme.com", "why": ""}]}
    share(world, remote, asked, revised, forced)

    assert f"could share: {NOTE['id']}, {OTHER['id']}." in trouble(doctor(clone))["team store"]

    cambium = world.open(clone)
    for item in (asked, revised):
        cambium.call("revise", item_id=item["id"], asks=["it hangs"], forget=True)
    assert "team store" not in trouble(doctor(clone))
