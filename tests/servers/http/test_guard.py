import json

import pytest
from mcp import MCPError
from starlette.requests import Request

from cambium.servers.http.guard import Allowance, Guard, Refused
from cambium.servers.http.server import shared_counts
from cambium.servers.http.settings import HttpSettings
from tests.servers.http.conftest import QUERY, TOKEN_A, TOKEN_B, TOKENS, InThread, bearer, call_message
from tests.support.world import local_items

RECALL = call_message("recall", query=QUERY)


def refusal(response):
    return response.status_code, response.json()["error"]["message"]


def test_only_a_whole_known_token_is_let_in(world):
    clone = world.project()
    served = InThread(world, clone, CAMBIUM_HTTP_TOKENS=TOKENS)
    wrong = [TOKEN_A[:-1], TOKEN_A + "x", TOKEN_A.upper(), f"bot-a:{TOKEN_A}"]
    others = ["Bearer", f"Basic {TOKEN_A}", TOKEN_A, "Bearer größe".encode()]
    for headers in [{}, *map(bearer, wrong), *({"Authorization": value} for value in others)]:
        response = served.post(call_message("record_need", content="A runbook"), headers)
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, 'Bearer realm="cambium"')
        assert served.http.get("/metrics", headers=headers).status_code == 401
        assert served.http.get("/openapi.json", headers=headers).status_code == 401
        assert served.http.post("/v1/record_need", json={"content": "A runbook"}, headers=headers).status_code == 401
    assert local_items(clone) == {}
    assert served.post(RECALL, {"Authorization": f"bearer  {TOKEN_B}"}).status_code == 200


def test_host_and_origin_are_checked_on_every_route(world):
    served = InThread(world, world.project(), CAMBIUM_HTTP_TOKENS=TOKENS, CAMBIUM_HTTP_PUBLIC_NAME="kb.example.com")

    def statuses(**headers):
        headers |= bearer(TOKEN_A)
        pages = [served.http.get(path, headers=headers) for path in ("/healthz", "/readyz", "/metrics")]
        pages += [served.http.get("/v1/openapi.json", headers=headers), served.http.post("/v1/status", headers=headers)]
        return {response.status_code for response in (served.post(RECALL, headers), *pages)}

    for host in ("localhost", "[::1]:80", "kb.example.com", "KB.example.com:8443"):
        assert statuses(Host=host) == statuses(Origin=f"https://{host}") == {200}, host
    for host in ("other.example", "kb.example.com.other.example", "localhost:x", "x@localhost", "0.0.0.0", "192.0.2.1"):
        assert (statuses(Host=host), statuses(Origin=f"http://{host}")) == ({421}, {403}), host
    assert statuses(Origin="null") == statuses(Origin="file://localhost") == {403}
    assert "CAMBIUM_HTTP_PUBLIC_NAME" in refusal(served.http.get("/", headers={"Host": "other.example"}))[1]


def test_a_probe_may_name_the_address_that_it_connected_to_and_no_other():
    def probe(host):
        request = Request({"type": "http", "server": ("192.0.2.7", 8765), "headers": [(b"host", host)]})
        Guard(HttpSettings(), "0.0.0.0", shared_counts(HttpSettings(), 1)).check_names(request)

    probe(b"192.0.2.7:8765")
    for host in (b"192.0.2.8:8765", b"0.0.0.0:8765", b""):
        with pytest.raises(Refused, match="Host"):
            probe(host)


def test_a_body_over_the_limit_is_refused_whether_or_not_its_length_is_declared(world):
    served = InThread(world, world.project(), CAMBIUM_HTTP_MAX_BODY_BYTES=2000)
    fitting = json.dumps(RECALL).encode().ljust(2000)
    for content in (fitting + b" ", iter([fitting, b" "])):
        status, message = refusal(served.http.post("/mcp", content=content))
        assert status == 413
        assert "2,000 bytes (CAMBIUM_HTTP_MAX_BODY_BYTES)" in message
    assert served.http.post("/v1/recall", content=fitting + b" ").status_code == 413
    assert served.http.post("/mcp", content=iter([fitting[:20], fitting[20:]])).status_code == 200


def test_one_token_over_its_rate_holds_up_neither_another_nor_the_probes(world):
    served = InThread(world, world.project(), CAMBIUM_HTTP_TOKENS=TOKENS, CAMBIUM_HTTP_RATE_PER_MINUTE=1)
    client = served.client(TOKEN_A)  # connecting takes its one request
    with pytest.raises(MCPError, match="limit of 1 requests a minute"):
        client.call("recall", query=QUERY)
    refused = served.post(RECALL, bearer(TOKEN_A))
    assert refused.status_code == served.plain("status", TOKEN_A).status_code == 429
    assert 1 <= int(refused.headers["Retry-After"]) <= 60
    assert served.post(RECALL, bearer(TOKEN_B)).status_code == 200
    assert served.http.get("/healthz", headers=bearer(TOKEN_A)).status_code == 200


def test_without_tokens_a_rate_that_was_set_is_shared(world):
    served = InThread(world, world.project(), CAMBIUM_HTTP_RATE_PER_MINUTE=1)
    assert [served.post(RECALL).status_code for _ in range(2)] == [200, 429]


def test_an_allowance_refills_steadily_and_saves_up_no_more_than_a_minute_for_all_workers():
    now = 0
    counts, of_workers = shared_counts(HttpSettings(), 3), []
    for counts.worker in range(3):
        of_workers.append(Allowance(6, counts, 0, lambda: now))

    def granted():
        for count in range(100):
            try:
                of_workers[count % len(of_workers)].spend()
            except Refused:
                return count
        return None

    for now, expected in ((0, 6), (9, 0), (11, 1), (3600, 6)):
        assert granted() == expected, now
    of_workers = [Allowance(0, counts, 0)]
    assert granted() is None


def test_malformed_requests_are_refused_and_the_server_lives(world):
    served = InThread(world, world.project())
    for body in (b"", b"{", b"\xff\xfe", b"[]", b"[" * 100_000 + b'"\\ud83d"', b'{"jsonrpc": "2.0"}'):
        assert served.http.post("/mcp", content=body).status_code == 400
    assert served.post(RECALL, {"Content-Type": "text/plain"}).status_code in (400, 415)
    assert served.http.get("/mcp").status_code == served.http.post("/healthz").status_code == 405
    status, message = refusal(served.http.get("/sse"))
    assert status == 404 and "MCP is at /mcp" in message
    assert served.http.post("/mcp/", json=RECALL).status_code == 200
    assert served.call("recall", query="half an emoji \ud83d")["query"] == "half an emoji \ufffd"
