"""`POST /v1/<tool>`: a tool's arguments and its reply as plain JSON."""

import json
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response

from cambium.base.errors import CambiumError, DamagedStore, NotFound
from cambium.base.git_command import GitError
from cambium.runtime.call import no_progress
from cambium.servers.dispatch import Dispatcher, Served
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


async def call(desk: Dispatcher, name: str, body: bytes, agent: str) -> Response:
    arguments = _arguments(body)
    if "page" not in arguments:  # pages are for a model's context, and a program wants it all
        arguments.setdefault("full", True)
    served = await desk.serve(name, arguments, agent, no_progress)
    # A store that was edited by hand may hold NaN, which is no JSON.
    return Response(to_json(served.reply, inf_nan_mode="null"), _status(served), media_type="application/json")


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


def _status(served: Served) -> int:
    reply, raised = served
    if "error" not in reply:
        return 409 if reply.get("status") == "conflict" else 200
    cause: BaseException | None = raised
    while cause:  # a tool may have put a store's failure in its own words
        if isinstance(cause, NotFound | Forbidden):
            return 404 if isinstance(cause, NotFound) else 403
        if isinstance(cause, GitError | DamagedStore | OSError):
            return 503
        cause = cause.__cause__ or cause.__context__
    return 400 if raised is None or isinstance(raised, CambiumError) else 500
