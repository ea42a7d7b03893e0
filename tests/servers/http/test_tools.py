import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import MCPError

from cambium.servers.dispatch import THREADS
from cambium.tools import TOOLS
from tests.llm.support import ModelServer
from tests.servers.http.conftest import (
    NOTE,
    PATIENCE,
    QUERY,
    ROOT,
    TOKEN_A,
    TOKEN_B,
    TOKENS,
    HeldPushes,
    InProcess,
    InThread,
    eventually,
    item,
    store_of,
)
from tests.support.world import git, ids, local_items, remote_items

FOR_READERS = {
    *("recall", "get_item", "knowledge_gaps", "review_promotions", "stale_report", "session_primer", "status"),
    *("record_need", "feedback"),
}
UNRELATED = "how often should orchids be repotted"


def names(client):
    return {tool.name for tool in client.tools()}


def protocol_error(client, tool, **arguments):
    with pytest.raises(MCPError) as raised:
        client.call(tool, **arguments)
    assert raised.value.code == -32602
    return str(raised.value)


def test_by_default_a_bot_can_read_and_say_what_is_missing_but_change_no_item(world, team):
    remote, clone = team
    client = InThread(world, clone).client()
    assert names(client) == FOR_READERS
    assert "capture" not in client.client.instructions
    for name in TOOLS.keys() - FOR_READERS:
        assert "no tool named" in protocol_error(client, name)
    assert "--writable" in protocol_error(client, "deprecate", item_id="k-00000001")
    assert client.call("feedback", query=UNRELATED, item_id="k-00000001")["status"] == "recorded"
    assert remote_items(remote) == {"k-00000001": item()}
    need = client.call("record_need", content="A runbook for restoring backups")["item"]
    assert list(local_items(clone)) == [need["id"]]


def test_writable_adds_all_but_the_tools_that_reach_the_servers_files(world, team):
    remote, clone = team
    client = InThread(world, clone, writable=True).client()
    assert names(client) == TOOLS.keys() - {"setup", "import_memory"}
    assert "no tool named" in protocol_error(client, "import_memory", source="markdown", path=str(clone / "README.md"))
    assert "no tool named" in protocol_error(client, "setup", project_repo=str(clone), agent_id="agent-b")
    client.call("feedback", query=UNRELATED, item_id="k-00000001")
    assert remote_items(remote)["k-00000001"]["asks"] == [UNRELATED]


def test_the_tokens_agent_acts_whatever_the_server_is_called(world, team):
    remote, clone = team
    served = InThread(world, clone, writable=True, CAMBIUM_HTTP_TOKENS=TOKENS, CAMBIUM_AGENT_ID="agent-a")
    first, second = served.client(TOKEN_A), served.client(TOKEN_B, mode="legacy")
    assert (first.call("status")["me"], second.call("status")["me"]) == ("bot-a", "bot-b")
    assert first.call("capture", content="Invoices are numbered per country.")["item"]["created_by"] == "bot-a"
    second.call("endorse", item_id="k-00000001")
    assert [stamp["by"] for stamp in remote_items(remote)["k-00000001"]["trust"]["endorsements"]] == ["bot-b"]


def test_recalls_and_needs_are_served_while_more_writes_than_threads_wait_for_the_remote(world, team):
    remote, clone = team
    served = InThread(world, clone, writable=True)
    writes = sum(THREADS.values())
    with ThreadPoolExecutor(writes) as pool:
        pushes = HeldPushes(world, remote)
        try:
            stamps = [pool.submit(served.call, "endorse", item_id="k-00000001") for _ in range(writes)]
            pushes.wait_for_one()
            assert ids(served.call("recall", query=QUERY)["results"]) == ["k-00000001"]
            assert served.call("record_need", content="A faster remote")["status"] == "captured"
            assert not any(stamp.done() for stamp in stamps)
        finally:
            pushes.release()
        assert {stamp.result()["status"] for stamp in stamps} == {"endorsed"}


def test_recalls_that_wait_for_a_judge_hold_up_no_other_caller(world, team):
    released = threading.Event()
    with ModelServer(lambda prompt: released.wait(PATIENCE) and "{}") as judge, ThreadPoolExecutor(12) as pool:
        settings = {"CAMBIUM_JUDGE_URL": judge.url, "CAMBIUM_JUDGE_MODEL": "m", "CAMBIUM_JUDGE_TIMEOUT": PATIENCE}
        served = InThread(world, team[1], CAMBIUM_JUDGE_CALLS=2, **settings)
        try:
            judged = [pool.submit(served.call, "recall", query=f"{QUERY} {number}") for number in range(12)]
            eventually(lambda: sum(call.done() for call in judged) == 4)  # the judge takes eight, and turns these away
            assert ids(served.call("recall", query=QUERY, judge=False)["results"]) == ["k-00000001"]
            assert served.call("get_item", item_id="k-00000001")["scope"] == "team"
            assert sum(call.done() for call in judged) == 4
        finally:
            released.set()


def test_a_read_only_servers_everyday_tools_let_a_bot_say_what_is_missing(world, team):
    served = InThread(world, team[1], CAMBIUM_TOOLS="everyday")
    assert names(served.client()) == {"recall", "get_item", "feedback", "record_need", "session_primer", "status"}
    assert served.plain("stale_report").status_code == 404


def test_two_replicas_see_each_others_writes_and_lose_none(world, team):
    remote, _ = team
    settings = {"CAMBIUM_HTTP_TOKENS": TOKENS, "CAMBIUM_SYNC_SECONDS": 0}
    replicas = [InProcess(world, world.clone(remote, f"{name}/billing"), "--writable", **settings) for name in "ab"]
    clients = [replica.client(token) for replica, token in zip(replicas, (TOKEN_A, TOKEN_B), strict=True)]

    def work(number):
        here, there = clients[number % 2], clients[1 - number % 2]
        item_id = here.call("capture", content=f"Shard {number} is restored from its own snapshot.")["item"]["id"]
        assert here.call("promote", item_id=item_id, force=True)["status"] == "promoted"
        assert ids(there.call("recall", query=item_id, limit=1)["results"]) == [item_id]
        assert there.call("endorse", item_id="k-00000001", note=str(number))["status"] == "endorsed"
        assert ids(here.call("recall", query="k-00000001", limit=1)["results"]) == ["k-00000001"]
        return item_id

    with ThreadPoolExecutor(6) as pool:
        promoted = list(pool.map(work, range(6)))
    for replica in replicas:
        replica.terminate()
    stored = remote_items(remote)
    recalls = {item_id: held["trust"]["recalls"] for item_id, held in stored.items()}
    assert recalls == {"k-00000001": 6, **dict.fromkeys(promoted, 1)}
    assert sorted(stamp["note"] for stamp in stored["k-00000001"]["trust"]["endorsements"]) == list("012345")


def test_the_example_bot_answers_from_an_org_repo_alone_or_says_that_it_does_not_know(hybrid):
    world = hybrid
    remote = world.remote("org")
    provenance = {"project": "billing", "source": {"system": "context-keeper", "ref": "dec-003"}}
    trust = {"endorsements": [{"by": "agent-b", "at": "2026-01-01T00:00:00Z", "note": ""}]}
    world.commit_to(remote, "main", store_of(item(**provenance, trust=trust)))
    org = world.clone(remote)
    served = InThread(world, None, CAMBIUM_ORG_REPO=org, CAMBIUM_HTTP_TOKENS=TOKENS, CAMBIUM_AGENT_ID="")

    def ask(question, token=TOKEN_A):
        command = [sys.executable, ROOT / "examples" / "kb_bot.py", f"{served.url}/mcp", question]
        environment = world.environment(KB_BOT_TOKEN=token)
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=PATIENCE)
        return done.stdout + done.stderr

    assert ask("Do I have to drain the zeppelin queue before I deploy?").startswith(
        f"{NOTE}\nSource: k-00000001 in org scope, project billing, context-keeper dec-003, endorsed by agent-b ("
    )
    assert ask(UNRELATED).startswith("I don't know.")
    assert ask(QUERY, token="").startswith("I couldn't ask the server. This needs a token.")
    assert [gap["query"] for gap in served.call("knowledge_gaps", TOKEN_B)["gaps"]] == [UNRELATED]
    assert served.call("recall", TOKEN_B, query=QUERY)["retrieval"] == "hybrid"
    assert served.call("record_need", TOKEN_B, content="A guide to orchids")["status"] == "captured"
    served.stop()
    assert git(org, "status", "--porcelain", "--ignored") == ""
