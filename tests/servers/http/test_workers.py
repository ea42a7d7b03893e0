"""A server of several processes behaves as one."""

import json
import socket
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from cambium.servers.http import workers
from tests.servers.http.conftest import (
    PATIENCE,
    QUERY,
    TOKEN_A,
    TOKEN_B,
    TOKENS,
    HeldPushes,
    InProcess,
    bearer,
    eventually,
    samples,
)
from tests.support.world import ids, remote_items


class Lasting:
    """A connection that is kept open, and so stays with one worker."""

    def __init__(self, world, served):
        self.http = world.cleanup.enter_context(closing(HTTPConnection(urlsplit(served.url).netloc, timeout=PATIENCE)))

    def send(self, tool, token=TOKEN_A, **arguments):
        self.http.request("POST", f"/v1/{tool}", json.dumps(arguments), bearer(token))

    def call(self, tool, token=TOKEN_A, **arguments):
        self.send(tool, token, **arguments)
        response = self.http.getresponse()
        return response.status, json.load(response)

    def worker(self, served):
        while self.call("status") and self.http.sock is None:  # it was asked to connect again
            pass
        ours = self.http.sock.getsockname()
        [found] = [child for child in children(served) if any(open.raddr == ours for open in child.net_connections())]
        return found


def children(served):
    return [child for child in psutil.Process(served.process.pid).children() if child.status() != "zombie"]


def two_workers(world, clone, *options, **settings):
    served = InProcess(world, clone, *options, workers=2, CAMBIUM_HTTP_TOKENS=TOKENS, **settings)
    eventually(lambda: served.http.get("/readyz", headers={"Connection": "close"}).status_code == 200)
    return served


def test_workers_share_connections_writes_rates_and_metrics_and_a_killed_one_is_replaced(world, team):
    remote, clone = team
    served = two_workers(world, clone, "--writable", CAMBIUM_HTTP_RATE_PER_MINUTE=0)
    connections = [Lasting(world, served) for _ in range(6)]
    by_worker = {connection.worker(served): connection for connection in connections}
    assert sorted(Counter(connection.worker(served) for connection in connections).values()) in ([3, 3], [2, 4])
    (doomed, here), (_, there) = by_worker.items()

    note = here.call("capture", content="Invoices are numbered per country.")[1]["item"]["id"]
    assert ids(there.call("recall", query="invoices numbered per country")[1]["results"]) == [note]
    assert here.call("recall", query=QUERY)[0] == there.call("recall", query=QUERY)[0] == 200
    counted = samples(served)
    assert (counted["cambium_tool_seconds_count", "recall"], counted["cambium_workers",]) == (3, 2)
    assert counted["process_resident_memory_bytes",] > 1.5 * min(child.memory_info().rss for child in by_worker)

    served.http.headers["Connection"] = "close"
    doomed.kill()
    assert there.call("recall", query=QUERY)[0] == 200
    eventually(lambda: not doomed.is_running())
    assert served.http.get("/readyz").status_code == 200
    eventually(lambda: len(children(served)) == 2 and samples(served)["cambium_workers",] == 2)
    assert samples(served)["cambium_tool_seconds_count", "recall"] == 4
    left = children(served)
    assert "has ended, and is replaced" in served.terminate()
    assert not any(child.is_running() for child in left)
    assert remote_items(remote)["k-00000001"]["trust"]["recalls"] == 3


def test_a_rate_holds_across_workers_and_they_end_cleanly_if_the_supervisor_is_killed(world, team):
    remote, clone = team
    served = two_workers(world, clone, "--writable", CAMBIUM_HTTP_RATE_PER_MINUTE=3)
    connections = [Lasting(world, served) for _ in range(4)]
    statuses = [connection.call("recall", TOKEN_B, query=QUERY)[0] for connection in connections]
    assert statuses == [200, 200, 200, 429]

    pushes, slow, orphans = HeldPushes(world, remote), Lasting(world, served), children(served)
    slow.send("endorse", item_id="k-00000001")
    pushes.wait_for_one()
    served.process.kill()
    served.process.wait()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(served.url).port))
    pushes.release()
    assert json.load(slow.http.getresponse())["status"] == "endorsed"
    served.process.communicate(timeout=PATIENCE)  # the pipes close when the last worker has ended
    eventually(lambda: all(not child.is_running() or child.status() == "zombie" for child in orphans))
    assert remote_items(remote)["k-00000001"]["trust"]["recalls"] == 3


def test_a_worker_that_cannot_start_ends_the_server_with_its_reason(world):
    done = world.cli(world.folder, "serve", "--http", "--port", "0", "--workers", "2")
    assert (done.returncode, done.stdout) == (1, "")
    assert "is not a git clone" in " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("cpu", "memory", "expected"),
    [("max 100000", "max", 64), ("150000 100000", "max", 2), ("max 100000", 2 << 30, 4), ("1000 100000", 1, 1)],
)
def test_the_default_count_keeps_within_a_containers_limits(tmp_path, monkeypatch, cpu, memory, expected):
    monkeypatch.setattr(workers, "CORES", 64)
    assert workers.default_count(tmp_path) == 64
    (tmp_path / "cpu.max").write_text(f"{cpu}\n", encoding="utf-8")
    (tmp_path / "memory.max").write_text(f"{memory}\n", encoding="utf-8")
    assert workers.default_count(tmp_path) == expected
