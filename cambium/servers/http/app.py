"""The routes: /mcp, /v1/<tool>, /openapi.json, /healthz, /readyz and /metrics."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import anyio.to_thread
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from cambium.servers.http import openapi, plain
from cambium.servers.http.authorization import Authorizer
from cambium.servers.http.guard import Guard, Refused
from cambium.servers.http.metrics import Metrics
from cambium.servers.mcp_server import server_at, without_lone_surrogates

_AGENT = "cambium.agent"
_OPENAPI = ("/openapi.json", "/v1/openapi.json")
_log = logging.getLogger(__name__)


class App:
    """An ASGI application, which serves while `running()` is entered."""

    def __init__(
        self, desks: Mapping[str, Authorizer], guard: Guard, metrics: Metrics, is_ready: Callable[[], bool]
    ) -> None:
        """`desks` has one for each agent that the guard can name."""
        self._desks = desks
        self._guard = guard
        self._metrics = metrics
        self._is_ready = is_ready
        # The guard has checked the names and the size by the time a request gets here.
        self._transports = {
            desk: StreamableHTTPSessionManager(
                server_at(desk, _agent_of), stateless=True, json_response=True, max_request_body_size=2**63
            )
            for desk in set(desks.values())
        }

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for transport in self._transports.values():
                await stack.enter_async_context(transport.run())
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        path = scope["path"].rstrip("/")
        is_plain = f"{path}/".startswith(plain.PREFIX) or path in _OPENAPI
        try:
            self._guard.check_names(request)
            if path == "/mcp":
                await self._serve_mcp(request, send)
                return
            is_call = path.startswith(plain.PREFIX) and path not in _OPENAPI
            response = await (self._call if is_call else self._page)(path, request)
        except ClientDisconnect:
            return
        except Refused as refusal:
            self._metrics.refusals.labels(refusal.reason).inc()
            client = request.client.host if request.client else "unknown"
            _log.info("refused=%s status=%d client=%s", refusal.reason, refusal.status, client)
            response = refusal.response(plain=is_plain)
        await response(scope, receive, send)

    async def _serve_mcp(self, request: Request, send: Send) -> None:
        agent = self._guard.admit(request)
        body = without_lone_surrogates(await self._guard.body(request))
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        with self._metrics.request_seconds.time():
            await self._transports[self._desks[agent]].handle_request({**request.scope, _AGENT: agent}, receive, send)

    async def _call(self, path: str, request: Request) -> Response:
        agent = self._guard.admit(request)
        if request.method != "POST":
            raise Refused(405, "method", "A tool takes POST, with its arguments as JSON.", {"Allow": "POST"})
        body = await self._guard.body(request)
        with self._metrics.request_seconds.time():
            return await plain.call(self._desks[agent], path.removeprefix(plain.PREFIX), body, agent)

    async def _page(self, path: str, request: Request) -> Response:
        if path not in ("/healthz", "/readyz", "/metrics", *_OPENAPI):
            raise Refused(404, "path", "There is nothing here. MCP is at /mcp, and /openapi.json lists /v1/<tool>.")
        if request.method not in ("GET", "HEAD"):
            raise Refused(405, "method", f"{path} takes GET. MCP is at /mcp.", {"Allow": "GET, HEAD"})
        if path == "/healthz":
            return JSONResponse({"status": "ok"})
        if path == "/readyz":
            return JSONResponse({"status": "ready"}) if self._is_ready() else JSONResponse({"status": "warming"}, 503)
        agent = self._guard.admit(request, needs_token=path == "/metrics")
        desk = self._desks[agent]
        if path in _OPENAPI:
            described = partial(openapi.document, (await desk.offered()).values(), has_tokens=bool(agent))
            return JSONResponse(await anyio.to_thread.run_sync(described))
        if desk.access.is_narrowed:
            raise Refused(403, "scope", "Metrics cover every scope, so they need a token that sees them all.")
        return Response(await anyio.to_thread.run_sync(self._metrics.text), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _agent_of(context: ServerRequestContext[Any]) -> str:
    assert isinstance(context.request, Request)
    return str(context.request.scope[_AGENT])
