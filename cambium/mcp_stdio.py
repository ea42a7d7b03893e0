"""`cambium-mcp`: the server on standard input and output."""

import io
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from cambium.base import process

with process.collector_paused():
    import anyio
    import anyio.to_thread
    from mcp.server.stdio import stdio_server

    from cambium.servers.mcp_server import LazySession, Work, build_server, without_lone_surrogates

if TYPE_CHECKING:
    from cambium.servers.ipc.server import IpcServer

_HANDSHAKE_SECONDS = 0.5  # the longest that warming up waits for a client's second message


class _Requests(io.TextIOWrapper):
    def __init__(self) -> None:
        super().__init__(sys.stdin.buffer, encoding="utf-8", errors="replace")
        self.handshake_over = threading.Event()
        self._count = 0

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(size)
        self._count += 1
        if self._count == 2:
            self.handshake_over.set()
        return without_lone_surrogates(line.encode()).decode()


class _Lending:
    """The socket for commands and hooks, opened off the handshake's path."""

    def __init__(self, session: LazySession) -> None:
        self._session = session
        self._lender: IpcServer | None = None

    def start(self) -> None:
        session = self._session()
        from cambium.cli.handlers import do
        from cambium.servers.ipc.server import IpcServer

        self._lender = IpcServer(session, do)
        self._lender.follow()

    def around_call(self, name: str, agent: str, work: Work) -> dict[str, Any]:
        reply = work()
        if self._lender:
            self._lender.follow()
        return reply

    def close(self) -> None:
        if self._lender:
            self._lender.close()


async def _serve(session: LazySession, lending: _Lending) -> None:
    server = build_server(session, observe=lending.around_call)
    requests = _Requests()

    def warm_up() -> None:
        requests.handshake_over.wait(_HANDSHAKE_SECONDS)
        session.warm_up()
        with suppress(Exception):  # warming up has logged why there is no session
            lending.start()

    async with (
        stdio_server(stdin=anyio.wrap_file(requests)) as (incoming, outgoing),
        anyio.create_task_group() as tasks,
    ):
        sys.stdout = sys.stderr  # a print that sat in the old buffer could be flushed into the protocol stream
        tasks.start_soon(anyio.to_thread.run_sync, warm_up)
        await server.run(incoming, outgoing, server.create_initialization_options())
        tasks.cancel_scope.cancel()
        requests.handshake_over.set()


def main() -> None:
    logging.basicConfig(level=logging.WARNING, stream=sys.stderr)
    # A KeyboardInterrupt would wait for the thread that reads requests. Writes and counts survive any kill.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.stdin.isatty():
        print("Waiting for an MCP client on standard input. For commands, run `cambium --help`.", file=sys.stderr)
    process.tune()
    process.keep_little_spare_memory()
    session = LazySession()
    lending = _Lending(session)
    try:
        anyio.run(_serve, session, lending)
    except* BrokenPipeError:
        pass  # the client has gone
    os.dup2(2, 1)  # the SDK has pointed standard output at the client again
    lending.close()
    session.close()
    from cambium.stores.syncing import before_exit  # late, to keep it off the handshake's path

    before_exit()  # os._exit skips atexit, and git commands must not outlive the server
    # Every acknowledged write is durable by now, and a normal exit would wait for calls that a remote keeps waiting.
    os._exit(0)
