"""Each revision of the protocol, on both transports. The older ones are spoken by hand, as their clients do."""

import json
import subprocess
import sys
from contextlib import ExitStack
from itertools import starmap

import pytest

from cambium.servers import direct_call
from cambium.servers.direct_call import DirectCall
from tests.servers.http.conftest import QUERY, InThread, call_message, item
from tests.support.world import BIN, ids, write_local

OLDER = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")


@pytest.fixture
def clone(world):
    clone = world.project()
    write_local(clone, [item()])
    return clone


def converse(revision, exchange):
    hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "older", "version": "1"}}
    greeting = exchange({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})["result"]
    assert (greeting["protocolVersion"], greeting["serverInfo"]["name"]) == (revision, "cambium")
    assert "recall" in greeting["instructions"]
    exchange({"jsonrpc": "2.0", "method": "notifications/initialized"})
    tools = exchange({"jsonrpc": "2.0", "id": 2, "method": "tools/list"})["result"]["tools"]
    assert (tools[0]["name"], tools[0]["inputSchema"]["required"]) == ("recall", ["query"])
    # Before 2025-06-18 a client reads only the text.
    [text] = exchange(call_message("recall", query=QUERY))["result"]["content"]
    assert ids(json.loads(text["text"])["results"]) == ["k-00000001"]
    assert exchange(call_message("recall", query=" ") | {"id": 3})["result"]["isError"] is True


def test_older_revisions_work_over_http(world, clone):
    served = InThread(world, clone)
    for revision in OLDER:

        def exchange(message, revision=revision):
            has_header = revision >= "2025-06-18" and message["method"] != "initialize"
            response = served.post(message, {"MCP-Protocol-Version": revision} if has_header else None)
            assert response.status_code == (200 if "id" in message else 202)
            assert "mcp-session-id" not in response.headers
            return response.json() if "id" in message else None

        converse(revision, exchange)


def test_a_call_that_skips_the_sdk_gets_the_response_that_the_sdk_gives(world, clone, monkeypatch):
    served = InThread(world, clone)
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    modern = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "get_item"}
    found, missing = (call_message("get_item", item_id=item_id) for item_id in ("k-00000001", 'größe "2"'))
    usual = [(found, {"MCP-Protocol-Version": revision}) for revision in OLDER] + [(missing | {"id": 'a"b'}, {})]
    usual += [(message | {"params": message["params"] | {"_meta": meta}}, modern) for message in (found, missing)]
    unusual = [(found, modern), (usual[-1][0], modern | {"Mcp-Name": "recall"}), (found, {"Accept": "text/html"})]
    unusual += [(found | {"id": True}, {}), (found, {"MCP-Protocol-Version": "1999-01-01"})]

    def responses():
        return [(got.status_code, got.content and got.json()) for got in starmap(served.post, usual + unusual)]

    served.client().tools()
    direct, respond = [], DirectCall.response
    monkeypatch.setattr(DirectCall, "response", lambda *arguments: direct.append(1) or respond(*arguments))
    ours = responses()
    monkeypatch.setattr(direct_call, "recognised", lambda *arguments: None)
    assert ours == responses()
    assert len(direct) == len(usual)


def test_older_revisions_work_over_stdio(clone):
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        servers = [stack.enter_context(subprocess.Popen([BIN / "cambium", "serve"], cwd=clone, **pipes)) for _ in OLDER]
        for revision, server in zip(OLDER, servers, strict=True):

            def exchange(message, server=server):
                print(json.dumps(message), file=server.stdin, flush=True)
                return json.loads(server.stdout.readline()) if "id" in message else None

            converse(revision, exchange)


def test_the_sdks_client_works_over_http_with_and_without_a_handshake(world, clone):
    served = InThread(world, clone)
    for mode, revision in (("auto", "2026-07-28"), ("legacy", "2025-11-25")):
        client = served.client(mode=mode)
        assert client.client.protocol_version == revision
        assert ids(client.call("recall", query=QUERY)["results"]) == ["k-00000001"]


def test_the_stdio_server_imports_nothing_of_http_or_the_tools_before_its_handshake():
    script = "import sys, cambium.mcp_stdio; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], encoding="utf-8").split())
    assert "cambium.servers.mcp_server" in loaded
    assert not loaded & {
        "cambium.servers.http",
        "cambium.tools",
        "cambium.runtime.session",
        "prometheus_client",
        "numpy",
        "git",
    }
