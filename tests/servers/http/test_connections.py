import select
import socket
import time
from contextlib import suppress
from urllib.parse import urlsplit

from tests.servers.http.conftest import PATIENCE, HeldPushes, InThread, eventually

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
HEADERS = b"POST /v1/recall HTTP/1.1\r\nHost: localhost\r\nX-Slow: "
BODY = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900000\r\n\r\n"
ENDORSE = b'POST /v1/endorse HTTP/1.1\r\nHost: localhost\r\nContent-Length: 24\r\n\r\n{"item_id":"k-00000001"}'


def connect(world, served, sent=b""):
    address = urlsplit(served.url)
    connection = world.cleanup.enter_context(socket.create_connection((address.hostname, address.port), PATIENCE))
    connection.sendall(sent)
    return connection


def is_closed(connection, trickle=b""):
    with suppress(ConnectionError):
        connection.sendall(trickle)
        while select.select([connection], [], [], 0)[0]:
            if not connection.recv(65536):
                return True
        return False
    return True


def test_a_request_that_never_ends_is_closed_but_a_slow_call_and_an_idle_client_are_not(world, team):
    remote, clone = team
    served = InThread(world, clone, writable=True, CAMBIUM_HTTP_REQUEST_SECONDS=1)
    pushes = HeldPushes(world, remote)
    idle, slow = connect(world, served, HEALTH), connect(world, served, ENDORSE)
    pushes.wait_for_one()
    starts = [HEADERS, BODY % b"/v1/recall", BODY % b"/mcp", BODY % b"/refused-at-once", HEALTH + HEADERS]
    stalled = [(connect(world, served, start), drip) for start in starts for drip in (b"", b"x")]
    stalled.append((connect(world, served), b""))
    began = time.monotonic()
    eventually(lambda: all([is_closed(connection, drip) for connection, drip in stalled]))  # noqa: C419  (each drips)
    assert time.monotonic() - began < 60, "the time-out for idle connections closed them"
    pushes.release()
    assert slow.recv(12) == b"HTTP/1.1 200"
    assert not is_closed(idle)


def test_waiting_connections_are_bounded_and_the_oldest_make_room_for_a_good_client(world):
    served = InThread(world, world.project(), CAMBIUM_HTTP_MAX_WAITING=4, CAMBIUM_HTTP_REQUEST_SECONDS=60)
    idle = []
    for _ in range(6):
        idle.append(connect(world, served, HEALTH))
        assert idle[-1].recv(12) == b"HTTP/1.1 200"
    stalled = [connect(world, served) for _ in range(20)]
    assert served.plain("status").status_code == 200
    eventually(lambda: sum(map(is_closed, idle)) == 3)
    assert list(map(is_closed, stalled)) == [True] * 17 + [False] * 3
    assert list(map(is_closed, idle)) == [True] * 3 + [False] * 3
