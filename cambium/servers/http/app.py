"""The routes: /mcp, /healthz, /readyz and /metrics."""

import logging
import time
from collections.abc import Callable
from typing import Any

import anyio.to_thread
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from cambium.runtime.session import Session
from cambium.servers.http.guard import Guard, Refused
from cambium.servers.http.metrics import Metrics, outcome_of
from cambium.servers.mcp_server import build_server, without_lone_surrogates
from cambium.tools.registry import Tool

# They are how a bot says what is missing. Without --writable, feedback keeps its label and changes no item.
_OFFERED_TO_READERS = ("record_need", "feedback")
_AGENT = "cambium.agent"
_log = logging.getLogger(__name__)


class App:
    """An ASGI application, which serves while `transport.run()` is entered."""

    def __init__(
        self, session: Session, guard: Guard, metrics: Metrics, is_ready: Callable[[], bool], *, writable: bool
    ) -> None:
        self._guard = guard
        self._metrics = metrics
        self._is_ready = is_ready
        server = build_server(
            lambda: session,
            offers=lambda tool: tool.access != "host" and (writable or _is_for_readers(tool)),
            writable=writable,
            agent_of=_agent_of,
            observe=self._observe,
        )
        # The guard has checked the names and the size by the time a request gets here.
        self.transport = StreamableHTTPSessionManager(
            server, stateless=True, json_response=True, max_request_body_size=2**63
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        path = scope["path"].rstrip("/")
        try:
            self._guard.check_names(request)
            if path == "/mcp":
                await self._serve_mcp(request, send)
                return
            response = await self._page(path, request)
        except ClientDisconnect:
            return
        except Refused as refusal:
            self._metrics.refusals.labels(refusal.reason).inc()
            client = request.client.host if request.client else "unknown"
            _log.info("refused=%s status=%d client=%s", refusal.reason, refusal.status, client)
            response = refusal.response()
        await response(scope, receive, send)

    async def _serve_mcp(self, request: Request, send: Send) -> None:
        agent = self._guard.admit(request)
        body = without_lone_surrogates(await self._guard.body(request))
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        with self._metrics.request_seconds.time():
            await self.transport.handle_request({**request.scope, _AGENT: agent}, receive, send)

    async def _page(self, path: str, request: Request) -> Response:
        if path not in ("/healthz", "/readyz", "/metrics"):
            raise Refused(404, "path", "There is nothing here. MCP is at /mcp.")
        if request.method not in ("GET", "HEAD"):
            raise Refused(405, "method", f"{path} takes GET. MCP is at /mcp.", {"Allow": "GET, HEAD"})
        if path == "/healthz":
            return JSONResponse({"status": "ok"})
        if path == "/readyz":
            return JSONResponse({"status": "ready"}) if self._is_ready() else JSONResponse({"status": "warming"}, 503)
        self._guard.admit(request, needs_token=True)
        return Response(await anyio.to_thread.run_sync(self._metrics.text), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def _observe(self, tool: str, agent: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        began = time.perf_counter()
        reply = work()
        seconds = time.perf_counter() - began
        self._metrics.record_call(tool, reply, seconds)
        _log.info("tool=%s agent=%s outcome=%s ms=%.1f", tool, agent or "-", outcome_of(reply), seconds * 1000)
        return reply


def _is_for_readers(tool: Tool) -> bool:
    return tool.access == "read" or tool.name in _OFFERED_TO_READERS


def _agent_of(context: ServerRequestContext[Any]) -> str:
    assert isinstance(context.request, Request)
    return str(context.request.scope[_AGENT])
