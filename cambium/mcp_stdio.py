"""`cambium-mcp`: the server on standard input and output."""

import io
import json
import logging
import os
import re
import sys
import threading
from contextlib import suppress

import anyio
from mcp.server.stdio import stdio_server

from cambium.mcp_server import LazySession, build_server
from cambium.text import encodable

_WARM_UP_DELAY = 0.05  # seconds: the handshake is waiting in the pipe, and is answered first
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class _Requests(io.TextIOWrapper):
    """A JavaScript client that cuts an emoji in two sends a lone surrogate, for which the SDK rejects the request."""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(size)
        if _SURROGATE_ESCAPE.search(line):
            with suppress(ValueError, RecursionError):
                return json.dumps(encodable(json.loads(line))) + "\n"
        return line


async def _serve(session: LazySession) -> None:
    server = build_server(session)
    requests = anyio.wrap_file(_Requests(sys.stdin.buffer, encoding="utf-8", errors="replace"))
    async with stdio_server(stdin=requests) as (incoming, outgoing):
        warm_up = threading.Timer(_WARM_UP_DELAY, session.warm_up)
        warm_up.daemon = True
        warm_up.start()
        await server.run(incoming, outgoing, server.create_initialization_options())


def main() -> None:
    logging.basicConfig(level=logging.WARNING, stream=sys.stderr)
    session = LazySession()
    with suppress(KeyboardInterrupt):
        anyio.run(_serve, session)
    session.close()
    # Every acknowledged write is durable by now. A normal exit would wait for threads that are still indexing,
    # and would flush libraries' stray prints into the protocol stream.
    os._exit(0)
