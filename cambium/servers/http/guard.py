"""What a request must pass before it is served: its names, its token, its rate and its size."""

import hashlib
import hmac
import math
import time
from collections.abc import Callable
from ipaddress import ip_address

from starlette.requests import Request
from starlette.responses import JSONResponse

from cambium.servers.http.settings import HttpSettings, host_in

_SERVER_ERROR = -32000  # JSON-RPC's code for an error that the server defines


class Refused(Exception):
    """A request that is not served. The message gives the cause and the remedy, and quotes nothing that was sent."""

    def __init__(self, status: int, reason: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self._headers = headers

    def response(self, *, plain: bool) -> JSONResponse:
        """As a tool's failure if `plain`; else as a JSON-RPC error, which MCP clients pass on to their users."""
        if plain:
            return JSONResponse({"error": str(self)}, self.status, self._headers)
        error = {"code": _SERVER_ERROR, "message": str(self)}
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, self.status, self._headers)


class Allowance:
    """A token bucket that holds a minute's requests. Only the event loop's thread uses it."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute = per_minute
        self._clock = clock
        self._left = float(per_minute)
        self._counted_at = clock()

    def spend(self) -> None:
        if not self._per_minute:
            return
        now = self._clock()
        self._left = min(self._per_minute, self._left + (now - self._counted_at) * self._per_minute / 60)
        self._counted_at = now
        if self._left < 1:
            wait = math.ceil((1 - self._left) * 60 / self._per_minute)
            raise Refused(
                429,
                "rate",
                f"Over the limit of {self._per_minute:,} requests a minute (CAMBIUM_HTTP_RATE_PER_MINUTE). "
                f"Try again in {wait} s.",
                {"Retry-After": str(wait)},
            )
        self._left -= 1


class Guard:
    def __init__(self, settings: HttpSettings, bound_host: str) -> None:
        self._names = {"localhost", *settings.public_names, host_in(bound_host)} - {"", "0.0.0.0"}
        self._max_body_bytes = settings.max_body_bytes
        self._callers = [
            (_digest(token.secret.get_secret_value()), token.agent, Allowance(settings.rate_per_minute))
            for token in settings.tokens
        ]
        # With no tokens all callers would share one allowance, so that takes an explicit wish.
        self._shared_allowance = Allowance(
            settings.rate_per_minute if "rate_per_minute" in settings.model_fields_set else 0
        )

    def check_names(self, request: Request) -> None:
        """Keeps out web pages, which can send requests here and can point a name of their own at this address."""
        hosts = request.headers.getlist("host")
        if len(hosts) != 1 or not self._is_ours(hosts[0], request):
            raise Refused(
                421, "host", "The Host header does not name this server. Add that name to CAMBIUM_HTTP_PUBLIC_NAME."
            )
        for origin in request.headers.getlist("origin"):
            if not (origin.lower().startswith(("http://", "https://")) and self._is_ours(origin, request)):
                raise Refused(
                    403,
                    "origin",
                    "The Origin header names another site. If it is yours, add it to CAMBIUM_HTTP_PUBLIC_NAME.",
                )

    def admit(self, request: Request, *, needs_token: bool = False) -> str:
        """Charge the request to its token, and name the token's agent; nobody on a server that has no tokens."""
        if not self._callers:
            if needs_token:
                raise _unauthorized("This needs a token, and the server has none. Set CAMBIUM_HTTP_TOKENS.")
            self._shared_allowance.spend()
            return ""
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise _unauthorized("This needs a token. Send the header `Authorization: Bearer <token>`.")
        # Digests have one length, and every one is compared, so the time taken tells nothing about any token.
        sent = _digest(secret.strip())
        matches = [caller for caller in self._callers if hmac.compare_digest(caller[0], sent)]
        if not matches:
            raise _unauthorized(
                "The token is not known. Send the part after `agent:` of a pair in CAMBIUM_HTTP_TOKENS."
            )
        _, agent, allowance = matches[0]
        allowance.spend()
        return agent

    async def body(self, request: Request) -> bytes:
        """Read no further than the limit, whatever length was declared."""
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            self._check_size(len(body))
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            raise Refused(
                413,
                "size",
                f"The request is over the limit of {self._max_body_bytes:,} bytes (CAMBIUM_HTTP_MAX_BODY_BYTES). "
                "Send less text.",
            )

    def _is_ours(self, address: str, request: Request) -> bool:
        host = host_in(address)
        if host in self._names:
            return True
        try:
            literal = ip_address(host)
        except ValueError:
            return False
        # An orchestrator's probe names the address that it connects to, which is not known before the start.
        return literal.is_loopback or literal == ip_address(request.scope["server"][0])


def _unauthorized(message: str) -> Refused:
    return Refused(401, "token", message, {"WWW-Authenticate": 'Bearer realm="cambium"'})


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
