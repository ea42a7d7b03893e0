"""These are the routes: /mcp, /v1/<tool>, /openapi.json, /healthz, /readyz and /metrics."""

import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import anyio.to_thread
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from cambium.runtime.call import no_progress
from cambium.servers import direct_call
from cambium.servers.http import plain
from cambium.servers.http.authorization import Authorizer
from cambium.servers.http.guard import Guard, Refused
from cambium.servers.http.metrics import Metrics
from cambium.servers.mcp_server import server_at, without_lone_surrogates

_AGENT = "cambium.agent"
_JSON = "application/json"
_OPENAPI = ("/openapi.json", "/v1/openapi.json")
_log = logging.getLogger(__name__)


class App:
    """This is an ASGI application, which serves while `running()` is entered."""

    def __init__(
        self, authorizers: Mapping[str, Authorizer], guard: Guard, metrics: Metrics, is_ready: Callable[[], bool]
    ) -> None:
        """`authorizers` has one for each agent that the guard can name."""
        self._authorizers = authorizers
        self._guard = guard
        self._metrics = metrics
        self._is_ready = is_ready
        # The guard has checked the names and the size by the time a request gets here.
        self._transports = {
            authorizer: StreamableHTTPSessionManager(
                server_at(authorizer, _agent_of), stateless=True, json_response=True, max_request_body_size=2**63
            )
            for authorizer in set(authorizers.values())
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
            self._metrics.record_refusal(refusal.reason)
            client = request.client.host if request.client else "unknown"
            _log.info("refused=%s status=%d client=%s", refusal.reason, refusal.status, client)
            response = refusal.response(plain=is_plain)
        await response(scope, receive, send)

    async def _serve_mcp(self, request: Request, send: Send) -> None:
        agent = self._guard.admit(request)
        body = without_lone_surrogates(await self._guard.body(request))
        authorizer, began = self._authorizers[agent], time.perf_counter()
        if call := _direct_call(request, body, authorizer):
            served = await authorizer.serve(call.tool, call.arguments, agent, no_progress)
            self._metrics.record_request(time.perf_counter() - began)
            await Response(call.response(served), media_type=_JSON)(request.scope, request.receive, send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        await self._transports[authorizer].handle_request({**request.scope, _AGENT: agent}, receive, send)
        self._metrics.record_request(time.perf_counter() - began)

    async def _call(self, path: str, request: Request) -> Response:
        agent = self._guard.admit(request)
        if request.method != "POST":
            raise Refused(405, "method", "A tool takes POST, with its arguments as JSON.", {"Allow": "POST"})
        body, began = await self._guard.body(request), time.perf_counter()
        response = await plain.call(self._authorizers[agent], path.removeprefix(plain.PREFIX), body, agent)
        self._metrics.record_request(time.perf_counter() - began)
        return response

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
        authorizer = self._authorizers[agent]
        if path in _OPENAPI:
            described = partial(plain.document, (await authorizer.offered()).values(), has_tokens=bool(agent))
            return JSONResponse(await anyio.to_thread.run_sync(described))
        if authorizer.access.is_narrowed:
            raise Refused(403, "scope", "Metrics cover every scope, so they need a token that sees everything.")
        return Response(await anyio.to_thread.run_sync(self._metrics.text), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _direct_call(request: Request, body: bytes, authorizer: Authorizer) -> direct_call.DirectCall | None:
    """Return the call, unless there is something in the request that the SDK might refuse."""
    sent = request.scope["headers"]
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in sent}
    is_json = headers.get("content-type", "").partition(";")[0] == _JSON and _JSON in headers.get("accept", "")
    if request.method != "POST" or not is_json or len(headers) < len(sent):
        return None
    call = direct_call.recognised(direct_call.parsed(body), authorizer.tools, headers)
    is_older = headers.get(MCP_PROTOCOL_VERSION_HEADER) in (None, *HANDSHAKE_PROTOCOL_VERSIONS)
    return call if call and (call.is_modern or is_older) else None


def _agent_of(context: ServerRequestContext[Any]) -> str:
    assert isinstance(context.request, Request)
    return str(context.request.scope[_AGENT])
