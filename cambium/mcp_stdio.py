"""This is `cambium-mcp`, the server on standard input and output."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, TYPE_CHECKING, Any, cast

from cambium.base import process

with process.collector_paused():
    import anyio
    import anyio.to_thread
    from mcp.server.stdio import stdio_server

    from cambium.servers import direct_call
    from cambium.servers.dispatch import Dispatcher, Pools, Work
    from cambium.servers.mcp_server import LazySession, server_at, without_lone_surrogates

if TYPE_CHECKING:
    from cambium.servers.ipc.server import IpcServer

_HANDSHAKE_SECONDS = 0.5  # the longest that warming up waits for a client's second message


class _Ipc:
    """This is the socket for commands and hooks, which is opened off the handshake's path."""

    def __init__(self, session: LazySession) -> None:
        self._session = session
        self._server: IpcServer | None = None

    def start(self) -> None:
        session = self._session()
        from cambium.cli.handlers import do
        from cambium.servers.ipc.server import IpcServer

        self._server = IpcServer(session, do)
        self._server.follow()

    def around_call(self, name: str, agent: str, work: Work) -> dict[str, Any]:
        reply = work()
        if name != "recall":  # which cannot move the session to another clone, and has no time to spare
            self.follow()
        return reply

    def follow(self) -> None:
        if self._server:
            self._server.follow()

    def close(self) -> None:
        if self._server:
            self._server.close()


class _Streams:
    """This is the file that the SDK reads requests from and writes responses to. It answers usual calls itself."""

    def __init__(self, dispatcher: Dispatcher, after_recall: Callable[[], None]) -> None:
        self.handshake_over = threading.Event()
        self._dispatcher = dispatcher
        self._after_recall = after_recall
        self._lines = 0
        self._awaited: set[int | str] = set()
        self._writing = threading.Lock()
        # From here on, whatever a library or a child process prints goes to standard error.
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def readline(self) -> str:
        while line := without_lone_surrogates(sys.stdin.buffer.readline()):
            self._lines += 1
            if self._lines == 2:
                self.handshake_over.set()
            message = direct_call.parsed(line)
            call = direct_call.recognised(message, self._dispatcher.tools)
            # Only the SDK sends progress, and no reading tool reports any.
            if call and (call.tool.access == "read" or not call.wants_progress):
                self._awaited.add(call.id)
                pool = self._dispatcher.pool_for(call.tool, call.arguments)
                self._dispatcher.pools.start(pool, partial(self._answer, call))
                continue
            if message.get("method") == "notifications/cancelled":
                with suppress(KeyError, TypeError):
                    self._awaited.remove(message["params"]["requestId"])
            return line.decode(errors="replace")
        return ""

    def write(self, text: str) -> None:
        self._send(text.encode())

    def flush(self) -> None:
        """Do nothing, since each write is flushed."""

    def _answer(self, call: direct_call.DirectCall) -> None:
        if call.id not in self._awaited:  # cancelled while it waited for a thread
            return
        served = self._dispatcher.call(call.tool, call.arguments, "", lambda *progress: None)
        with suppress(KeyError, BrokenPipeError):  # it was cancelled, or the client has gone
            self._awaited.remove(call.id)
            self._send(call.response(served) + b"\n")
        if call.tool.name == "recall":
            self._after_recall()

    def _send(self, data: bytes) -> None:
        with self._writing:
            self._output.write(data)
            self._output.flush()


async def _serve(session: LazySession, ipc: _Ipc) -> None:
    dispatcher = Dispatcher(session, ipc.around_call, Pools())
    server = server_at(dispatcher, lambda context: "")
    streams = _Streams(dispatcher, ipc.follow)
    file = anyio.AsyncFile(cast(IO[str], streams))

    def warm_up() -> None:
        streams.handshake_over.wait(_HANDSHAKE_SECONDS)
        session.warm_up()
        with suppress(Exception):  # warming up has logged why there is no session
            ipc.start()

    async with stdio_server(file, file) as (incoming, outgoing), anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, warm_up)
        await server.run(incoming, outgoing, server.create_initialization_options())
        tasks.cancel_scope.cancel()
        streams.handshake_over.set()


def main() -> None:
    logging.basicConfig(level=logging.WARNING, stream=sys.stderr)
    # A KeyboardInterrupt would wait for the thread that reads requests. Writes and counts survive any kill.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.stdin.isatty():
        print("Waiting for an MCP client on standard input. For commands, run `cambium --help`.", file=sys.stderr)
    process.tune()
    process.keep_little_spare_memory()
    session = LazySession()
    ipc = _Ipc(session)
    try:
        anyio.run(_serve, session, ipc)
    except* BrokenPipeError:
        pass  # the client has gone
    ipc.close()
    session.close()
    from cambium.stores.syncing import before_exit  # late, to keep it off the handshake's path

    before_exit()  # os._exit skips atexit, and git commands must not outlive the server
    # Every acknowledged write is durable by now, and a normal exit would wait for calls that a remote keeps waiting.
    os._exit(0)
