"""`cambium-mcp`: the server on standard input and output."""

import io
import logging
import os
import signal
import sys
import threading

import anyio
from mcp.server.stdio import stdio_server

from cambium.mcp_server import LazySession, build_server, without_lone_surrogates

_WARM_UP_DELAY = 0.05  # seconds: the handshake is waiting in the pipe, and is answered first


class _Requests(io.TextIOWrapper):
    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return without_lone_surrogates(super().readline(size).encode()).decode()


async def _serve(session: LazySession) -> None:
    server = build_server(session)
    requests = anyio.wrap_file(_Requests(sys.stdin.buffer, encoding="utf-8", errors="replace"))
    async with stdio_server(stdin=requests) as (incoming, outgoing):
        sys.stdout = sys.stderr  # a print that sat in the old buffer could be flushed into the protocol stream
        warm_up = threading.Timer(_WARM_UP_DELAY, session.warm_up)
        warm_up.daemon = True
        warm_up.start()
        await server.run(incoming, outgoing, server.create_initialization_options())


def main() -> None:
    logging.basicConfig(level=logging.WARNING, stream=sys.stderr)
    # A KeyboardInterrupt would wait for the thread that reads requests. Writes and counts survive any kill.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.stdin.isatty():
        print("Waiting for an MCP client on standard input. For commands, run `cambium --help`.", file=sys.stderr)
    session = LazySession()
    try:
        anyio.run(_serve, session)
    except* BrokenPipeError:
        pass  # the client has gone
    os.dup2(2, 1)  # the SDK has pointed standard output at the client again
    session.close()
    from cambium.syncing import before_exit  # late, to keep it off the handshake's path

    before_exit()  # os._exit skips atexit, and git commands must not outlive the server
    # Every acknowledged write is durable by now, and a normal exit would wait for threads that are still indexing.
    os._exit(0)
