import logging
import math
import sys
import threading

from benchmarks import http_load
from cambium.runtime.search import Search
from cambium.servers.http import server
from cambium.servers.http.server import WithoutExceptionText
from tests.servers.http.conftest import (
    PATIENCE,
    QUERY,
    TOKEN_A,
    TOKENS,
    HeldPushes,
    InProcess,
    InThread,
    bearer,
    call_message,
    eventually,
    item,
    samples,
    store_of,
)
from tests.support.world import git, ids, local_items, remote_items, write_local


def test_it_is_live_at_once_and_ready_only_when_the_index_is_warm(world, team, monkeypatch):
    may_warm, warm_up = threading.Event(), Search.warm_up
    monkeypatch.setattr(Search, "warm_up", lambda self: may_warm.wait(PATIENCE) and warm_up(self))
    served = InThread(world, team[1], warm=False, CAMBIUM_HTTP_TOKENS=TOKENS)

    def probed(path):
        response = served.http.get(path)
        return response.status_code, response.json()

    assert probed("/healthz") == (200, {"status": "ok"})
    assert probed("/readyz") == (503, {"status": "warming"})
    may_warm.set()
    assert served.server.refresher.ready.wait(PATIENCE)
    assert probed("/readyz") == (200, {"status": "ready"})


def test_with_a_broken_model_it_answers_by_keyword_but_is_not_ready_and_logs_why(world, team, caplog):
    caplog.set_level(logging.INFO, "cambium.servers.http")
    served = InThread(world, team[1], warm=False, CAMBIUM_MODEL=world.folder / "no-such-model")
    eventually(lambda: "Not ready yet. Recall is keyword-only" in caplog.text)
    assert served.http.get("/readyz").status_code == 503
    assert served.call("recall", query=QUERY)["retrieval"] == "keyword"


def test_an_idle_server_keeps_up_with_the_remote(world, team):
    remote, clone = team
    served = InThread(world, clone, CAMBIUM_SYNC_SECONDS=0.1)
    world.commit_to(remote, "cambium", store_of(item("k-00000002")))
    tip = git(remote, "rev-parse", "cambium")
    eventually(lambda: tip in git(clone, "for-each-ref", "refs/cambium"))
    eventually(lambda: ids(served.call("recall", query=QUERY)["results"]) == ["k-00000002"])


def test_metrics_give_latency_abstention_and_sync_age_and_nothing_that_was_sent(world, team):
    org = world.clone(world.remote("org"))
    git(org, "remote", "set-url", "origin", world.folder / "gone.git")
    served = InThread(world, team[1], CAMBIUM_HTTP_TOKENS=TOKENS, CAMBIUM_ORG_REPO=org)
    for query in (QUERY, QUERY, QUERY, "repotting orchids", " "):
        served.call("recall", TOKEN_A, query=query)
    served.post(call_message("orchids"), bearer(TOKEN_A))
    served.http.get("/orchids")
    found = samples(served)
    assert (found["cambium_tool_seconds_count", "recall"], found["cambium_tool_errors_total", "recall"]) == (5, 1)
    assert found["cambium_request_seconds_count",] == 6
    assert (found["cambium_abstention_rate",], found["cambium_recalls_total", "answered", "keyword"]) == (0.25, 3)
    assert 0 <= found["cambium_sync_age_seconds", "team"] < found["cambium_sync_age_seconds", "org"] == math.inf
    assert (found["cambium_refusals_total", "path"], found["cambium_ready",]) == (1, 1)
    assert "orchids" not in str(found)


def test_a_server_without_tokens_gives_nobody_its_metrics(world):
    response = InThread(world, world.project()).http.get("/metrics")
    assert (response.status_code, "CAMBIUM_HTTP_TOKENS" in response.text) == (401, True)


def test_sigterm_flushes_the_counts_and_the_log_holds_no_query_or_token(world, team):
    remote, clone = team
    write_local(clone, [item("k-00000002", why="It fills up.")])  # an exact copy would be served once
    served = InProcess(world, clone, workers=2, CAMBIUM_HTTP_TOKENS=TOKENS)
    (clone / ".cambium" / "usage.pushed").touch()  # the background push is not due for a minute
    for _ in range(3):
        assert len(served.call("recall", TOKEN_A, query=QUERY)["results"]) == 2
    served.call("recall", TOKEN_A, query=[QUERY], zeppelin=1)
    served.post(call_message("zeppelin"), bearer(TOKEN_A))
    served.post(call_message("recall", query=QUERY), bearer("wrong-secret"))
    served.http.get(f"/zeppelin?token={TOKEN_A}", headers={"Origin": "https://zeppelin.example"})
    for revision in ("2025-06-18", "2026-07-28"):
        for fields in ({"id": 1, "method": "tools/call"}, {"method": "notifications/cancelled"}, {"method": 7}):
            message = {"jsonrpc": "2.0", "params": {"name": [QUERY], "arguments": QUERY, "requestId": [QUERY]}}
            served.post(message | fields, bearer(TOKEN_A) | {"MCP-Protocol-Version": revision})
    log = served.terminate()
    assert remote_items(remote)["k-00000001"]["trust"]["recalls"] == 3
    assert local_items(clone)["k-00000002"]["trust"]["recalls"] == 3
    assert log.count("tool=recall agent=bot-a outcome=answered") == 3
    assert "refused=token status=401" in log
    assert "zeppelin" not in log and "secret" not in log


def test_an_unexpected_failure_is_logged_without_its_message():
    try:
        int(QUERY)
    except ValueError:
        record = logging.LogRecord("cambium", logging.ERROR, "", 0, "A call failed", (), sys.exc_info())
    text = WithoutExceptionText().format(record)
    assert "test_operation.py" in text and text.endswith("ValueError")
    assert "zeppelin" not in text


def test_a_hanging_remote_does_not_keep_the_server_from_stopping(world, team, monkeypatch, caplog):
    remote, clone = team
    monkeypatch.setattr(server, "FLUSH_SECONDS", 0.2)
    served = InThread(world, clone)
    pushes = HeldPushes(world, remote)
    served.call("recall", query=QUERY)
    served.stop()
    assert "stay in the clone's journal" in caplog.text
    pushes.release()
    assert world.cli(clone, "sync").returncode == 0
    assert remote_items(remote)["k-00000001"]["trust"]["recalls"] == 1


def test_the_load_benchmark_counts_every_answer_and_every_error(world, team):
    remote, clone = team
    report = http_load.measure(clone, world.environment(), [QUERY, " "], seconds=0.3, clients=8)
    calls, errors = (report["single"][name] + report["concurrent"][name] for name in ("calls", "errors"))
    assert calls - errors in (0, 1)
    assert "blank" in report["concurrent"]["first_error"]
    assert remote_items(remote)["k-00000001"]["trust"]["recalls"] == calls
