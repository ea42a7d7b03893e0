"""This serves the review page on loopback."""

import os
import socket
import zlib
from contextlib import suppress

import uvicorn

from cambium.base.errors import CambiumError
from cambium.runtime.session import Session
from cambium.servers.ui.app import build
from cambium.servers.ui.guard import Keys

_LOOPBACK = "127.0.0.1"
_USUAL_PORTS = range(20_000, 30_000)  # below those that systems hand out
_REQUEST_HEAD_BYTES = 512 * 1024  # the longest query, percent-encoded, in both the address and the referrer


class ReviewServer:
    """It listens from the moment it is made, so `url` can be opened before `run` has started."""

    def __init__(self, session: Session, port: int) -> None:
        try:
            self._listener = socket.create_server((_LOOPBACK, port)) if port else _on_a_free_port(session)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise CambiumError(
                f"Port {port} cannot be used: {cause}. Give another with --port, or leave it out for a free one."
            ) from None
        keys = Keys()
        self.url = f"http://{_LOOPBACK}:{self._listener.getsockname()[1]}/?token={keys.link}"
        config = uvicorn.Config(
            build(session, keys),
            http="h11",
            h11_max_incomplete_event_size=_REQUEST_HEAD_BYTES,
            ws="none",
            log_config=None,
            access_log=False,  # addresses hold the token and people's queries
            proxy_headers=False,
            server_header=False,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until a signal or `stop`."""
        with self._listener:
            self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True


def _on_a_free_port(session: Session) -> socket.socket:
    """A clone gets the same port each time if it is free, so a form that was open during a restart still arrives."""
    if space := session.state().space:
        usual = _USUAL_PORTS[zlib.crc32(os.fsencode(space.home.path)) % len(_USUAL_PORTS)]
        with suppress(OSError):
            return socket.create_server((_LOOPBACK, usual))
    return socket.create_server((_LOOPBACK, 0))
