"""This is the server's side of the socket."""

import errno
import logging
import os
import select
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.config import config_file
from cambium.config.config_file import Configuration
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.runtime.workspace import Workspace
from cambium.servers.ipc import wire
from cambium_system.background import Background

Handler = Callable[[Call, dict[str, Any], dict[str, str]], object]  # it takes a job, and the client's environment

_CLIENT_SECONDS = 5.0  # the longest that a stalled client holds a thread
_log = logging.getLogger(__name__)
# The clones themselves are compared, a job is done in the client's name, and no job lists the tools.
_OWN = {"repo", "agent_id", "tools"}


class IpcServer:
    def __init__(self, session: Session, handle: Handler) -> None:
        self._session = session
        self._handle = handle
        self._background = Background()
        self._moving = threading.Lock()
        self._path: Path | None = None
        self._stop: socket.socket | None = None  # closing it wakes the thread that listens

    def follow(self) -> None:
        """Listen for the session's worktree, which `setup` may have changed. A server does well without, so no fault
        here may reach its MCP client."""
        try:
            space = self._session.state().space
            if space is None or space.clone is None:
                return
            path = Path(wire.folder(), f"{wire.prefix(str(space.clone.worktree))}{os.getpid()}")
            with self._moving:
                if not (self._background.closing.is_set() or (path == self._path and path.exists())):
                    self._stop_listening()
                    self._listen(path)
        except Exception as error:
            _log.info("Commands and hooks cannot use this server: %s", error)

    def close(self) -> None:
        with self._moving:
            self._background.closing.set()
            self._stop_listening()
        self._background.close()

    def _listen(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if not wire.is_private(str(path.parent)):
            raise PermissionError(f"{path.parent} is not a folder that only this user can open")
        for dead in filter(_is_dead, path.parent.iterdir()):
            dead.unlink(missing_ok=True)
        path.unlink(missing_ok=True)  # left by a process that had our id
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(str(path))
            path.chmod(0o600)
            listener.listen()
        except OSError:
            listener.close()
            raise
        self._path, (self._stop, stopped) = path, socket.socketpair()
        self._background.start("ipc-listen", partial(self._accept, listener, stopped))

    def _stop_listening(self) -> None:
        if self._path and self._stop:
            with suppress(OSError):
                self._path.unlink()
            self._stop.close()
        self._path = self._stop = None

    def _accept(self, listener: socket.socket, stopped: socket.socket) -> None:
        with listener, stopped:
            while stopped not in select.select([listener, stopped], [], [])[0]:
                with suppress(ConnectionError):
                    connection = listener.accept()[0]
                    if not self._background.start("ipc-job", partial(self._answer, connection)):
                        connection.close()

    def _answer(self, connection: socket.socket) -> None:
        with connection, suppress(OSError, ValueError):  # a client may leave at any point
            connection.settimeout(_CLIENT_SECONDS)
            client = wire.receive(connection)
            space = self._session.state().space
            agent = agent_of(space, client) if space else ""
            wire.send(connection, bool(agent))
            if space and agent:
                call = Call(self._session, agent)
                call.space = space  # the one that was compared, even if `setup` runs now
                wire.send(connection, self._handle(call, wire.receive(connection), client["env"]))


def _is_dead(path: Path) -> bool:
    """A killed server leaves its socket. One that refuses may just be starting, so its process must be gone too."""
    with socket.socket(socket.AF_UNIX) as probe, suppress(ValueError, OverflowError, PermissionError):
        try:
            os.kill(int(path.name.rpartition("-")[2]), 0)
        except ProcessLookupError:
            probe.setblocking(False)
            return probe.connect_ex(str(path)) == errno.ECONNREFUSED
    return False


def agent_of(space: Workspace, client: Mapping[str, Any]) -> str:
    """Return whom to credit. It is empty if the client has another version, worktree or settings, or no name."""
    environment, cwd, project = client["env"], client["cwd"], client["project"]
    if client["code"] != wire.CODE or environment.get("HOME", str(Path.home())) != str(Path.home()):
        return ""
    try:
        theirs = config_file.load(environment, Path(project) if project else None, Path(cwd))
    except (CambiumError, OSError):
        return ""
    if theirs.clone is None or theirs.clone != space.clone or _means_other_paths_here(theirs, Path(cwd)):
        return ""
    mine = space.settings.model_dump(exclude=_OWN)
    differing = [name for name, value in theirs.settings.model_dump(exclude=_OWN).items() if value != mine[name]]
    if any(client["judges"] or not name.startswith("judge") for name in differing):
        return ""
    if theirs.settings.agent_id:
        return theirs.settings.agent_id
    if _git_settings(environment) != _git_settings(os.environ):
        return ""  # git would tell us another name than it tells the client
    return Git(theirs.clone.root, theirs.settings.git_timeout).attempt("config", "user.name").text


def _means_other_paths_here(theirs: Configuration, cwd: Path) -> bool:
    """Tell whether a relative path was read from our working folder, and not from the client's."""
    values = theirs.settings.model_dump(by_alias=True)
    paths = [str(given) for name, given in theirs.as_given.items() if isinstance(values[name], Path)]
    if (cwd / theirs.settings.model).is_dir() or Path(theirs.settings.model).is_dir():
        paths.append(theirs.settings.model)
    return any(not path.startswith(("/", "~")) for path in paths) and cwd != Path.cwd()


def _git_settings(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.startswith(("GIT_CONFIG", "XDG_CONFIG_HOME"))}
