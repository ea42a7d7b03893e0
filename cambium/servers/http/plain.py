"""This serves `POST /v1/<tool>`, which takes a tool's arguments and gives its reply as plain JSON."""

import json
from typing import Any

from starlette.responses import JSONResponse, Response

from cambium.base.errors import CambiumError, DamagedStore, NotFound
from cambium.base.git_command import GitError
from cambium.runtime.call import no_progress
from cambium.servers.dispatch import Dispatcher
from cambium.servers.http.authorization import Forbidden
from cambium.servers.http.guard import Refused

PREFIX = "/v1/"
STATUSES = {
    200: "The reply. It may be no confident match, or a gate's refusal with a `status`",
    400: "The body is no JSON object, or the tool cannot take these arguments",
    401: "The token is missing or unknown",
    403: "The tool or scope is beyond the token, or `Origin` names another site",
    404: "There is no such tool or item",
    409: "The item has changed since the version that was given",
    413: "The body is too large",
    421: "`Host` does not name this server",
    429: "The token is over its rate; see `Retry-After`",
    500: "The call failed unexpectedly",
    503: "A remote, the disk or a store cannot be used at present",
}


async def call(dispatcher: Dispatcher, name: str, body: bytes, agent: str) -> Response:
    arguments = _arguments(body)
    if (tool := (await dispatcher.offered()).get(name)) is None:
        fault = dispatcher.why_not_offered(name)
        return JSONResponse({"error": str(fault)}, _failure_status(fault))
    if "page" not in arguments:  # pages are for a model's context, and a program wants it all
        arguments.setdefault("full", True)
    reply, text, failure = await dispatcher.serve(tool, arguments, agent, no_progress)
    status = _failure_status(failure) if "error" in reply else 409 if reply.get("status") == "conflict" else 200
    return Response(text, status, media_type="application/json")


def _arguments(body: bytes) -> dict[str, Any]:
    """Content-Type is not looked at, since `curl -d` sends a form's. The check of Origin keeps out real forms."""
    remedy = 'Send the tool\'s arguments, such as {"query": "..."}.'
    try:
        arguments = json.loads(body.strip() or b"{}")
    except (ValueError, RecursionError) as error:
        fault = f" ({error})" if isinstance(error, json.JSONDecodeError) else ", or not UTF-8"
        raise Refused(400, "body", f"The body is not JSON{fault}. {remedy}") from None
    if not isinstance(arguments, dict):
        raise Refused(400, "body", f"The body is not a JSON object. {remedy}")
    return arguments


def _failure_status(raised: Exception | None) -> int:
    cause: BaseException | None = raised
    while cause:  # a tool may have put a store's failure in its own words
        if isinstance(cause, NotFound | Forbidden):
            return 404 if isinstance(cause, NotFound) else 403
        if isinstance(cause, GitError | DamagedStore | OSError):
            return 503
        cause = cause.__cause__ or cause.__context__
    return 400 if raised is None or isinstance(raised, CambiumError) else 500
