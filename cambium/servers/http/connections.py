"""Bounds how long connections may keep the server waiting, and how many may. uvicorn times only idle ones."""

import asyncio
from collections.abc import Callable
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

# A connection is read two rounds of the loop after it is accepted, so a burst of good ones must not fill the room.
ACCEPTED_AT_ONCE = 128


class Waiting:
    """When it is full the oldest makes room, so that stalled connections never lock out a new one."""

    def __init__(self, most: int, seconds: float, on_drop: Callable[[], None] = lambda: None) -> None:
        self._most = most
        self._seconds = seconds
        self._on_drop = on_drop
        self._deadlines: dict[asyncio.Transport, asyncio.TimerHandle] = {}

    def add(self, transport: asyncio.Transport) -> None:
        """One that is here already keeps its deadline, however many bytes it trickles."""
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
    """It is unfinished until a whole request has come, then in no list while that is served, and then idle."""

    def __init__(self, unfinished: Waiting, idle: Waiting, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._unfinished = unfinished
        self._idle = idle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait_in(self._unfinished)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._take_stock()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._take_stock()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._take_stock()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._take_stock()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._wait_in(None)

    def _take_stock(self) -> None:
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
