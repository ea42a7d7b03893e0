"""This says where the sockets are, and what travels on them. Hooks import it, so it avoids pathlib and hashlib."""
# ruff: noqa: PTH116, PTH118, PTH120

import json
import os
import socket
import stat
import zlib
from typing import Any

from cambium import version

# An upgrade from a git URL may keep the version's number, but it writes the file anew.
CODE = f"{version.__version__} {os.stat(version.__file__).st_mtime_ns}"
_SIZE_BYTES = 4


def folder() -> str:
    """Return the folder of sockets. A clone's path may be too long for one, and MCP clients strip variables."""
    return f"/tmp/cambium-{os.getuid()}"


def is_private(path: str) -> bool:
    status = os.lstat(path)
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


def worktree_around(path: str) -> str:
    """Return the worktree that holds a path, or an empty string. It asks no git, so a server checks it again."""
    path = os.path.realpath(path)
    while not os.path.lexists(os.path.join(path, ".git")):
        if path == (path := os.path.dirname(path)):
            return ""
    return path


def prefix(worktree: str) -> str:
    """Return how the name of a socket for this worktree begins. The server's process id follows."""
    return f"{digest(worktree)}-"


def digest(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='surrogatepass')):08x}"


def send(connection: socket.socket, message: object) -> None:
    data = json.dumps(message).encode()
    connection.sendall(len(data).to_bytes(_SIZE_BYTES) + data)


def receive(connection: socket.socket) -> Any:
    return json.loads(_exactly(connection, int.from_bytes(_exactly(connection, _SIZE_BYTES))))


def _exactly(connection: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (more := connection.recv(min(size - len(data), 1 << 16))):
            raise ConnectionResetError("the other side has gone")
        data += more
    return data
