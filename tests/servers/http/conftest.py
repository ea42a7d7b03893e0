import json
import os
import subprocess
import threading
from pathlib import Path

import httpx2
import pytest
from mcp.client.oauth import BearerAuth
from prometheus_client.parser import text_string_to_metric_families

from cambium.servers.http.connections import listen, url_of
from cambium.servers.http.server import HttpServer, shared_counts
from cambium.servers.http.settings import NAMES, http_settings_from
from tests.support.client import McpClient
from tests.support.world import BIN

ROOT = Path(__file__).parents[3]
TOKEN_A, TOKEN_B = "a" * 8 + "-first-secret", "b" * 8 + "-second-secret"
TOKENS = f"bot-a:{TOKEN_A},bot-b:{TOKEN_B}"
NOTE = "The zeppelin queue must be drained before each deploy."
QUERY = "zeppelin queue drained before deploy"
PATIENCE = 120


def item(item_id="k-00000001", content=NOTE, **fields):
    return {"id": item_id, "content": content, **fields}


def store_of(*items):
    return {"knowledge.json": json.dumps({"items": items})}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def call_message(tool, **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}


class Served:
    """The ways to reach a server that a test started on loopback."""

    def __init__(self, world, url):
        self._world = world
        self.url = url
        headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        self.http = world.cleanup.enter_context(
            httpx2.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False)
        )

    def client(self, token="", **options):
        client = McpClient(f"{self.url}/mcp", auth=BearerAuth(token) if token else None, **options)
        self._world.cleanup.callback(client.close)
        return client

    def post(self, message, headers=None):
        return self.http.post("/mcp", content=json.dumps(message), headers=headers)

    def call(self, tool, token="", /, **arguments):
        response = self.post(call_message(tool, **arguments), bearer(token) if token else None)
        return response.json()["result"]["structuredContent"]

    def plain(self, tool, token="", /, **arguments):
        return self.http.post(f"/v1/{tool}", json=arguments, headers=bearer(token) if token else None)


class InThread(Served):
    def __init__(self, world, clone, *, writable=False, warm=True, **settings):
        overrides = {name: str(value) for name, value in {"CAMBIUM_REPO": clone or "", **settings}.items()}
        http = http_settings_from({**os.environ, **overrides})
        self.server = HttpServer(http, shared_counts(http, 1), "127.0.0.1", writable=writable, overrides=overrides)
        listener = listen("127.0.0.1", 0, has_tokens=False)
        self._thread = threading.Thread(target=self.server.run_alone, args=[listener])
        self._thread.start()
        world.cleanup.callback(self.stop)
        super().__init__(world, url_of(listener))
        assert not warm or self.server.refresher.ready.wait(PATIENCE)

    def stop(self):
        self.server.stop()
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive()


class InProcess(Served):
    def __init__(self, world, folder, *options, workers=1, **settings):
        self.process = subprocess.Popen(
            [BIN / "cambium", "serve", "--http", "--port", "0", "--workers", str(workers), *options],
            cwd=folder,
            env=world.environment(**settings),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        world.cleanup.enter_context(self.process)
        world.cleanup.callback(self.process.kill)
        announced = self.process.stdout.readline()
        assert announced.startswith("Serving MCP at http://127.0.0.1:"), self.process.stderr.read()
        super().__init__(world, announced.split()[-1].removesuffix("/mcp"))

    def terminate(self):
        """Send SIGTERM, and return the log."""
        self.process.terminate()
        log = self.process.communicate(timeout=PATIENCE)[1]
        assert self.process.returncode == 0, log
        return log


def samples(served):
    text = served.http.get("/metrics", headers=bearer(TOKEN_A)).text
    families = text_string_to_metric_families(text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


class HeldPushes:
    """A remote whose hook keeps each push waiting until it is released."""

    def __init__(self, world, remote):
        self._arrived, self._released = remote / "arrived", remote / "released"
        hook = remote / "hooks" / "pre-receive"
        hook.write_text("#!/bin/sh\ntouch arrived\nuntil [ -e released ]; do sleep 0.05; done\n", encoding="utf-8")
        hook.chmod(0o755)
        world.cleanup.callback(self.release)

    def wait_for_one(self):
        eventually(self._arrived.exists)

    def release(self):
        self._released.touch()


def eventually(condition):
    """For what another process does, which gives no event to wait on."""
    for _ in range(PATIENCE * 50):
        if condition():
            return
        threading.Event().wait(0.02)
    pytest.fail("It never happened")


@pytest.fixture(autouse=True)
def no_inherited_http_settings(monkeypatch):
    for name in NAMES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def team(world):
    """A remote with one team item, and a clone of it."""
    remote = world.remote()
    world.commit_to(remote, "cambium", store_of(item()))
    return remote, world.clone(remote)
