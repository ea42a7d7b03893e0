"""A tool is a typed function. Its schema for MCP, its subcommand and its reference entry all derive from it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, create_model

from cambium.base.errors import CambiumError
from cambium.runtime.session import Session
from cambium.runtime.workspace import Workspace
from cambium.stores.catalog import Catalog

Progress = Callable[[int, int, str], None]  # done, total, and what is being done
# read: changes no item. write: adds or stamps. rewrite: replaces or retires. host: reaches the server's own files.
Access = Literal["read", "write", "rewrite", "host"]
Function = TypeVar("Function", bound=Callable[..., Mapping[str, object]])


def no_progress(done: int, total: int, message: str) -> None:
    """For callers that show none."""


@dataclass
class Call:
    """What a tool gets besides its arguments."""

    session: Session
    acting_as: str = ""  # over HTTP, the token's agent
    progress: Progress = no_progress
    writable: bool = True
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def space(self) -> Workspace:
        space = self.session.state().space
        if space is None:
            raise CambiumError("Cambium is not configured. Call status to see what is missing.")
        return space

    @property
    def agent(self) -> str:
        return self.acting_as or self.space.agent

    def warn(self, *lines: str) -> None:
        self.warnings += [line for line in dict.fromkeys(lines) if line not in self.warnings]

    def read(self, *, fetch: bool = False, searchable: bool = False) -> Catalog:
        """All scopes, with a warning for each that is degraded. `searchable` also brings the index up to date."""
        space = self.space
        if searchable:
            space.search.engine.start()  # the model loads while the fetch runs
        if fetch:
            space.syncer.fetch_now()
        else:
            space.syncer.before_read()
        catalog = space.search.follow() if searchable else space.catalog()
        self.warn(*space.setup_warnings, *space.syncer.warnings(), *catalog.warnings)
        return catalog


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Mapping[str, object]]
    access: Access
    idempotent: bool
    needs_setup: bool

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
        return schema


TOOLS: dict[str, Tool] = {}


def tool(access: Access, *, idempotent: bool = False, needs_setup: bool = True) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        TOOLS[function.__name__] = Tool(function, access, idempotent, needs_setup)
        return function

    return register
