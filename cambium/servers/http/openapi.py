"""This builds the OpenAPI document of the plain routes from the tools' own declarations."""

import operator
from collections.abc import Iterable
from functools import cache, reduce
from types import UnionType
from typing import Any, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import models_json_schema

from cambium.servers.dispatch import input_schema
from cambium.servers.http.plain import PREFIX, STATUSES
from cambium.tools.registry import Tool
from cambium.version import __version__

_SCHEMAS = "#/components/schemas/"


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
