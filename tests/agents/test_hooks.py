import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.agents.conftest import install, wait_for_hooks, working_in
from tests.support.world import BIN, SAMPLES, git, local_file, local_items


def run_installed(project, event):
    """As Claude Code does it, and with a standard input that is never closed."""
    settings = json.loads((project / ".claude/settings.json").read_bytes())
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as stdin, os.fdopen(writing, "wb"):
        return subprocess.run(
            settings["hooks"][event][0]["hooks"][0]["command"],
            shell=True,
            cwd=project,
            env={
                "HOME": str(Path.home()),
                "PATH": os.defpath,
                "CLAUDE_PROJECT_DIR": str(project),
                "LC_ALL": "C",
                "CAMBIUM_HOOK_SECONDS": "120",
            },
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
    kept = b"".join(path.read_bytes() for path in (project / ".cambium/hooks").iterdir())
    assert b"is in bytes" not in kept and b"invoice" not in kept


def test_a_commit_distills(project):
    add_decisions(project)
    install("git-hook")
    git(project, "commit", "--allow-empty", "-m", "Work")
    wait_for_hooks(project)
    assert "dec-001" in distilled(project)


@pytest.mark.parametrize("event", ["post-commit", "session-start", "session-end"])
def test_a_hook_in_a_repository_without_cambium_says_nothing_and_leaves_no_trace(world, project, event):
    add_decisions(project)
    done = world.cli(project, "hook", event, stdin='{"session_id": "s"}')
    assert (done.returncode, done.stdout) == (0, "")
    wait_for_hooks(project)
    assert not [path for path in Path.home().rglob("*") if "cambium" in path.name]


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


def test_with_no_server_a_prompt_is_answered_and_no_model_is_prepared(world, project):
    world.open(project).call("capture", content="Größe is in bytes", tags="units")
    [note] = local_items(project)
    cache = world.folder / "cache"
    prompt = json.dumps({"session_id": "s", "cwd": str(project), "prompt": note})
    done = world.cli(world.folder, "hook", "prompt", stdin=prompt, CAMBIUM_MODEL="default", CAMBIUM_CACHE_DIR=cache)
    assert "Größe is in bytes" in json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]
    wait_for_hooks(world.folder)
    assert not cache.exists()


def test_faults_and_switches_leave_a_hook_silent(world, project):
    world.open(project).call("capture", content="Deploys need a backup first")
    prompt = json.dumps({"prompt": next(iter(local_items(project)))})
    for words, stdin, settings in [
        (["prompt"], '{"prompt": ', {}),
        (["tool"], "[1]", {}),
        (["tool", "--client", "codex"], '{"tool_name": "Bash", "tool_input": 5, "cwd": "\\u0000"}', {}),
        (["prompt"], prompt, {"CAMBIUM_HOOKS": "off"}),
        (["prompt"], prompt, {"CAMBIUM_HOOKS": "file, stop"}),
        (["prompt", "--without", "prompt"], prompt, {}),
        (["session-start"], "", {"CAMBIUM_HOOKS": "off"}),
    ]:
        done = world.cli(project, "hook", *words, stdin=stdin, **settings)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_hook_that_is_kept_waiting_ends_by_itself(world, project):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = world.environment(CAMBIUM_HOOK_SECONDS=0.1)
    with subprocess.Popen([BIN / "cambium", "hook", "prompt"], env=environment, **pipes) as hook:
        assert (hook.wait(120), hook.stdout.read()) == (0, b"")
