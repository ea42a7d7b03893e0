"""This admits only a browser on this machine that has opened the link printed at this start."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp

COOKIE = "cambium_review"
STATIC = "/static"

# Any port, so that a forwarded one works. It is the name that gives away a site which was rebound to this address.
_HOST_NAMES = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",  # under no-referrer, a form would be sent with the origin "null"
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Refuse = Callable[[Request, int, str, str], Awaitable[Response]]  # with a status, a title and a message


def _secret() -> str:
    return secrets.token_urlsafe(24)


@dataclass(frozen=True)
class Keys:
    """These secrets are made at each start, and never stored."""

    link: str = field(default_factory=_secret)
    cookie: str = field(default_factory=_secret)
    form: str = field(default_factory=_secret)
    # Cookies ignore ports, so other servers on this machine would be sent ours if they could guess its path.
    base: str = field(default_factory=lambda: f"/{secrets.token_hex(6)}/")


def matches(given: str, key: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), key.encode())


class Guard(BaseHTTPMiddleware):
    """This turns away every other request, and adds the headers that keep a page safe."""

    def __init__(self, app: ASGIApp, keys: Keys, refuse: Refuse) -> None:
        super().__init__(app)
        self._keys = keys
        self._refuse = refuse

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = await self._intercept(request) or await call_next(request)
        response.headers.update(_HEADERS)
        return response

    async def _intercept(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        name, colon, port = host.partition(":")
        if name not in _HOST_NAMES or (colon and not port.isdecimal()):
            advice = "This page answers only at 127.0.0.1 and localhost."
            return await self._refuse(request, 421, "Wrong address", advice)
        reads = request.method in ("GET", "HEAD")
        origin = request.headers.get("origin")
        if origin != f"http://{host}" and not (reads and origin is None):
            advice = "It did not come from the review page. Nothing was changed."
            return await self._refuse(request, 403, "Request refused", advice)
        path = request.scope["path"]
        if path == "/" and matches(request.query_params.get("token", ""), self._keys.link):
            return self._admit()
        if path.startswith(f"{STATIC}/") or matches(request.cookies.get(COOKIE, ""), self._keys.cookie):
            return None
        advice = "Open the link that `cambium ui` printed in your terminal. Each start makes a new one."
        return await self._refuse(request, 401, "This page is locked", advice)

    def _admit(self) -> Response:
        """The redirect takes the token out of the address bar."""
        response = RedirectResponse(self._keys.base, 303)
        response.set_cookie(COOKIE, self._keys.cookie, path=self._keys.base, httponly=True, samesite="lax")
        return response
