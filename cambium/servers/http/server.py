"""`cambium serve --http`: the server from its start to its end."""

import asyncio
import logging
import os
import signal
from functools import partial
from typing import NoReturn

import uvicorn

from cambium.base.errors import CambiumError
from cambium.runtime.scoped_workspace import ScopedSession
from cambium.runtime.session import Session
from cambium.runtime.workspace import Workspace
from cambium.servers.concurrency import Lanes
from cambium.servers.http.app import App
from cambium.servers.http.authorization import Authorizer
from cambium.servers.http.connections import ACCEPTED_AT_ONCE, Connection, Waiting
from cambium.servers.http.guard import Guard
from cambium.servers.http.keeper import Keeper
from cambium.servers.http.listener import listen, url_of
from cambium.servers.http.logs import start_logging
from cambium.servers.http.metrics import Metrics
from cambium.servers.http.settings import HttpSettings, http_settings_from
from cambium.stores import syncing

# Together they stay under the 30 seconds that Kubernetes allows before it kills.
DRAIN_SECONDS = 10
FLUSH_SECONDS = 10.0
_KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep an idle connection, so that they close it first
_SERVER_AGENT = "cambium-http"  # signs what no caller asked for, such as commits of recall counts
_STRONG_TOKEN_CHARACTERS = 16
_log = logging.getLogger(__name__)


class HttpServer:
    def __init__(
        self, host: str, port: int, *, writable: bool = False, overrides: dict[str, str] | None = None
    ) -> None:
        """Checks the settings and takes the port, or raises CambiumError. `overrides` win over the environment."""
        settings = http_settings_from({**os.environ, **(overrides or {})})
        self._listener = listen(host, port, has_tokens=bool(settings.tokens))
        session = Session(overrides=overrides, serving=True, default_agent=_SERVER_AGENT if settings.tokens else "")
        try:
            space = _workspace(session)
        except CambiumError:
            self._listener.close()
            raise
        _warn_of_weak_settings(settings)
        _log_access(settings, space)
        self.url = url_of(self._listener)
        access = {agent: settings.access_of(agent) for agent in [token.agent for token in settings.tokens] or [""]}
        limited = {given.scopes for given in access.values() if given.is_narrowed}
        narrowed = {scopes: ScopedSession(session, scopes) for scopes in limited}
        self.keeper = Keeper(space, [view.space for view in narrowed.values()])
        is_ready = self.keeper.ready.is_set
        metrics, lanes = Metrics(space, is_ready), Lanes(writable=writable)
        desks = {
            given: Authorizer(narrowed.get(given.scopes, session), given, space, metrics, lanes, writable=writable)
            for given in set(access.values())
        }
        desk_of = {agent: desks[given] for agent, given in access.items()}
        self._app = App(desk_of, Guard(settings, host), metrics, is_ready)
        unfinished = Waiting(settings.max_waiting, settings.request_seconds, metrics.refusals.labels("unfinished").inc)
        idle = Waiting(settings.max_waiting, _KEEP_ALIVE_SECONDS)
        config = uvicorn.Config(
            self._app,
            http=partial(Connection, unfinished, idle),  # type: ignore[arg-type]
            backlog=ACCEPTED_AT_ONCE,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # it would hold whatever a client put in a URL
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        self._uvicorn = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until `stop`; then finish the calls in flight and write the recall counts."""
        self.keeper.start()
        try:
            asyncio.run(self._serve())
        finally:
            self._listener.close()
            self.keeper.close(FLUSH_SECONDS)

    def stop(self) -> None:
        self._uvicorn.should_exit = True

    async def _serve(self) -> None:
        async with self._app.running():
            await self._uvicorn.serve([self._listener])


def main(host: str, port: int, *, writable: bool) -> NoReturn:
    start_logging()
    server = HttpServer(host, port, writable=writable)
    # After its own shutdown uvicorn raises the signal again, which by default would kill us before the flush.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: server.stop())
    print(f"Serving MCP at {server.url}/mcp", flush=True)
    server.run()
    syncing.before_exit()
    _log.info("Stopped")
    os._exit(0)  # a normal exit would wait for calls that a remote keeps waiting


def _workspace(session: Session) -> Workspace:
    """A server that could answer nothing is better not started: `setup` is not offered to mend it."""
    state = session.state()
    if state.space:
        return state.space
    if state.configuration is None:
        raise CambiumError(state.gaps[0]["fix"])
    if not state.agent:
        raise CambiumError("The server needs a name to act under. Set CAMBIUM_HTTP_TOKENS, or CAMBIUM_AGENT_ID.")
    settings = state.configuration.settings
    named = settings.repo or settings.org_repo
    raise CambiumError(
        f"There is nothing to serve: {named or 'the working folder'} is not a git clone. "
        "Set CAMBIUM_REPO to a project's clone, or only CAMBIUM_ORG_REPO to a clone of the org repo."
    )


def _log_access(settings: HttpSettings, space: Workspace) -> None:
    """So that a limit which never arrived, as under a misspelt variable, can be seen to be missing."""
    for agent in dict.fromkeys(token.agent for token in settings.tokens):
        access = settings.access_of(agent)
        _log.info("%s sees %s scope%s", agent, access.scope_names, ", and only reads" if access.read_only else "")
        if access.scopes.isdisjoint(space.stores):
            _log.warning("No scope that %s sees is configured, so it will find nothing.", agent)


def _warn_of_weak_settings(settings: HttpSettings) -> None:
    for number, token in enumerate(settings.tokens, 1):
        if len(token.secret) < _STRONG_TOKEN_CHARACTERS:
            _log.warning("Token %d is short enough to guess. Make one with `openssl rand -hex 32`.", number)
    if settings.public_names and not settings.tokens:
        _log.warning("There is a public name but no tokens: whoever reaches the proxy can use this server.")
