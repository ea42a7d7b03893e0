import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import get_args

import psutil
import pytest
from typer.testing import CliRunner

from cambium.agents import installing
from cambium.agents.hooks import answering
from cambium.agents.hooks.event import HookEvent
from cambium.agents.hooks.reacting import react
from cambium.agents.launch import Launch
from cambium.agents.targets import Kind
from cambium.cli.commands import app
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.tools import answer
from tests.releases.support import released

__all__ = ["released"]
SERVER = Launch(portable=False, environment={}).server


@pytest.fixture(autouse=True)
def _only_the_tests_own_home(world, monkeypatch):
    for name in ("CODEX_HOME", "XDG_STATE_HOME", "CLAUDE_PROJECT_DIR", "CAMBIUM_HOOKS", "Q"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CAMBIUM_HOOK_SECONDS", "120")  # for a loaded machine


@pytest.fixture
def project(world, monkeypatch):
    """The working folder: a repository in the test's home, with a name that a shell would split."""
    folder = world.project("home/it's my project")
    monkeypatch.chdir(folder)
    yield folder
    wait_for_hooks(folder)


@pytest.fixture
def call(world, project):
    session = Session()
    world.cleanup.callback(session.close)
    return Call(session)


@pytest.fixture
def hook(call, project):
    def run(event, client="claude-code", conversation="one", without=(), installed_for=None, **fields):
        names = {"conversation_id": conversation, "workspace_roots": [str(project)], "cursor_version": "3"}
        payload = names if client == "cursor" else {"session_id": conversation, "cwd": str(project)}
        payload |= {"timestamp": os.urandom(4).hex()} if client in ("vscode", "gemini") else {}
        sent = HookEvent(installed_for or client, payload | fields)
        printed = react(event, sent, set(get_args(Kind)) - set(without), lambda job: answering.answer(call, job))
        return json.loads(printed) if printed.startswith("{") else printed

    return run


def context(printed):
    return printed and (printed.get("additional_context") or printed["hookSpecificOutput"]["additionalContext"])


def shown(printed):
    """The ids of the notes that came with their text."""
    return re.findall(r"(?m)^- \[([^,]+),", context(printed).partition("<cambium-pointers>")[0])


def pointed(printed):
    return re.findall(r"(?m)^- \[([^,\]]+)", context(printed).partition("<cambium-pointers>")[2])


def ran(client, command, output, code):
    """A shell command's event, as the client sends it."""
    tools = {"cursor": "Shell", "vscode": "run_in_terminal", "gemini": "run_shell_command"}
    event = {"tool_name": tools.get(client, "Bash"), "tool_input": {"command": command}}
    if client == "claude-code" and code:
        return event | {"hook_event_name": "PostToolUseFailure", "error": f"Exit code {code}\n{output}"}
    status = f"\nExit Code: {code}" if code else ""
    return event | {
        "claude-code": {"tool_response": {"stdout": output, "stderr": ""}},
        "cursor": {"tool_output": json.dumps({"exitCode": code, "stdout": output})},
        "gemini": {"tool_response": {"llmContent": f"Output: {output}{status}\nProcess Group PGID: 7"}},
    }.get(client, {"tool_response": output})


def install(target, **options):
    return answer(Call(Session()), lambda call: installing.install(call, target, **options))


def command(*arguments):
    """`cambium ... --json`, in this process: its exit code and reply."""
    done = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    return done.exit_code, json.loads(done.stdout)


def tree(folder):
    """Every file's bytes and mode, every link's target, and every folder."""
    return {
        str(path.relative_to(folder)): path.readlink()
        if path.is_symlink()
        else path.is_dir() or (path.read_bytes(), path.stat().st_mode)
        for path in folder.rglob("*")
        if not {".git", ".cambium"} & set(path.relative_to(folder).parts)
    }


def working_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process != psutil.Process() and Path(process.cwd()) == folder:
                found.append(process)
    return found


def wait_for_hooks(folder):
    """A hook's worker is nobody's child, so there is nothing to wait on but the process table."""
    deadline = time.monotonic() + 120
    # A process may fork and end while the table is read, so one empty reading proves nothing.
    while left := working_in(folder) or working_in(folder) or working_in(folder):
        assert time.monotonic() < deadline, left
        psutil.wait_procs(left, timeout=0.1)
