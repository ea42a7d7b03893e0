"""These are the plain JSON routes, and their OpenAPI document, which is built from the tools' own declarations."""

import json
import operator
from collections.abc import Iterable
from functools import cache, reduce
from types import UnionType
from typing import Any, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import models_json_schema
from starlette.responses import JSONResponse, Response

from cambium.base.errors import CambiumError, DamagedStore, NotFound
from cambium.base.git_command import GitError
from cambium.runtime.call import no_progress
from cambium.servers.dispatch import Dispatcher, input_schema
from cambium.servers.http.authorization import Forbidden
from cambium.servers.http.guard import Refused
from cambium.tools.registry import Tool
from cambium.version import __version__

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
_SCHEMAS = "#/components/schemas/"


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


class Failure(BaseModel):
    error: str = Field(description="The cause and the remedy")


class Refusal(BaseModel):
    """This is a gate's decision. It may have further fields."""

    status: str
    message: str
    warnings: list[str]


def document(tools: Iterable[Tool], *, has_tokens: bool) -> dict[str, Any]:
    replies = {tool: _reply_model(tool) for tool in tools}
    models: list[type[BaseModel]] = [Failure, Refusal, *replies.values()]
    references, definitions = models_json_schema(
        [(model, "validation") for model in models], ref_template=_SCHEMAS + "{model}"
    )
    schema_of = {model: reference for (model, _), reference in references.items()}
    failures = {
        str(status): _response(meaning, schema_of[Refusal if status == 409 else Failure])
        for status, meaning in STATUSES.items()
        if status != 200
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Cambium", "version": __version__},
        "paths": {
            PREFIX + tool.name: {"post": _operation(tool, schema_of[reply], schema_of[Refusal])}
            for tool, reply in replies.items()
        },
        "components": {
            "schemas": definitions["$defs"],
            "responses": failures,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_tokens else [],
    }


def _operation(tool: Tool, reply: dict[str, Any], refusal: dict[str, Any]) -> dict[str, Any]:
    arguments = input_schema(tool)
    responses = {str(status): {"$ref": f"#/components/responses/{status}"} for status in STATUSES}
    success = _response(STATUSES[200], reply if tool.access == "read" else {"anyOf": [reply, refusal]})
    return {
        "operationId": tool.name,
        "description": tool.description,
        "requestBody": {"required": "required" in arguments, "content": {"application/json": {"schema": arguments}}},
        "responses": responses | {"200": success},
    }


def _response(meaning: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": meaning, "content": {"application/json": {"schema": schema}}}


@cache
def _reply_model(tool: Tool) -> type[BaseModel]:
    shape = _modelled(get_type_hints(tool.function)["return"])
    name = f"{tool.name.title().replace('_', '')}Response"
    model: type[BaseModel] = create_model(name, __base__=shape, warnings=(list[str], ...))
    return model


@cache
def _modelled(kind: Any) -> Any:
    """Replace each TypedDict by a model, since pydantic takes the standard library's only from Python 3.12 on."""
    if is_typeddict(kind):
        marked = get_type_hints(kind, include_extras=True)
        optional = kind.__optional_keys__ | {name for name in marked if get_origin(marked[name]) is NotRequired}
        fields: dict[str, Any] = {
            name: (_modelled(member), Field(default_factory=lambda: None) if name in optional else ...)
            for name, member in get_type_hints(kind).items()
        }
        return create_model(kind.__name__, __module__=kind.__module__, **fields)
    origin, members = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(_modelled, members))
    return origin[tuple(map(_modelled, members))] if origin in (list, dict) else kind
