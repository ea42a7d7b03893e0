import json
import signal
import subprocess
import sys

import pytest
from mcp import MCPError

from tests.servers.http.conftest import HeldPushes, eventually, item, store_of
from tests.support.world import BIN, local_items, remote_items

ARGUMENTS = {
    "recall": "query scope limit tags type kind project since",
    "capture": "content type kind why tags valid_while asks supersedes",
    "record_need": "content why tags asks",
    "endorse": "item_id note",
    "verify_entry": "item_id note",
    "deprecate": "item_id reason",
    "promote": "item_id to_scope force org_content dry_run",
    "generalize": "item_id org_content note",
    "review_promotions": "",
    "stale_report": "project older_than_days",
    "session_primer": "limit",
    "export_markdown": "scope",
    "distill": "",
    "import_memory": "source path",
    "status": "",
    "setup": "project_repo agent_id org_repo org_pr team_branch",
    "get_item": "item_id",
    "revise": "item_id content why tags asks valid_while",
    "feedback": "query item_id helpful",
    "knowledge_gaps": "limit",
    "undo": "item_id version entry",
    "merge": "item_id into version into_version reason",
    "dismiss": "query ids",
}
# The server, with a library that prints during a call and while the session closes.
NOISY_SERVER = """
import os
from cambium import mcp_stdio
from cambium.runtime.workspace import Workspace

def noisy(method):
    def wrapped(*arguments):
        print("buffered noise")
        os.write(1, b"raw noise\\n")
        return method(*arguments)
    return wrapped

Workspace.catalog, Workspace.close = noisy(Workspace.catalog), noisy(Workspace.close)
mcp_stdio.main()
"""


class RawServer:
    """JSON-RPC by hand, for what a well-behaved client cannot send."""

    def __init__(self, world, clone, command, **settings):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen(command, cwd=clone, env=world.environment(**settings), **pipes)
        world.cleanup.enter_context(self.process)
        world.cleanup.callback(self.process.kill)
        client = {"name": "raw", "version": "1"}
        self.hello = self.ask("initialize", protocolVersion="2024-11-05", capabilities={}, clientInfo=client)
        self.send(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}')

    def send(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def ask(self, method, **params):
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, ensure_ascii=False)
        self.send(request.encode(errors="backslashreplace"))
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, tool, **arguments):
        return json.loads(self.ask("tools/call", name=tool, arguments=arguments)["content"][0]["text"])


def test_the_tools_have_their_names_arguments_and_annotations(world, project):
    client = world.serve(project)
    tools = {tool.name: tool for tool in client.tools()}
    assert set(tools) == set(ARGUMENTS)
    for name, tool in tools.items():
        assert set(ARGUMENTS[name].split()) <= set(tool.input_schema["properties"]), name
        assert tool.description
    read_only = {name for name, tool in tools.items() if tool.annotations.read_only_hint}
    assert {"status", "session_primer", "stale_report", "review_promotions", "get_item"} <= read_only
    assert not read_only & {"capture", "endorse", "promote", "export_markdown", "setup", "distill"}
    assert [tools[name].annotations.destructive_hint for name in ("deprecate", "capture")] == [True, False]
    assert tools["setup"].input_schema["required"] == ["project_repo", "agent_id"]

    assert list(client.call("capture", content="")) == ["error"]
    with pytest.raises(MCPError, match="no tool named 'forget'") as unknown:
        client.call("forget")
    assert unknown.value.code == -32602
    item_id = client.call("capture", content="note")["item"]["id"]
    assert client.call("promote", item_id=item_id)["status"] == "not_eligible"


def test_setup_is_in_force_at_once_for_a_legacy_client(world, project):
    client = world.serve(project, mode="legacy", CAMBIUM_AGENT_ID="")
    guidance = client.call("capture", content="too early")
    assert (guidance["needs_setup"], guidance["gaps"][0]["setting"]) == (True, "CAMBIUM_AGENT_ID")

    assert client.call("setup", project_repo=str(project), agent_id="agent-b")["state"]["me"] == "agent-b"
    assert client.call("capture", content="first")["item"]["created_by"] == "agent-b"

    other = world.project("shop")
    client.call("setup", project_repo=str(other), agent_id="agent-c")
    client.call("capture", content="second")
    assert [item["content"] for clone in (project, other) for item in local_items(clone).values()] == [
        "first",
        "second",
    ]


def test_the_protocol_stays_clean_under_noise_bad_text_and_an_ascii_locale(world, project):
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    server = RawServer(world, project, [sys.executable, "-c", NOISY_SERVER], **ascii_locale)
    assert "recall" in server.hello["instructions"]

    assert server.call("capture", content="Größe 备份 🎉 \ud83d")["item"]["content"] == "Größe 备份 🎉 \ufffd"
    assert server.call("recall", query="\udc00")["no_confident_match"]
    assert [item["content"] for item in local_items(project).values()] == ["Größe 备份 🎉 \ufffd"]

    rest, log = server.process.communicate(timeout=60)
    assert (server.process.returncode, rest) == (0, b"")
    assert b"buffered noise" in log
    assert b"raw noise" in log


def test_the_everyday_tools_take_under_7000_characters_and_are_all_that_is_offered(world, project):
    server = RawServer(world, project, [BIN / "cambium", "serve", "--tools", "everyday"])
    listed = server.ask("tools/list")
    assert len(json.dumps(listed)) < 7_000
    names = {tool["name"] for tool in listed["tools"]}
    assert names == {"recall", "get_item", "capture", "feedback", "session_primer", "status"}
    assert server.call("capture", content="A note")["status"] == "captured"
    server.send(b'{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "distill"}}')
    assert json.loads(server.process.stdout.readline())["error"]["code"] == -32602


def test_a_cancelled_call_gets_no_response(world, remote, clone):
    world.commit_to(remote, "cambium", store_of(item()))
    server = RawServer(world, clone, [BIN / "cambium-mcp"])
    server.call("get_item", item_id="k-00000001")
    pushes = HeldPushes(world, remote)
    endorse = {"name": "endorse", "arguments": {"item_id": "k-00000001"}}
    server.send(json.dumps({"jsonrpc": "2.0", "id": "slow", "method": "tools/call", "params": endorse}).encode())
    pushes.wait_for_one()
    server.send(b'{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "slow"}}')
    assert server.ask("ping") == {}
    pushes.release()
    eventually(lambda: "trust" in remote_items(remote)["k-00000001"])
    assert server.call("verify_entry", item_id="k-00000001")["status"] == "verified"
    assert server.process.communicate(timeout=60)[0] == b""


@pytest.mark.parametrize("command", [["cambium-mcp"], ["cambium", "serve"]], ids=" ".join)
def test_ctrl_c_ends_a_waiting_server_quietly(world, project, command):
    process = RawServer(world, project, [BIN / command[0], *command[1:]]).process
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == -signal.SIGINT
    assert process.stderr.read() == b""


def test_a_client_that_stops_reading_leaves_no_traceback(world, project):
    server = RawServer(world, project, [BIN / "cambium-mcp"])
    server.process.stdout.close()
    server.send(b'{"jsonrpc": "2.0", "id": 2, "method": "ping"}')
    server.process.stdin.close()
    assert (server.process.wait(timeout=60), server.process.stderr.read()) == (0, b"")
