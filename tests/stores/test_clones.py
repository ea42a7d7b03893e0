"""Clones as people have them. Whatever their shape, nothing of the user's changes."""

import shutil

import pytest

from cambium.base.errors import CambiumError
from tests.stores.rig import RULE, branches, note, script, store_text, tip
from tests.support.world import git, ids, local_items, remote_items, write_local


def users_state(clone):
    commands = ["status --porcelain", "diff", "diff --cached", "for-each-ref refs/heads refs/tags refs/stash"]
    commands += ["symbolic-ref HEAD", "rev-parse --is-shallow-repository", "worktree list", "config --local --list"]
    return [git(clone, *command.split()) for command in commands]


def start_work(clone):
    (clone / "README.md").write_text("staged", encoding="utf-8")
    git(clone, "add", "README.md")
    (clone / "README.md").write_text("edited", encoding="utf-8")
    (clone / "knowledge.json").write_text("untracked", encoding="utf-8")


def linked_worktree(rig, monkeypatch):
    git(rig.clone, "worktree", "add", "--quiet", "-b", "feature", "../linked")
    return rig.world.folder / "linked"


def subfolder(rig, monkeypatch):
    (rig.clone / "src").mkdir()
    return rig.clone / "src"


def shallow(rig, monkeypatch):
    rig.world.commit_to(rig.remote, "main", {"second": ""})
    rig.clone = rig.world.clone(rig.remote, None, "--depth=1")


def single_branch(rig, monkeypatch):
    rig.clone = rig.world.clone(rig.remote, None, "--single-branch")


def team_branch_checked_out(rig, monkeypatch):
    git(rig.clone, "switch", "--quiet", "cambium")


def no_identity(rig, monkeypatch):
    (rig.world.folder / "home" / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n", encoding="utf-8")


def failing_hooks(rig, monkeypatch):
    (rig.clone / ".git" / "hooks").mkdir(exist_ok=True)
    for hook in ("pre-commit", "commit-msg", "pre-push"):
        script(rig.clone / ".git" / "hooks" / hook, "exit 1")


def signing_and_tags(rig, monkeypatch):
    git(rig.clone, "tag", "-a", "-m", "private", "private", "origin/cambium")
    for key in ("push.gpgSign", "push.followTags", "fetch.prune", "fetch.pruneTags"):
        git(rig.clone, "config", key, "true")


@pytest.mark.parametrize(
    "shape",
    [
        linked_worktree,
        subfolder,
        shallow,
        single_branch,
        team_branch_checked_out,
        no_identity,
        failing_hooks,
        signing_and_tags,
    ],
)
def test_a_promotion_works_and_touches_nothing_of_the_users(rig, monkeypatch, shape):
    rig.seed_team(note("k-old"))
    folder = shape(rig, monkeypatch) or rig.clone
    start_work(rig.clone)
    before = users_state(rig.clone)
    cambium = rig.world.open(folder)
    item_id = cambium.call("capture", content=RULE)["item"]["id"]
    assert list(local_items(rig.clone)) == [item_id]
    assert cambium.call("promote", item_id=item_id, force=True)["warnings"] == []
    assert set(remote_items(rig.remote)) == {"k-old", item_id}
    assert (users_state(rig.clone), git(rig.remote, "tag")) == (before, "")


def test_git_variables_inherited_from_a_hook_redirect_nothing(rig, monkeypatch):
    other = rig.world.clone(rig.world.remote("other"))
    write_local(rig.clone, [note("k-1")])
    with monkeypatch.context() as patch:
        for name, path in {"GIT_DIR": ".git", "GIT_WORK_TREE": "", "GIT_INDEX_FILE": ".git/index"}.items():
            patch.setenv(name, str(other / path))
        rig.open().call("promote")
    assert list(remote_items(rig.remote)) == ["k-1"]
    assert git(other, "for-each-ref", "refs/cambium") == ""


def test_a_renamed_folder_keeps_its_project_and_its_team(rig):
    first = rig.open().call("capture", content=RULE)["item"]["id"]
    rig.open().call("promote", force=True)
    cambium = rig.world.open(rig.clone.rename(rig.clone.with_name("billing (old) é")))
    second = cambium.call("capture", content="Rotate the logs.")["item"]["id"]
    cambium.call("promote", force=True)
    assert {key: item["project"] for key, item in remote_items(rig.remote).items()} == {
        first: "billing",
        second: "billing",
    }


def test_names_and_bodies_that_start_with_a_dash_stay_text(rig, monkeypatch):
    write_local(rig.clone, [note("--force", "--amend everything")])
    no_identity(rig, monkeypatch)
    cambium = rig.open(CAMBIUM_AGENT_ID="--help")
    cambium.call("promote", item_id="--force")
    cambium.call("endorse", item_id="--force", note="-m")
    item = remote_items(rig.remote)["--force"]
    assert (item["content"], item["trust"]["endorsements"][-1]["by"]) == ("--amend everything", "--help")
    assert git(rig.remote, "log", "-1", "--format=%an: %s", "cambium") == "--help: Endorse --force"


@pytest.mark.parametrize("setting", ["CAMBIUM_TEAM_BRANCH", "CAMBIUM_REMOTE"])
def test_a_branch_or_remote_that_starts_with_a_dash_is_refused_by_name(rig, setting):
    reply = rig.open(**{setting: "--all"}).call("promote")
    assert reply["configured"] is False
    assert setting in reply["gaps"][0]["fix"]


def test_another_remote_and_branch_can_hold_team_scope(rig):
    git(rig.clone, "remote", "rename", "origin", "upstream")
    write_local(rig.clone, [note("k-1")])
    rig.open(CAMBIUM_REMOTE="upstream", CAMBIUM_TEAM_BRANCH="team/notes").call("promote")
    assert list(remote_items(rig.remote, "team/notes")) == ["k-1"]


@pytest.mark.parametrize(("branch", "empty"), [("main", True), ("master", True), ("master", False)])
def test_org_knowledge_goes_to_the_default_branch_whatever_it_is(rig, branch, empty):
    rig.org = rig.world.remote("org", branch, empty=empty)
    rig.seed_team(note("k-1"))
    rig.open_with_org().call("promote", item_id="k-1", to_scope="org")
    assert (branches(rig.org), list(remote_items(rig.org, branch))) == ([branch], ["k-1"])
    assert RULE in git(rig.org, "show", f"{branch}:KNOWLEDGE.md")


@pytest.mark.parametrize("remote_head", ["main", "missing"])
def test_work_in_the_org_clone_is_neither_reset_nor_published(rig, remote_head):
    rig.seed_team(note("k-1"))
    git(rig.org_clone, "switch", "--quiet", "-c", "draft")
    git(rig.org_clone, "push", "--quiet", "origin", "draft")
    git(rig.org_clone, "commit", "--quiet", "--allow-empty", "-m", "Unpushed")
    git(rig.org, "symbolic-ref", "HEAD", f"refs/heads/{remote_head}")
    start_work(rig.org_clone)
    before, main = users_state(rig.org_clone), tip(rig.org, "main")
    rig.open_with_org().call("promote", item_id="k-1", to_scope="org")
    assert users_state(rig.org_clone) == before
    assert git(rig.org, "rev-parse", "main^", "draft").split() == [main, main]
    assert git(rig.org, "ls-tree", "--name-only", "main").split() == ["KNOWLEDGE.md", "README.md", "knowledge.json"]


class TestWithNoRemote:
    @pytest.fixture
    def cambium(self, rig):
        rig.clone = rig.world.project()
        write_local(rig.clone, [note("k-mine")])
        return rig.open(CAMBIUM_SYNC_SECONDS=0)

    def served(self, cambium):
        reply = cambium.call("stale_report")
        return sorted(ids(reply["entries"])), " ".join(reply["warnings"])

    def test_team_scope_lives_in_a_local_ref_and_says_so(self, rig, cambium):
        assert "no remote named origin" in cambium.call("promote")["warnings"][0]
        shutil.rmtree(rig.clone / ".git" / "cambium")
        git(rig.clone, "gc", "--quiet", "--prune=now")
        served, warning = self.served(rig.open())
        assert (served, branches(rig.clone)) == (["k-mine"], [])
        assert "no remote named origin" in warning

    def test_it_joins_the_teams_items_once_a_remote_exists(self, rig, cambium):
        cambium.call("promote")
        rig.seed_team(note("k-theirs"))
        git(rig.clone, "remote", "add", "origin", rig.remote)
        assert self.served(cambium) == (["k-mine", "k-theirs"], "")
        assert list(remote_items(rig.remote)) == ["k-mine", "k-theirs"]

    def test_both_are_served_while_the_new_remote_refuses(self, rig, cambium):
        cambium.call("promote")
        rig.seed_team(note("k-theirs"))
        hook = script(rig.remote / "hooks" / "pre-receive", "exit 1")
        git(rig.clone, "remote", "add", "origin", rig.remote)
        served, warning = self.served(cambium)
        assert served == ["k-mine", "k-theirs"]
        assert "refused the push" in warning
        rig.seed_team(note("k-newer"))
        hook.unlink()
        assert self.served(cambium) == (["k-mine", "k-newer"], "")
        assert list(remote_items(rig.remote)) == ["k-mine", "k-newer"]

    @pytest.mark.parametrize("expected", [["k-old"], ["k-mine", "k-old"]])
    def test_a_local_team_branch_is_served_and_published_but_never_moved(self, rig, cambium, expected):
        contents = {"knowledge.json": store_text([note("k-old")]), "private.py": ""}
        rig.world.commit_to(rig.clone, "cambium", contents)
        before = tip(rig.clone)
        if "k-mine" in expected:
            cambium.call("promote")
        assert self.served(cambium)[0] == expected
        git(rig.clone, "remote", "add", "origin", rig.remote)
        assert self.served(cambium) == (expected, "")
        assert (list(remote_items(rig.remote)), tip(rig.clone)) == (expected, before)
        assert git(rig.remote, "ls-tree", "--name-only", "cambium") == "knowledge.json"

    def test_a_git_that_is_killed_is_not_taken_for_an_empty_store(self, rig, cambium):
        cambium.call("promote")
        write_local(rig.clone, [note("k-second")])
        rig.intercept("for-each-ref", "kill -9 $$")
        with pytest.raises(CambiumError, match="for-each-ref failed"):
            cambium.call("promote")
        rig.stop_intercepting()
        cambium.call("promote")
        assert self.served(cambium)[0] == ["k-mine", "k-second"]

    def test_teammates_keep_an_item_until_the_org_clone_has_a_remote(self, rig):
        rig.seed_team(note("k-1"))
        rig.org_clone = rig.world.project("org")
        cambium = rig.open_with_org()
        assert "team copy stays" in cambium.call("promote", item_id="k-1", to_scope="org")["warnings"][-1]
        assert list(remote_items(rig.remote)) == ["k-1"]
        git(rig.org_clone, "remote", "add", "origin", rig.org)
        assert rig.sync(CAMBIUM_ORG_REPO=rig.org_clone) == ["k-1"]
        assert (list(remote_items(rig.org, "main")), remote_items(rig.remote)) == (["k-1"], {})
