import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from typer.testing import CliRunner

from cambium import __version__, reference
from cambium.cli.commands import app
from cambium.tools import TOOLS
from tests.agents.conftest import command, tree
from tests.support.world import git, write_local

ROOT = Path(__file__).parents[2]
NOTE = {"id": "k-1", "content": "Deploys need a backup first"}


def test_init_configures_the_repository_and_embeds_what_it_holds(hybrid, project, monkeypatch):
    write_local(project, [NOTE])
    (project / "src").mkdir()
    monkeypatch.chdir(project / "src")
    monkeypatch.delenv("CAMBIUM_AGENT_ID")
    code, reply = command("init", "--team-branch", "notes")
    assert code == 0
    assert (reply["me"], reply["items"], reply["retrieval"], reply["warnings"]) == ("tester", 1, "hybrid", [])
    state = hybrid.open(project, CAMBIUM_AGENT_ID="", CAMBIUM_MODEL="none").call("status")
    assert (state["config_source"]["CAMBIUM_AGENT_ID"], state["sync"]["team"]["branch"]) == ("config_file", "notes")
    assert git(project, "status", "--porcelain") == ""


def test_init_without_a_model_leaves_keyword_recall_and_says_so(world, project, monkeypatch):
    write_local(project, [NOTE])
    monkeypatch.setenv("CAMBIUM_MODEL", "./no/such/model")
    code, reply = command("init")
    assert (code, reply["status"], reply["retrieval"]) == (0, "configured", "keyword")
    [warning] = reply["warnings"]
    assert "keyword-only" in warning and "./no/such/model" in warning and "cambium reindex" in warning
    assert world.open(project, CAMBIUM_MODEL="./no/such/model").call("recall", query="k-1")["results"]


def test_init_outside_a_repository_names_the_remedy(world):
    done = CliRunner().invoke(app, ["init"])
    assert done.exit_code == 1 and "git init" in done.stderr


def test_the_version_is_printed(world):
    assert CliRunner().invoke(app, ["--version"]).stdout == f"cambium {__version__}\n"


def test_the_shell_completes_a_clients_name(world):
    done = world.cli(world.folder, _CAMBIUM_COMPLETE="complete_bash", COMP_WORDS="cambium install cl", COMP_CWORD=2)
    assert done.stdout.split() == ["claude-code"]


def test_the_demo_finds_a_paraphrase_declines_a_question_and_leaves_no_trace(hybrid, project):
    before = tree(Path.home())
    done = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py", "notes"],
        env=hybrid.environment(CAMBIUM_REPO=project),
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    found, declined = done.stdout.split("$ cambium recall")[1:]
    assert "redelivers a webhook" in found.partition("Weak matches")[0] and "No confident match" not in found
    assert "No confident match" in declined
    assert tree(Path.home()) == before and not list(Path.home().rglob(".cambium"))


def test_the_demo_asks_the_question_in_q(world, monkeypatch, capfd):
    monkeypatch.setenv("Q", "--force: what's `SPF` and DKIM?")
    runpy.run_path(str(ROOT / "examples/demo.py"), run_name="__main__")
    [answer] = capfd.readouterr().out.split("$ cambium recall")[1:]
    assert "Send receipts from" in answer


def test_the_wheel_holds_the_three_packages_with_their_data_and_nothing_else(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    packages = [ROOT / "cambium", *(ROOT / part / f"cambium_{part}" for part in ("index", "models", "system"))]
    assert packed == {
        path.relative_to(package.parent).as_posix()
        for package in packages
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_the_reference_page_is_up_to_date():
    page = (ROOT / reference.PAGE).read_text(encoding="utf-8")
    assert page == reference.render(), "Run `python -m cambium.reference`."


def test_the_reference_covers_tools_replies_commands_and_settings():
    page = reference.render()
    assert all(f"### {name}\n" in page for name in TOOLS)
    assert "`examples` [string]" in page and "`cost`, `fix`" in page  # two different parts are both named Gap
    wanted = ["`weak_matches` [WeakMatch]", "- WeakMatch:", "`guidance?`", "--dry-run", "`git-hook`"]
    assert not [text for text in [*wanted, "CAMBIUM_MODEL", "CAMBIUM_HTTP_TOKENS"] if text not in page]
