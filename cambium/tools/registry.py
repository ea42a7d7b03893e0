"""A tool is a typed function. Its schema for MCP, its subcommand and its reference entry all derive from it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, create_model

# read: changes no item. write: adds or stamps. rewrite: replaces or retires. host: reaches the server's own files.
Access = Literal["read", "write", "rewrite", "host"]
Function = TypeVar("Function", bound=Callable[..., Mapping[str, object]])


@dataclass(frozen=True)
class Tool:
    """This is a registered function, with what the fronts must know of it."""

    function: Callable[..., Mapping[str, object]]
    access: Access
    idempotent: bool
    needs_setup: bool
    pushes: bool  # it may send the caller's words to a remote, so clients should ask first

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    @cached_property
    def arguments(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            parameter.name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
            for parameter in self.parameters
        }
        # A misspelt filter that was ignored would look like a filter that worked.
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        return create_model(self.name, __config__=config, **fields)

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        schema = self.arguments.model_json_schema()
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)  # they repeat the names, and every byte is read by a model
            if "" in part.get("enum", ()):  # still accepted, but in a schema it fails every request of Gemini's
                part["enum"].remove("")
            if part.get("default", "") in ("", [], None):
                part.pop("default", None)
        return schema


TOOLS: dict[str, Tool] = {}


def tool(
    access: Access, *, idempotent: bool = False, needs_setup: bool = True, pushes: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        TOOLS[function.__name__] = Tool(function, access, idempotent, needs_setup, pushes)
        return function

    return register
