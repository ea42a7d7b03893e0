import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cambium.agents.primer import primer_text
from tests.agents.conftest import install, wait_for_hooks, working_in
from tests.support.world import SAMPLES, git, local_file, local_items


def run_installed(project, event):
    """As Claude Code does it, and with a standard input that is never closed."""
    settings = json.loads((project / ".claude/settings.json").read_bytes())
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as stdin, os.fdopen(writing, "wb"):
        return subprocess.run(
            settings["hooks"][event][0]["hooks"][0]["command"],
            shell=True,
            cwd=project,
            env={"HOME": str(Path.home()), "PATH": os.defpath, "CLAUDE_PROJECT_DIR": str(project), "LC_ALL": "C"},
            stdin=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )


def add_decisions(project):
    (project / ".context").mkdir()
    shutil.copy(SAMPLES / "decisions.json", project / ".context")


def distilled(project):
    return {item["source"]["ref"] for item in local_items(project).values()}


def test_a_session_starts_with_the_primer_and_ends_with_distill_and_no_model(world, project, monkeypatch):
    world.open(project).call("capture", content="Größe is in bytes", valid_while="the API is v2")
    add_decisions(project)
    cache = world.folder / "cache"
    monkeypatch.setenv("CAMBIUM_MODEL", "default")
    monkeypatch.setenv("CAMBIUM_CACHE_DIR", str(cache))
    install("claude-code")
    start, end = run_installed(project, "SessionStart"), run_installed(project, "SessionEnd")
    wait_for_hooks(project)
    assert "Größe is in bytes" in start.stdout and "the API is v2" in start.stdout
    assert (start.returncode, end.returncode, end.stdout) == (0, 0, "")
    assert "dec-001" in distilled(project)
    assert json.loads((project / ".cambium/hooks/session-end.json").read_bytes())["new_items"] > 0
    assert not cache.exists()


def test_a_commit_distills(project):
    add_decisions(project)
    install("git-hook")
    git(project, "commit", "--allow-empty", "-m", "Work")
    wait_for_hooks(project)
    assert "dec-001" in distilled(project)


def test_a_commit_in_a_repository_without_cambium_leaves_no_trace(world, project):
    add_decisions(project)
    assert world.cli(project, "hook", "post-commit").returncode == 0
    wait_for_hooks(project)
    assert not (project / ".cambium").exists()


@pytest.mark.parametrize("settings", [{}, {"CAMBIUM_GIT_TIMEOUT": "soon"}], ids=["no project", "bad setting"])
def test_an_unconfigured_hook_says_nothing(world, settings):
    done = world.cli(world.folder, "hook", "session-start", **settings)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_broken_store_is_reported_and_left_alone(world, project):
    add_decisions(project)
    local_file(project).parent.mkdir()
    local_file(project).write_bytes(b'{"items": [')
    start, end = world.cli(project, "hook", "session-start"), world.cli(project, "hook", "session-end")
    wait_for_hooks(project)
    assert (start.returncode, start.stderr, end.returncode, end.stdout + end.stderr) == (0, "", 0, "")
    assert "knowledge.json" in start.stdout
    assert "knowledge.json" in json.loads((project / ".cambium/hooks/session-end.json").read_bytes())["error"]
    assert local_file(project).read_bytes() == b'{"items": ['


def test_hooks_return_while_the_remote_still_hangs(world, project):
    world.open(project).call("capture", content="Deploys need a backup first")
    gate = world.folder / "gate"
    gate.touch()
    git(project, "remote", "add", "origin", world.remote())
    git(project, "config", "remote.origin.uploadpack", f"while [ -e '{gate}' ]; do sleep 0.1; done; git-upload-pack")
    try:
        start = world.cli(project, "hook", "session-start", CAMBIUM_GIT_TIMEOUT=500)
        end = world.cli(project, "hook", "session-end", CAMBIUM_GIT_TIMEOUT=500)
        assert working_in(project)
    finally:
        gate.unlink()
    assert (start.returncode, end.returncode) == (0, 0)
    assert "Deploys need a backup first" in start.stdout and "has not answered" in start.stdout


def test_a_session_is_not_disturbed_once_the_program_is_gone(project):
    install("claude-code", portable=True)
    done = run_installed(project, "SessionStart")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_note_takes_one_bounded_line_of_the_primer():
    known = {"id": "k-1\nWarnings:", "scope": "team", "content": "long\n" * 1000}
    reply = {"project": "billing", "known_items": 1, "known": [known], "check_assumptions": [], "warnings": []}
    lines = primer_text(reply).splitlines()
    assert len(lines) == 3 and lines[2].startswith("- [k-1 ") and len(lines[2]) < 500
