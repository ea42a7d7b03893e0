import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cambium.cli import handlers, shortcuts
from cambium.cli.commands import app
from cambium.runtime.session import Session
from cambium.servers.ipc import client, wire
from cambium.servers.ipc.server import IpcServer
from tests.support.world import git, ids, write_local

NOTES = [
    {"id": "k-1", "content": "Größe: refunds need an idempotency key" + " again and" * 12, "tags": ["pay", "api"]},
    {"id": "k-2", "content": "Deploys need a backup first"},
]
# The command, with a long timeout for a loaded machine. It ends by listing the heavy modules that it loaded.
COMMAND = """
import os, sys
from cambium.cli.app import main
from cambium.servers.ipc import client
client.HANDSHAKE_SECONDS = 120
heavy = {"pydantic", "typer", "rich", "pathlib", "dataclasses", "logging", "hashlib"}
heavy |= {"cambium_models", "cambium_system"}
os.fork, os._exit = None, sys.exit  # a hook can neither work alone, nor skip the list
try:
    main()
finally:
    print(sorted(heavy & set(sys.modules)), file=sys.stderr)
"""


@pytest.fixture
def project(world, monkeypatch):
    """At a path far too long for a socket."""
    folder = world.project("deep/" * 30 + "billing")
    write_local(folder, NOTES)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def sockets(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setattr(wire, "folder", lambda: folder)
        monkeypatch.setattr(client, "HANDSHAKE_SECONDS", 120)
        yield Path(folder)


@pytest.fixture
def serve(world, project, sockets):
    def start(do=lambda call, job, environment: call.agent):
        session = Session(serving=True)
        server = IpcServer(session, do)
        world.cleanup.callback(session.close)
        world.cleanup.callback(server.close)
        server.follow()

    return start


def credited():
    return client.request({}, 120)


def other_socket(world, sockets, project, process_id):
    """One that sorts before the real server's."""
    other = world.cleanup.enter_context(socket.socket(socket.AF_UNIX))
    other.bind(str(sockets / f"{wire.prefix(str(project))}0{process_id}"))
    return other


@pytest.mark.parametrize("screen", [{}, {"FORCE_COLOR": "1", "TERM": "xterm-256color"}], ids=["plain", "colour"])
def test_a_recall_through_a_server_prints_and_exits_as_the_command_does(serve, capsys, monkeypatch, screen):
    for name, value in (screen | {"CAMBIUM_RECALL_CREDIT": "daily"}).items():  # so that counts stand still
        monkeypatch.setenv(name, value)
    serve(handlers.do)
    codes = set()
    for words in (
        ["k-1", "--json"],
        ["k-1", "--tag", "pay", "--tags", "api", "--limit=1", "--explain", "--guess", "a key"],
        ["--force on the moon"],
        ["k-2", "--since", "soon"],
    ):
        with pytest.raises(SystemExit) as ended:
            shortcuts.exit_if_done("recall", words)
        printed, alone = capsys.readouterr(), CliRunner().invoke(app, ["recall", *words])
        assert (ended.value.code, printed.out, printed.err) == (alone.exit_code, alone.stdout, alone.stderr)
        codes.add(alone.exit_code)
    assert codes == {0, 1, 3}


def test_a_terminal_gets_lines_of_its_own_width(serve):
    serve(handlers.do)
    printed = client.request({"job": "recall", "words": ["k-1"], "terminals": [True, False], "columns": 60}, 120)
    lines = [line for line in printed["out"].splitlines() if "again" in line]
    assert len(lines) > 2 and 50 < max(map(len, lines)) <= 60


def test_help_and_bad_usage_are_left_to_the_command(serve, capsys):
    serve(handlers.do)
    for words in (["--help"], [], ["k-1", "--limit", "many"], ["k-1", "--nonsense"]):
        shortcuts.exit_if_done("recall", words)
    assert capsys.readouterr() == ("", "")


def test_the_client_is_credited(serve, monkeypatch):
    serve()
    monkeypatch.setenv("CAMBIUM_AGENT_ID", "agent-b")
    assert credited() == "agent-b"
    monkeypatch.delenv("CAMBIUM_AGENT_ID")
    assert credited() == "tester"


def test_other_settings_or_another_version_are_not_used(world, project, serve, monkeypatch):
    serve()
    for name, value in [("CAMBIUM_MODEL", "fast"), ("CAMBIUM_GIT_TIMEOUT", "soon"), ("HOME", str(world.folder))]:
        with monkeypatch.context() as changed:
            changed.setenv(name, value)
            assert credited() is None
    with monkeypatch.context() as changed:
        send, older = wire.send, {"code": "0.0.9 1"}
        changed.setattr(wire, "send", lambda to, sent: send(to, sent | older if isinstance(sent, dict) else sent))
        assert credited() is None
    assert credited() == "agent-a"
    world.open(project).call("setup", project_repo=str(project), agent_id="agent-a", team_branch="notes")
    assert credited() is None


def test_a_relative_path_is_used_only_from_the_same_folder(project, serve, monkeypatch):
    monkeypatch.setenv("CAMBIUM_CONFIG_FILE", "settings.json")
    serve()
    assert credited() == "agent-a"
    (project / "src").mkdir()
    monkeypatch.setattr(client, "os", type("os", (), vars(os) | {"getcwd": lambda: str(project / "src")}))
    assert credited() is None


def test_another_worktree_is_not_used_even_if_its_socket_is_found(world, project, serve, monkeypatch):
    git(project, "commit", "--allow-empty", "-m", "Start")
    git(project, "worktree", "add", world.folder / "linked")
    monkeypatch.setattr(wire, "prefix", lambda worktree: "same-")
    serve()
    (project / "src").mkdir()
    monkeypatch.chdir(project / "src")
    assert credited() == "agent-a"
    monkeypatch.chdir(world.folder / "linked")
    assert credited() is None


def test_dead_and_hung_servers_are_passed_over(world, project, sockets, serve, monkeypatch):
    with subprocess.Popen(["true"]) as gone:
        pass
    other_socket(world, sockets, project, gone.pid).close()
    assert credited() is None
    hung = other_socket(world, sockets, project, os.getpid())
    hung.listen()
    with monkeypatch.context() as changed:
        changed.setattr(client, "HANDSHAKE_SECONDS", 0.1)
        assert client.request({"job": "recall"}, 120) is None
    with hung.accept()[0] as late, late.makefile("rb") as received:
        assert b'"job"' not in received.read()  # so it cannot count the recall a second time
    serve()
    assert credited() == "agent-a"
    assert len(list(sockets.iterdir())) == 2  # the dead one was swept


def test_a_folder_that_others_can_open_is_not_used(sockets, serve):
    serve()
    [path] = sockets.iterdir()
    assert path.stat().st_mode & 0o777 == 0o600
    sockets.chmod(0o755)
    assert credited() is None
    path.unlink()
    serve()
    assert not list(sockets.iterdir())


def test_a_real_server_answers_follows_setup_and_leaves_no_socket(world, project, monkeypatch):
    monkeypatch.setenv("CAMBIUM_HOOK_SECONDS", "120")

    def recall(folder):
        done = subprocess.run(
            [sys.executable, "-c", COMMAND, "recall", "k-2", "--json"], cwd=folder, capture_output=True
        )
        return ids(json.loads(done.stdout)["results"]), done.stderr.strip()

    def socket_names(folder):
        return list(Path(wire.folder()).glob(f"{wire.prefix(str(folder))}*"))

    server = world.serve(project)
    deadline = time.monotonic() + 120
    while not socket_names(project) and time.monotonic() < deadline:
        server.call("status")
    assert recall(project) == (["k-2"], b"[]")
    hook = [sys.executable, "-c", COMMAND, "hook", "prompt", "--client", "cursor"]
    done = subprocess.run(hook, input=b'{"prompt": "k-2"}', capture_output=True)
    assert b"Deploys need a backup" in done.stdout and done.stderr.strip() == b"[]"
    assert server.call("get_item", item_id="k-2")["item"]["trust"]["recalls"] == 1
    other = world.project("other")
    write_local(other, NOTES)
    server.call("setup", project_repo=str(other), agent_id="agent-a")
    assert recall(other) == (["k-2"], b"[]") and not socket_names(project)
    server.close()
    assert not socket_names(other)
