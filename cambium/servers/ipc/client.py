"""This asks a running server to do a job. Whatever goes wrong, the caller is left to do the job itself."""
# ruff: noqa: PTH109, PTH111, PTH118, PTH208

import os
import select
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from cambium.servers.ipc import wire

HANDSHAKE_SECONDS = 1.0  # all that a hung server costs
_HEAD_START_SECONDS = 0.05  # after which the next server is asked too


def request(job: Mapping[str, object], seconds: float, project: str = "") -> Any:
    """Return the server's answer, or None. `project` names the project's folder, unless the environment does."""
    with suppress(OSError, ValueError), ExitStack() as connections:
        server = _first_to_accept(_connected(project, job.get("job") == "recall", connections))
        if server:
            server.settimeout(seconds)
            wire.send(server, job)
            return wire.receive(server)
    return None


def _connected(project: str, may_judge: bool, connections: ExitStack) -> Iterator[socket.socket]:
    """Connect to each server of the worktree in turn, and tell it who asks."""
    named = os.path.expanduser(os.environ.get("CAMBIUM_REPO", "").strip())
    worktree, folder = wire.worktree_around(named or project or "."), wire.folder()
    if not (worktree and wire.is_private(folder)):
        return
    prefix = wire.prefix(worktree)
    client = {"code": wire.CODE, "cwd": os.getcwd(), "project": project, "env": dict(os.environ), "judges": may_judge}
    for name in sorted(name for name in os.listdir(folder) if name.startswith(prefix)):
        connection = connections.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(_HEAD_START_SECONDS)
        try:
            connection.connect(os.path.join(folder, name))
            wire.send(connection, client)
        except OSError:
            continue  # it is dead
        yield connection


def _first_to_accept(servers: Iterator[socket.socket]) -> socket.socket | None:
    deadline = time.monotonic() + HANDSHAKE_SECONDS
    waiting: list[socket.socket] = []
    while (left := deadline - time.monotonic()) > 0:
        if another := next(servers, None):
            waiting.append(another)
        if not waiting:
            break
        for server in select.select(waiting, [], [], min(left, _HEAD_START_SECONDS))[0]:
            waiting.remove(server)
            with suppress(OSError, ValueError):
                if wire.receive(server) is True:
                    return server
    return None
