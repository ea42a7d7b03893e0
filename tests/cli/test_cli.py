import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from rich.cells import cell_len
from typer.testing import CliRunner

from cambium.base import files
from cambium.cli.commands import app
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.tools import TOOLS
from tests.support.world import BIN, local_items, write_local

LONG = "Refunds need an idempotency key, because 支付服务 the payment provider repeats requests" + " and again" * 8
# The command, saying when it is about to wait for the store's lock.
ANNOUNCING = """
import signal
from cambium.base import files
from cambium.cli.app import main

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
locked = files.locked
files.locked = lambda path, *more: (path.name == "knowledge.lock" and print(flush=True)) or locked(path, *more)
main()
"""


@pytest.fixture
def cli(project, monkeypatch):
    """The command, in this process and with its output piped."""
    monkeypatch.chdir(project)
    return lambda *arguments, stdin=None: CliRunner().invoke(app, arguments, input=stdin, catch_exceptions=False)


@pytest.fixture
def cambium(world, project):
    return world.open(project)


def test_every_tool_is_a_subcommand(cli):
    listing = cli("--help").stdout
    assert [name for name in TOOLS if f" {name.replace('_', '-')} " not in listing] == []


def test_a_dry_run_prints_every_field_that_would_leave(cli, cambium):
    item = cambium.call("capture", content=LONG, why="The auditors asked.", asks=["who wanted this?"])["item"]
    printed = cli("promote", item["id"], "--force", "--dry-run").stdout
    assert all(text in printed for text in (LONG.strip(), "The auditors asked.", "who wanted this?"))


def test_a_message_that_is_also_a_warning_is_printed_once(cli, cambium):
    item = cambium.call("capture", content="Use tabs.", asks=[f"question {n}" for n in range(10)])["item"]
    assert cli("feedback", "parking", "--item-id", item["id"]).output.count("The ask works in this clone") == 1


def test_json_is_the_tools_own_reply(cli, cambium):
    cli("record-need", LONG)
    assert json.loads(cli("session-primer", "--json").stdout) == cambium.call("session_primer")
    failed = cli("endorse", "k-nope", "--json")
    assert (failed.exit_code, list(json.loads(failed.stdout))) == (1, ["error"])


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("recall k-00000001", 0),
        ("promote", 0),
        ("promote k-00000001", 1),
        ("endorse k-nope", 1),
        ("capture", 2),
        ("capture x --type fact", 2),
        ("recall x --limt 3", 2),
        ("stale-report --older-than-days -1", 2),
        ("promote k-00000001 --item-id k-00000002", 2),
        ("recall orchids", 3),
    ],
)
def test_the_exit_code_tells_the_outcome(cli, project, command, code):
    write_local(project, [{"id": "k-00000001", "content": LONG}])
    assert cli(*command.split()).exit_code == cli(*command.split(), "--json").exit_code == code


def test_outside_a_project_a_command_fails_with_the_remedy(cli, world, monkeypatch):
    monkeypatch.chdir(world.folder)
    done = cli("capture", "note")
    assert (done.exit_code, done.stdout) == (1, "")
    assert re.fullmatch(r"Error: .*not in a git clone.*setup.*\n", done.stderr)
    assert json.loads(cli("capture", "note", "--json").stdout)["needs_setup"]
    assert cli("status").exit_code == 0


def test_options_repeat_and_text_may_start_with_a_dash(cli, project, monkeypatch):
    monkeypatch.delenv("CAMBIUM_AGENT_ID")
    cli("capture", "--force skips gates", "--why=- a b", "--tags", "a,b", "--tag", "c", "--ask", "-x y", "--ask", "z")
    [item] = local_items(project).values()
    assert (item["content"], item["why"], item["created_by"]) == ("--force skips gates", "- a b", "tester")
    assert (item["tags"], item["asks"]) == (["a", "b", "c"], ["-x y", "z"])


def test_content_comes_from_standard_input(cli, project):
    assert "not UTF-8" in cli("capture", "-", stdin="Größe".encode("cp1252")).stderr
    cli("capture", "-", stdin="Größe\r\n  second\r\n".encode("utf-8-sig"))
    assert [item["content"] for item in local_items(project).values()] == ["Größe\n  second"]


def test_piped_rows_are_whole_lines_with_no_padding(cli, project):
    write_local(project, [{"id": "k-1", "content": LONG, "trust": {"recalls": 12}}, {"id": "k-2", "content": "a\nb"}])
    assert cli("session-primer").stdout.splitlines() == [
        "project: billing",
        "known items: 2",
        "known:",
        "  id   scope  kind  recalls  content",
        f"  k-1  local  note  12       {LONG}",
        "  k-2  local  note  0        a b",
        "check assumptions: none",
    ]
    found = cli("recall", "k-1")
    assert f"      {LONG}" in found.stdout.splitlines()
    assert ("Warning" in found.stdout, "Warning: Recall is keyword-only" in found.stderr) == (False, True)


def test_stored_text_is_neither_markup_nor_a_terminal_command(cli, project):
    write_local(project, [{"id": "k-1", "content": "[red]x[/red] :smile: \x1b[2J", "trust": {"recalls": 3}}])
    for command in ("recall k-1", "session-primer", "review-promotions", "verify-entry k-1"):
        assert "[red]x[/red] :smile: \ufffd[2J" in cli(*command.split()).stdout
    assert "\x1b" not in cli("export-markdown", "all").stdout


def test_an_export_prints_only_the_markdown(cli, cambium):
    cli("capture", LONG)
    assert cli("export-markdown", "local").stdout == cambium.call("export_markdown", scope="local")["markdown"]


def test_a_table_wraps_within_a_narrow_terminal(world, project):
    write_local(project, [{"id": "k-00000001", "content": LONG, "kind": "constraint", "valid_while": LONG}])
    reader, terminal = pty.openpty()
    environment = world.environment(COLUMNS=60, TERM="xterm")
    subprocess.run([BIN / "cambium", "session-primer"], cwd=project, env=environment, stdout=terminal, check=True)
    os.close(terminal)
    shown = b""
    with os.fdopen(reader, "rb", buffering=0) as screen, suppress(OSError):
        while chunk := screen.read(4096):
            shown += chunk
    lines = re.sub(r"\x1b\[[\d;]*m", "", shown.decode()).splitlines()
    assert max(map(cell_len, lines)) <= 60
    assert " ".join(" ".join(lines).split()).count(LONG) == 3


def test_a_closed_pipe_changes_neither_the_exit_code_nor_standard_error(project):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([BIN / "cambium", "session-primer"], cwd=project, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_ctrl_c_leaves_no_traceback(project):
    command = [sys.executable, "-c", ANNOUNCING, "capture", "note"]
    with closing(Session(project)) as session:
        lock_file = Call(session).space.local.lock_file
    with (
        files.locked(lock_file),
        subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process,
    ):
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(timeout=60), process.stderr.read().strip()) == (130, b"")
    assert local_items(project) == {}
