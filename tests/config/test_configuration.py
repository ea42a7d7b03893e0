import json
import shutil

import pytest

from cambium import Cambium, CambiumError
from cambium.config import config_file
from cambium.config.settings import settings_from
from cambium.tools import TOOLS
from tests.support.world import git, local_items


@pytest.fixture
def config(world, monkeypatch):
    """The config file's path, in a world where the environment names no agent."""
    monkeypatch.delenv("CAMBIUM_AGENT_ID")
    (world.folder / "home" / ".cambium").mkdir()
    return world.folder / "home" / ".cambium" / "config.json"


@pytest.fixture
def call_in(monkeypatch):
    """One call by a process that starts in a folder."""

    def call(folder, tool, **arguments):
        monkeypatch.chdir(folder)
        with Cambium() as cambium:
            return cambium.call(tool, **arguments)

    return call


@pytest.fixture
def set_up(world, config, call_in):
    return lambda clone, agent="agent-a", **more: call_in(
        world.folder, "setup", project_repo=str(clone), agent_id=agent, **more
    )


@pytest.fixture
def loaded_in(world, monkeypatch):
    def load(folder, **settings):
        monkeypatch.chdir(folder)
        return config_file.load(world.environment(**settings))

    return load


def test_the_defaults_are_those_that_clients_rely_on():
    settings = settings_from({})
    assert (settings.remote, settings.team_branch, settings.agentsync_branch) == ("origin", "cambium", "agentsync")
    assert (settings.promote_recalls, settings.recall_credit, settings.false_answer_rate) == (3, "every", 0.10)
    assert (settings.git_timeout, settings.sync_seconds) == (25, 15)
    assert (settings.org_repo, settings.org_pr, settings.release_capture) == (None, False, False)


def test_values_are_read_as_people_type_them():
    for on, off in (("1", "0"), ("true", "False"), ("YES", "no"), (" on ", "off"), (True, False), (1, " ")):
        assert [settings_from({"CAMBIUM_ORG_PR": value}).org_pr for value in (on, off)] == [True, False]
    typed = settings_from({"CAMBIUM_RECALL_CREDIT": "Daily", "CAMBIUM_TEAM_BRANCH": "kb\r", "CAMBIUM_AGENT_ID": 7})
    assert (typed.recall_credit, typed.team_branch, typed.agent_id) == ("daily", "kb", "7")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CAMBIUM_ORG_PR", "maybe"),
        ("CAMBIUM_PROMOTE_RECALLS", "three"),
        ("CAMBIUM_FALSE_ANSWER_RATE", "10"),
        ("CAMBIUM_GIT_TIMEOUT", "nan"),
        ("CAMBIUM_TEAM_BRANCH", "--force"),
    ],
)
def test_status_names_a_bad_value_and_does_not_fail(world, project, name, value):
    reply = world.open(project, **{name: value}).call("status")
    assert (reply["configured"], reply["needs_setup"]) == (False, True)
    assert f"{name} is {value!r}" in reply["next_step"]


def test_unconfigured_every_tool_but_setup_returns_the_guidance_of_status(world, config, call_in):
    guidance = call_in(world.folder, "status")
    assert (guidance["configured"], guidance["needs_setup"], guidance["me"]) == (False, True, None)
    assert "setup" in guidance["next_step"]
    assert [gap["setting"] for gap in guidance["gaps"]] == ["CAMBIUM_REPO", "CAMBIUM_AGENT_ID", "CAMBIUM_ORG_REPO"]
    assert all(gap["cost"] and gap["fix"] for gap in guidance["gaps"])
    for tool in TOOLS.keys() - {"setup"}:
        assert call_in(world.folder, tool) == guidance


def test_a_path_that_is_no_clone_is_named(world, project):
    for path in (world.folder / "typo", "~nobody-here/x", "x" * 5_000):
        assert f"{path} is not in a git clone" in world.open(path).call("status")["gaps"][0]["cost"]
    (project / "docs").mkdir()
    reply = world.open(project, CAMBIUM_ORG_REPO=project / "docs").call("status")
    assert (reply["configured"], reply["scopes"]["org"]["configured"]) == (True, False)
    assert "docs is not the top folder" in reply["gaps"][0]["cost"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_environment_wins_over_a_flat_config_file_key_by_key(world, project, config, loaded_in, encoding):
    flat = {"CAMBIUM_REPO": str(project), "CAMBIUM_AGENT_ID": "agent-é", "CAMBIUM_ORG_PR": "1", "cambium_remote ": "up"}
    config.write_text(json.dumps(flat, ensure_ascii=False) + "\n", encoding=encoding, newline="\r\n")
    loaded = loaded_in(world.folder, CAMBIUM_ORG_PR="0", CAMBIUM_AGENT_ID="")
    assert (loaded.clone.root, loaded.settings.agent_id) == (project, "agent-é")
    assert (loaded.settings.org_pr, loaded.settings.remote) == (False, "up")
    assert (loaded.sources["CAMBIUM_ORG_PR"], loaded.sources["CAMBIUM_REPO"]) == ("env", "config_file")


def test_status_reports_a_misspelt_setting(project, config, call_in):
    config.write_text('{"CAMBIUM_ORG_PRS": "1"}', encoding="utf-8")
    gap = call_in(project, "status")["gaps"][-1]
    assert (gap["setting"], str(config) in gap["cost"]) == ("CAMBIUM_ORG_PRS", True)


@pytest.mark.parametrize("text", ['{"CAMBIUM_ORG_PR": "1",}', "[]", '{"clones": 3}'])
def test_a_broken_config_file_is_named_and_never_overwritten(project, config, call_in, set_up, text):
    config.write_text(text, encoding="utf-8")
    assert str(config) in call_in(project, "status")["next_step"]
    with pytest.raises(CambiumError, match="Fix it or remove it"):
        set_up(project)
    assert config.read_text(encoding="utf-8") == text


def test_setup_keeps_the_settings_that_it_was_not_given(world, project, config, set_up, loaded_in):
    org = world.project("org")
    config.write_text('{"CAMBIUM_PROMOTE_RECALLS": "5", "comment": "mine"}', encoding="utf-8")
    reply = set_up(project, org_repo=str(org), org_pr=True, team_branch="kb")
    assert (reply["status"], reply["config_file"], reply["state"]["configured"]) == ("configured", str(config), True)
    assert git(project, "check-ignore", ".cambium/knowledge.json")
    assert git(project, "status", "--porcelain") == ""

    shutil.rmtree(project / ".cambium")  # as in a fresh clone at the same path
    set_up(project, "agent-b")
    settings = loaded_in(project).settings
    assert (settings.agent_id, settings.org_repo, settings.org_pr) == ("agent-b", org, True)
    assert (settings.team_branch, settings.promote_recalls) == ("kb", 5)
    assert json.loads(config.read_bytes())["comment"] == "mine"

    set_up(project, org_pr=False)
    assert not loaded_in(project).settings.org_pr


def test_setup_redirects_no_other_project(world, project, set_up, loaded_in):
    second, third = world.project("shop"), world.project("blog")
    set_up(project, team_branch="kb")
    set_up(second, "agent-b", org_repo=str(third))

    def seen_from(folder):
        loaded = loaded_in(folder)
        return loaded.clone.root, loaded.settings.agent_id, loaded.settings.team_branch, loaded.settings.org_repo

    assert seen_from(project) == seen_from(world.folder) == (project, "agent-a", "kb", None)
    assert seen_from(second) == (second, "agent-b", "cambium", third)
    assert seen_from(third) == (third, "agent-a", "cambium", None)


def test_setup_in_a_copy_of_a_folder_leaves_the_first_alone(world, project, set_up, loaded_in):
    set_up(project, team_branch="kb")
    copy = shutil.copytree(project, world.folder / "copy")
    set_up(copy, "agent-b")
    assert [loaded_in(folder).settings.agent_id for folder in (project, copy)] == ["agent-a", "agent-b"]
    assert loaded_in(copy).settings.team_branch == "kb"


def test_a_renamed_folder_keeps_its_name_and_settings(world, project, set_up, loaded_in, call_in):
    other = world.project("shop")
    set_up(project, team_branch="kb")
    renamed = project.rename(world.folder / "billing-v2")
    assert call_in(renamed, "capture", content="note")["item"]["project"] == "billing"
    assert loaded_in(renamed).settings.team_branch == "kb"

    set_up(renamed)
    assert [loaded_in(folder).clone.root for folder in (other, world.folder)] == [other, renamed]


def test_a_renamed_folder_works_under_a_flat_config_file(world, project, config, call_in):
    config.write_text(json.dumps({"CAMBIUM_REPO": str(project)}), encoding="utf-8")
    call_in(project, "capture", content="before")
    renamed = project.rename(world.folder / "billing-v2")
    call_in(renamed, "capture", content="after")
    assert len(local_items(renamed)) == 2


def test_damaged_project_records_do_not_make_two_clones_one(world, project, set_up, loaded_in):
    other = world.project("shop")
    for clone, agent in ((project, "agent-a"), (other, "agent-b")):
        (clone / ".cambium").mkdir()
        (clone / ".cambium" / "project.json").write_bytes(b"{")
        set_up(clone, agent, team_branch=agent)
    assert [loaded_in(clone).settings.team_branch for clone in (project, other)] == ["agent-a", "agent-b"]


def test_an_org_repo_that_is_not_cloned_gets_commands_and_is_not_created(world, project, set_up):
    beside = world.folder / "knowledge"
    reply = set_up(project, org_repo="acme/knowledge")
    assert reply["org_repo"] == {
        "status": "not_created",
        "run_these_yourself": [
            "gh repo create acme/knowledge --private --add-readme",
            f"gh repo clone acme/knowledge {beside}",
            f"cambium setup {project} agent-a --org-repo {beside}",
        ],
    }
    assert (reply["state"]["scopes"]["org"]["configured"], beside.exists()) == (False, False)

    world.clone(world.remote("acme/knowledge"))
    reply = set_up(project, org_repo="acme/knowledge")
    assert (reply["state"]["scopes"]["org"]["configured"], "org_repo" in reply) == (True, False)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("project_repo", "/no/such/folder"),
        ("project_repo", "~nobody-here"),
        ("project_repo", ""),
        ("agent_id", " "),
        ("agent_id", "a\nb"),
        ("org_repo", "/no/such/folder"),
        ("team_branch", "-x"),
        ("team_branch", "a..b"),
    ],
)
def test_setup_refuses_a_bad_argument_and_writes_nothing(project, config, call_in, name, value):
    with pytest.raises(CambiumError, match=f"^{name} "):
        call_in(project, "setup", **{"project_repo": str(project), "agent_id": "agent-a", name: value})
    assert not config.exists()
    assert not (project / ".cambium").exists()


def test_setup_warns_only_where_the_environment_differs(world, project):
    (project / "src").mkdir()
    cambium = world.open(project / "src", CAMBIUM_ORG_PR="yes")
    reply = cambium.call("setup", project_repo=str(project), agent_id="agent-b", org_pr=True)
    assert [line for line in reply["warnings"] if "environment" in line] == [
        "CAMBIUM_AGENT_ID is agent-a in the environment, which wins over the saved agent-b."
    ]
