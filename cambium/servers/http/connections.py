"""This opens the listening socket, and bounds how many connections may keep the server waiting, and for how long."""

import asyncio
import socket
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from cambium.base.errors import CambiumError

# A connection is read two rounds of the loop after it is accepted, so a burst of good ones must not fill the room.
ACCEPTED_AT_ONCE = 128


def listen(host: str, port: int, *, has_tokens: bool) -> socket.socket:
    """The host is resolved once, so that the address which is judged is the one which is bound."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
    except (OSError, UnicodeError) as error:
        raise CambiumError(f"--host {host!r} is no address of this machine ({error}). Try 127.0.0.1.") from error
    family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not (has_tokens or ip_address(address[0]).is_loopback):
        raise CambiumError(
            f"Refusing to listen on {host} without tokens: anyone who can reach it could read the store. "
            "Set CAMBIUM_HTTP_TOKENS to agent:token pairs, or leave --host out."
        )
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it; else replies lag 40 ms
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
    except OSError as error:
        listener.close()
        raise CambiumError(
            f"Could not listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from error
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Waiting:
    """This is a list of connections with deadlines. The oldest makes room, so stalled ones never lock out a new one."""

    def __init__(self, most: int, seconds: float, on_drop: Callable[[], None] = lambda: None) -> None:
        self._most = most
        self._seconds = seconds
        self._on_drop = on_drop
        self._deadlines: dict[asyncio.Transport, asyncio.TimerHandle] = {}

    def add(self, transport: asyncio.Transport) -> None:
        """A connection that is here already keeps its deadline, however many bytes it trickles."""
        if transport not in self._deadlines:
            if len(self._deadlines) >= self._most:
                self._drop(next(iter(self._deadlines)))
            self._deadlines[transport] = asyncio.get_running_loop().call_later(self._seconds, self._drop, transport)

    def remove(self, transport: asyncio.Transport) -> None:
        if deadline := self._deadlines.pop(transport, None):
            deadline.cancel()

    def _drop(self, transport: asyncio.Transport) -> None:
        self.remove(transport)
        transport.abort()  # closing would wait for a client that does not read
        self._on_drop()


class Connection(H11Protocol):
    """A connection is unfinished until a whole request has come, in no list while that is served, and then idle."""

    def __init__(
        self, unfinished: Waiting, idle: Waiting, on_close: Callable[[], None] = lambda: None, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self._on_close = on_close
        self._unfinished = unfinished
        self._idle = idle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait_in(self._unfinished)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._update_lists()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._update_lists()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._update_lists()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._update_lists()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._wait_in(None)
        self._on_close()

    def _update_lists(self) -> None:
        state = self.conn.their_state
        if state in (h11.SEND_BODY, h11.ERROR) or (state is h11.IDLE and self.conn.trailing_data[0]):
            self._wait_in(self._unfinished)
        elif state is h11.IDLE or self.flow.write_paused or self.cycle.response_complete:
            self._wait_in(self._idle)
        else:
            self._wait_in(None)

    def _wait_in(self, waiting: Waiting | None) -> None:
        for other in {self._unfinished, self._idle} - {waiting}:
            other.remove(self.transport)
        if waiting:
            waiting.add(self.transport)
