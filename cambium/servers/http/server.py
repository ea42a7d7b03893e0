"""This is `cambium serve --http`, from its start to its end."""

import asyncio
import logging
import math
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import uvicorn

from cambium.base.errors import CambiumError, Refusal
from cambium.runtime.scoped_workspace import ScopedSession
from cambium.runtime.session import Session
from cambium.runtime.workspace import Workspace
from cambium.servers.dispatch import Pools
from cambium.servers.http import guard, metrics, workers
from cambium.servers.http.app import App
from cambium.servers.http.authorization import Authorizer
from cambium.servers.http.connections import ACCEPTED_AT_ONCE, Connection, Waiting, listen, url_of
from cambium.servers.http.metrics import SharedCounts
from cambium.servers.http.settings import Access, HttpSettings, http_settings_from
from cambium.stores import syncing
from cambium_models.profiles import NO_MODEL

# Together they stay under the 30 seconds that Kubernetes allows before it kills.
DRAIN_SECONDS = 10
FLUSH_SECONDS = 10.0
_CLOSE_SECONDS = 5
_KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep an idle connection, so that they close it first
_SERVER_AGENT = "cambium-http"  # signs what no caller asked for, such as commits of recall counts
_STRONG_TOKEN_CHARACTERS = 16
_POLL_SECONDS = 0.5
_REMINDER_SECONDS = 30.0
_SLOWEST_ROUND_SECONDS = 15.0
_log = logging.getLogger(__name__)


class Refresher:
    """This warms a server's index, keeps it fresh while the server is idle, and saves the recall counts at the end."""

    def __init__(self, space: Workspace, narrowed: Iterable[Workspace]) -> None:
        # Once set it stays set: else one large promotion would take every replica out of service at the same time.
        self.ready = threading.Event()
        self._space = space
        self._views = [space, *narrowed]
        self._closing = space.background.closing

    def start(self, on_ready: Callable[[], None]) -> None:
        self._space.background.start("refresher", lambda: self._run(on_ready))

    def close(self, seconds: float) -> None:
        """Write the outstanding recall counts and close the workspace, giving up after `seconds`."""
        if flush := self._space.background.start("flush", self._flush):
            flush.join(seconds)
            if flush.is_alive():
                _log.warning("Gave up after %g s; recall counts not pushed stay in the clone's journal", seconds)
        for view in reversed(self._views):
            view.close()

    def _run(self, on_ready: Callable[[], None]) -> None:
        interval = self._space.settings.sync_seconds
        pause = min(max(interval / 2, _POLL_SECONDS), _SLOWEST_ROUND_SECONDS) if interval else _SLOWEST_ROUND_SECONDS
        while not self._closing.is_set():
            try:
                if self.ready.is_set():
                    for view in self._views:
                        view.warm_up()  # or the first question after a quiet night would get last night's answer
                elif self._warm():
                    on_ready()
                    self.ready.set()
            except Exception:
                _log.exception("Refreshing the index failed, and will be tried again")
            self._closing.wait(pause)

    def _warm(self) -> bool:
        space = self._space
        space.search.engine.start()
        space.syncer.fetch_now()
        space.fetcher.fetch_now()
        for line in (*space.setup_warnings, *space.syncer.warnings()):
            _log.warning("%s", line)
        for view in self._views:  # in turn, so that each finds the vectors of the one before
            retrieval = self._wait_for_vectors(view)
        if retrieval:
            _log.info("Ready, with %s recall", retrieval)
        return bool(retrieval)

    def _wait_for_vectors(self, space: Workspace) -> str:
        """Return how it will recall, or nothing if the server closes first."""
        from cambium_index.scoring.ranking import Request

        space.search.warm_up()
        remind_at = 0.0
        while not self._closing.is_set():
            trial = space.search.engine.rank(Request("is the index warm"))
            if trial.mode == "hybrid" or space.settings.model == NO_MODEL:
                return trial.mode
            if time.monotonic() >= remind_at:
                remind_at = time.monotonic() + _REMINDER_SECONDS
                _log.info("Not ready yet. %s", " ".join(trial.warnings))
            self._closing.wait(_POLL_SECONDS)
        return ""

    def _flush(self) -> None:
        for scope in ("local", "team"):
            try:
                self._space.upkeep.fold(scope)
            except (CambiumError, Refusal, OSError) as error:
                _log.warning("The %s recall counts stay in the clone's journal: %s", scope, error)


class HttpServer:
    """This is one process that answers calls. It is the whole server, or one of its workers."""

    def __init__(
        self,
        settings: HttpSettings,
        counts: SharedCounts,
        host: str,
        *,
        writable: bool = False,
        overrides: dict[str, str] | None = None,
    ) -> None:
        """Open the stores, or raise CambiumError. `overrides` win over the environment."""
        name = _SERVER_AGENT if settings.tokens else ""
        session = Session(overrides=overrides, serving=True, default_agent=name, follows_remote=True)
        space = _workspace(session)
        access = {agent: settings.access_of(agent) for agent in [token.agent for token in settings.tokens] or [""]}
        views = {given: _view(session, given, writable) for given in set(access.values())}
        if counts.worker == 0:
            _log_access(settings, space)
        self.refresher = Refresher(space, [_workspace(views[given]) for given in views if given.is_narrowed])

        def is_ready() -> bool:
            return self.refresher.ready.is_set() and bool(counts[workers.ALL_READY][0])

        measures, pools = metrics.Metrics(counts, space, is_ready), Pools()
        authorizers = {
            given: Authorizer(view, given, space, measures, pools, writable=writable) for given, view in views.items()
        }
        by_agent = {agent: authorizers[given] for agent, given in access.items()}
        self._app = App(by_agent, guard.Guard(settings, host, counts), measures, is_ready)
        most = math.ceil(settings.max_waiting / counts.workers)
        unfinished = Waiting(most, settings.request_seconds, partial(measures.record_refusal, "unfinished"))
        self._connection = partial(Connection, unfinished, Waiting(most, _KEEP_ALIVE_SECONDS))
        config = uvicorn.Config(
            self._app,
            http=self._connection,  # type: ignore[arg-type]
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
        self._counts = counts
        self._channel: socket.socket | None = None

    def run_alone(self, listener: socket.socket) -> None:
        """Serve this socket until `stop`. Then finish the calls in flight, and write the recall counts."""

        def on_ready() -> None:
            self._counts[metrics.PROCESS_ID][0], self._counts[workers.ALL_READY][0] = os.getpid(), 1

        with listener:
            self._run([listener], on_ready)

    def run_as_worker(self, channel: socket.socket) -> None:
        """Serve the connections that the supervisor sends, until `stop` or until the supervisor is gone."""
        self._channel = channel
        self._tell(workers.STARTED)
        self._run([], partial(self._tell, workers.READY))

    def stop(self) -> None:
        self._uvicorn.should_exit = True

    def stop_on_signals(self) -> None:
        # After its own shutdown uvicorn raises the signal again, which by default would kill us before the flush.
        for number in workers.STOP_SIGNALS:
            signal.signal(number, lambda *_: self.stop())

    def _run(self, listeners: list[socket.socket], on_ready: Callable[[], None]) -> None:
        async def serve() -> None:
            async with self._app.running():
                if self._channel:
                    asyncio.get_running_loop().add_reader(self._channel, self._hear, self._channel)
                await self._uvicorn.serve(listeners)

        self.refresher.start(on_ready)
        try:
            asyncio.run(serve())
        finally:
            self._hang_up()
            self.refresher.close(FLUSH_SECONDS)

    def _hear(self, channel: socket.socket) -> None:
        loop, state = asyncio.get_running_loop(), self._uvicorn.server_state
        try:
            said, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        except ConnectionError:
            said, descriptors = b"", []
        if said == workers.REBALANCE:
            for connection in state.connections:
                connection.retire(0)
        elif said and not descriptors:  # this process is at its limit of open files
            self._tell(workers.CLOSED)
        for descriptor in descriptors:
            accepted = socket.socket(fileno=descriptor)
            accepted.set_inheritable(False)
            on_close = partial(self._tell, workers.CLOSED)
            protocol = partial(
                self._connection, on_close, config=self._uvicorn.config, server_state=state, app_state={}
            )
            opening: asyncio.Task[Any] = loop.create_task(loop.connect_accepted_socket(protocol, accepted))
            state.tasks.add(opening)
            opening.add_done_callback(state.tasks.discard)
        if not said or self._uvicorn.should_exit:
            loop.remove_reader(channel)
            self.stop()
            self._hang_up()

    def _hang_up(self) -> None:
        """Make the supervisor send no more connections."""
        if self._channel:
            with suppress(OSError):
                self._channel.shutdown(socket.SHUT_RDWR)

    def _tell(self, message: bytes) -> None:
        if self._channel:
            with suppress(OSError):  # the supervisor is gone, which `_hear` finds out too
                self._channel.send(message)


class WithoutExceptionText(logging.Formatter):
    """This logs where an exception was raised, and its type. Its message may quote the input that caused it."""

    def formatException(self, exception_info: Any) -> str:
        kind, _, frames = exception_info
        return "".join(traceback.format_tb(frames)) + getattr(kind, "__name__", "")


def shared_counts(settings: HttpSettings, worker_count: int) -> SharedCounts:
    return SharedCounts([workers.ALL_READY, *metrics.keys(), *guard.keys(settings)], worker_count)


def main(host: str, port: int, *, writable: bool, worker_count: int | None = None) -> NoReturn:
    settings = http_settings_from(os.environ)
    with listen(host, port, has_tokens=bool(settings.tokens)) as listener:
        _start_logging()
        _warn_of_weak_settings(settings)
        counts = shared_counts(settings, worker_count or settings.workers or workers.default_count())
        announce = partial(print, f"Serving MCP at {url_of(listener)}/mcp", flush=True)

        def work(channel: socket.socket | None) -> None:
            server = HttpServer(settings, counts, host, writable=writable)
            server.stop_on_signals()
            if channel:
                server.run_as_worker(channel)
            else:
                announce()
                server.run_alone(listener)
            syncing.before_exit()

        if counts.workers == 1:
            work(None)
        else:
            workers.Supervisor(listener, counts, work).run(announce, DRAIN_SECONDS + FLUSH_SECONDS + _CLOSE_SECONDS)
    _log.info("Stopped")
    os._exit(0)  # a normal exit would wait for calls that a remote keeps waiting


def _view(whole: Session, access: Access, writable: bool) -> Session:
    """Return what the tokens with this access see."""
    writable = writable and not access.read_only
    if writable and not access.is_narrowed:
        return whole
    return ScopedSession(
        whole, access.scopes, projects=access.projects, writable=writable, counted=not access.read_only
    )


def _workspace(session: Session) -> Workspace:
    """A server that could answer nothing is better not started, since `setup` is not offered to mend it."""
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


def _start_logging() -> None:
    """The log goes to standard error. It never holds a query, an item's text or a token."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(WithoutExceptionText("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("cambium.servers.http").setLevel(logging.INFO)


def _log_access(settings: HttpSettings, space: Workspace) -> None:
    """The log shows each agent's access, so that a limit under a misspelt variable can be seen to be missing."""
    for agent in dict.fromkeys(token.agent for token in settings.tokens):
        access = settings.access_of(agent)
        _log.info("%s sees %s%s", agent, access.in_words, ", and only reads" if access.read_only else "")
        if access.scopes.isdisjoint(space.stores):
            _log.warning("No scope that %s sees is configured, so it will find nothing.", agent)
        for project in sorted(access.projects or ()):
            if project.casefold() not in map(str.casefold, space.projects):
                _log.warning("%s is limited to %s, but the projects are: %s", agent, project, ", ".join(space.projects))


def _warn_of_weak_settings(settings: HttpSettings) -> None:
    for number, token in enumerate(settings.tokens, 1):
        if len(token.secret) < _STRONG_TOKEN_CHARACTERS:
            _log.warning("Token %d is short enough to guess. Make one with `openssl rand -hex 32`.", number)
    if settings.public_names and not settings.tokens:
        _log.warning("There is a public name but no tokens: whoever reaches the proxy can use this server.")
