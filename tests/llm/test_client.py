import socket
import socketserver
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import psutil
import pytest

from cambium.base.errors import CambiumError
from cambium.llm import server as client
from cambium.llm.model import Hints, NoAnswer, TimedOut
from cambium.llm.programs import Command
from cambium.llm.server import Names, Server
from tests.llm.support import ModelServer, completion
from tests.stores.rig import wait_until

KEY = "made-up-key-123"
NAMES = Names("--url", "--model", "THE_KEY")


@pytest.fixture
def server():
    with ModelServer(lambda prompt: "Why?") as server:
        yield server


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(client, "time", SimpleNamespace(sleep=slept.append, monotonic=time.monotonic, time=lambda: 0))
    return slept


def model(url, key="", retries=3):
    return Server(url, "tiny", key, NAMES, retries=retries)


def in_turn(server, *replies):
    waiting, server.requests = iter(replies), []
    server.reply = lambda prompt: next(waiting)


def test_a_failing_command_says_why_and_leaves_no_process(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    with pytest.raises(NoAnswer, match=r"status 3: no credit for \*\*\*$"):
        Command("echo no credit for $SOME_API_KEY >&2; exit 3").answer("", 60)
    with pytest.raises(CambiumError, match="not found") as missing:
        Command("no-such-model-program").answer("", 60)
    assert not isinstance(missing.value, NoAnswer)
    with pytest.raises(TimedOut):
        Command("sleep 60").answer("", 0.1)
    with pytest.raises(NoAnswer, match="wrote over"):
        Command(f"sleep 60 & echo $! > {tmp_path}/pid; head -c 2000000 /dev/zero; wait").answer("", 60)
    child = int((tmp_path / "pid").read_text("utf-8"))
    wait_until(lambda: _has_ended(child))


def _has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_server_is_found_from_any_of_its_addresses_and_gets_only_its_own_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("HTTP_PROXY", f"{server.url}/proxy")
    monkeypatch.setenv("NO_PROXY", "")
    for path in ("", "/", "/v1/", "/v1/chat/completions"):
        assert model(server.url + path).answer("", 60) == "Why?"
    assert {(request["path"], request["key"]) for request in server.requests} == {("/v1/chat/completions", None)}
    assert KEY not in model(server.url.replace("//", f"//me:{KEY}@") + f"?key={KEY}").destination


@pytest.mark.parametrize(
    ("failure", "wait"),
    [
        *(((status, {}, {}), 0.5) for status in (408, 409, 429, 500, 502, 529)),
        (None, 0.5),
        ((429, {}, {"retry-after-ms": "1500", "Retry-After": "9"}), 1.5),
        ((429, {}, {"Retry-After": "20.5"}), 20.5),
        ((503, {}, {"Retry-After": formatdate(40, usegmt=True)}), 40),
        ((503, {}, {"Retry-After": "soon"}), 0.5),
    ],
)
def test_a_passing_failure_is_retried_after_the_wait_that_the_server_names(server, waits, failure, wait):
    in_turn(server, failure, completion([{"type": "text", "text": "Why?"}]))
    assert (model(server.url).answer("", 600), waits) == ("Why?", [wait])


def test_retries_back_off_and_end(server, waits):
    server.reply = lambda prompt: (500, {"error": f"no good: {KEY}"}, {})
    with pytest.raises(NoAnswer, match=r"answered 500.*no good: \*\*\*"):
        model(server.url, KEY).answer("", 600)
    assert waits == [0.5, 1, 2]
    in_turn(server, (429, {}, {"Retry-After": "3600"}))
    with pytest.raises(NoAnswer, match="answered 429"):
        model(server.url).answer("", 600)
    assert len(waits) == 3


def test_options_that_a_model_refuses_are_left_out_from_then_on(server):
    hints, tiny = Hints(0, 100, str, {"type": "object"}), model(server.url)
    in_turn(server, (400, {"error": "max_tokens is not supported"}), (422, {"error": "no"}), "Why?", "How?")
    assert [tiny.answer("", 60, hints) for _ in range(2)] == ["Why?", "How?"]
    sent = [len(request.keys() & {"temperature", "max_tokens", "response_format"}) for request in server.requests]
    assert sent == [3, 2, 0, 0]
    in_turn(server, (200, ["models"]), "x" * 1_000_001)
    for said in ("no chat completion", "sent over"):
        with pytest.raises(NoAnswer, match=said):
            tiny.answer("", 60)


def test_the_time_limit_holds_for_a_server_that_never_stops_sending():
    done = threading.Event()

    class Trickle(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"HTTP/1.1 200 OK\r\nX-Padding: ")
            while not done.wait(0.01):
                self.request.sendall(b"x")

    with socketserver.TCPServer(("127.0.0.1", 0), Trickle) as slow:
        serving = threading.Thread(target=slow.handle_request)
        serving.start()
        try:
            with pytest.raises(TimedOut):
                model(f"http://127.0.0.1:{slow.server_address[1]}").answer("", 0.3)
        finally:
            done.set()
            serving.join()


def test_a_socks_proxy_is_used_and_one_of_another_kind_is_named(server, monkeypatch):
    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(3, socket.MSG_WAITALL)
            self.request.sendall(b"\x05\x00")
            self.request.recv(len(b"\x05\x01\x00\x03\x0dmodel.invalid\x00\x50"), socket.MSG_WAITALL)
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
            server.finish_request(self.request, self.client_address)

    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        assert model("http://model.invalid").answer("", 60) == "Why?"
        monkeypatch.setenv("ALL_PROXY", f"socks4://me:{KEY}@127.0.0.1:{proxy.server_address[1]}")
        with pytest.raises(CambiumError, match=r"ALL_PROXY take .* socks5") as refused:
            model("http://model.invalid").answer("", 60)
    assert KEY not in str(refused.value)
