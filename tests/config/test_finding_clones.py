"""No fault of git's is read as "no clone", and a submodule that does not use Cambium belongs to its parent."""

import pytest

from cambium import Cambium, CambiumError
from cambium.config.home import find_clone
from tests.doctor.support import doctor, trouble
from tests.support.world import git, ids, local_items


def test_a_clone_that_git_refuses_never_uses_another_projects_notes(world, project, monkeypatch):
    world.open(project).call("setup", project_repo=str(project), agent_id="ada")
    foreign = world.project("foreign")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")

    done = world.cli(foreign, "capture", "A note for the other project.")

    assert (done.returncode, local_items(project)) == (1, {})
    assert "safe.directory" in done.stdout + done.stderr
    assert "safe.directory" in trouble(doctor(foreign))["configuration"]


@pytest.mark.parametrize(
    ("name", "text"), [("HEAD", ""), ("config", "[core\n"), ("config", "[core]\nrepositoryformatversion=9")]
)
@pytest.mark.parametrize("nested", [False, True])
def test_a_damaged_repository_is_an_error_even_inside_another(world, project, name, text, nested):
    inner = world.project("billing/inner") if nested else project
    (inner / "src").mkdir()
    (inner / ".git" / name).write_text(text, encoding="utf-8")
    with pytest.raises(CambiumError, match="repository"):
        find_clone(inner / "src", 60)


def test_a_worktree_whose_repository_is_gone_is_an_error_and_a_plain_folder_is_none(world, project, monkeypatch):
    (world.folder / "linked").mkdir()
    (world.folder / "linked" / ".git").write_text("gitdir: ../gone/.git/worktrees/linked\n", encoding="utf-8")
    with pytest.raises(CambiumError, match="could not open"):
        find_clone(world.folder / "linked", 60)
    assert find_clone(world.folder, 60) is None
    (project / "below").mkdir()
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(project))
    assert find_clone(project / "below", 60) is None


def test_a_submodule_answers_from_its_parent_until_it_uses_cambium_itself(world, project, monkeypatch):
    item_id = world.open(project).call("capture", content="The gateway listens on 7443.")["item"]["id"]
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", world.remote("lib"), "libs/lib")
    inner = project / "libs" / "lib"

    monkeypatch.chdir(inner)
    with Cambium() as cambium:
        assert ids(cambium.call("recall", query="gateway listens")["results"]) == [item_id]
    assert not (inner / ".cambium").exists()
    assert find_clone(inner, 60, exact=True).root == inner

    (inner / "cambium.toml").touch()
    assert world.open(None).call("status")["project"] == "lib"
