import json
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from cambium.agents import installing
from cambium.agents.launch import Launch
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
