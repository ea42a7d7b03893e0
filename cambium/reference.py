"""Writes the reference page from the code: `python -m cambium.reference [PATH]`."""

import inspect
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

import typer.main
from pydantic import BaseModel

from cambium.cli.commands import app
from cambium.config.settings import Settings
from cambium.servers.http.settings import HttpSettings
from cambium.tools import TOOLS
from cambium.tools.registry import Tool
from cambium.tools.shapes import ItemId, Version

PAGE = Path("docs/reference.md")
_JSON_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_IN_THE_INTRODUCTION = {get_args(argument)[-1].description for argument in (ItemId, Version)}
_INTRODUCTION = """\
# Reference

Generated from the code by `python -m cambium.reference`; a test fails if it is out of date.

[Tools](#tools) · [Reply parts](#reply-parts) · [Commands](#commands) · [Settings](#settings) · \
[HTTP settings](#http-settings)

## Tools

Each tool is also a subcommand, with `-` for `_`: required arguments are positional, the others are options, and
`--json` prints the reply as it is. Every reply also has `warnings`, a list of strings. A failure is
`{"error": "cause and remedy"}`; a gate's refusal has a `status` and a `message`.

An argument or field with no type is a string, and `?` marks a field that may be absent. A default that is not given is
empty or false. `item_id` is an item's id, such as `k-1a2b3c4d`, and `version` is [the one that you read](curating.md).
Over MCP, a [long reply](configuration.md#long-replies) also takes `page` and `full`.\
"""


def render() -> str:
    shapes = _Shapes()
    blocks = [_INTRODUCTION, *(block for tool in TOOLS.values() for block in _tool(tool, shapes))]
    blocks += ["## Reply parts", _list(sorted(shapes.parts.items()))]
    blocks += ["## Commands", *_commands()]
    blocks += ["## Settings", "The environment wins over the config file, key by key.", _settings(Settings)]
    blocks += ["## HTTP settings", "Read from the environment only; see [http.md](http.md).", _settings(HttpSettings)]
    return "\n\n".join(blocks) + "\n"


class _Shapes:
    """Puts types into JSON's words, and collects the named parts that it meets."""

    def __init__(self) -> None:
        self.parts: dict[str, str] = {}
        self._owners: dict[str, Any] = {}

    def fields(self, shape: Any) -> str:
        if get_origin(shape) in (Union, UnionType):
            return "; or ".join(map(self.fields, get_args(shape)))
        if not is_typeddict(shape):
            return self.name(shape)
        marked = get_type_hints(shape, include_extras=True)
        optional = shape.__optional_keys__ | {key for key in marked if get_origin(marked[key]) is NotRequired}
        return ", ".join(
            self.typed(f"`{key}{'?' if key in optional else ''}`", kind) for key, kind in get_type_hints(shape).items()
        )

    def typed(self, label: str, kind: Any) -> str:
        return label if kind is str else f"{label} {self.name(kind)}"

    def name(self, kind: Any) -> str:
        origin, members = get_origin(kind), get_args(kind)
        if is_typeddict(kind):
            name: str = kind.__name__
            if self._owners.setdefault(name, kind) is not kind:  # two modules may each have a part of this name
                name = kind.__module__.rpartition(".")[2].title() + name
            self.parts[name] = self.fields(kind)
            return name
        if origin is Literal:
            return "/".join(json.dumps(member) for member in members if member != "")
        if origin in (Union, UnionType):
            return " or ".join(map(self.name, members))
        if origin in (list, Sequence):
            return f"[{self.name(members[0])}]"
        if origin is dict and members[1] not in (Any, object):
            return f"{{{self.name(members[0])}: {self.name(members[1])}}}"
        return _JSON_NAMES.get(kind, "object")


def _tool(tool: Tool, shapes: _Shapes) -> Iterator[str]:
    hints = get_type_hints(tool.function)
    yield f"### {tool.name}"
    yield tool.description
    rows = []
    for name, field in tool.arguments.model_fields.items():
        label = shapes.typed(f"`{name}`", hints[name]) + (", required" if field.is_required() else "")
        meaning = "" if field.description in _IN_THE_INTRODUCTION else field.description or ""
        rows.append((label + ("" if field.is_required() else _default(field.default)), meaning))
    if rows:
        yield _list(rows)
    yield f"Reply: {shapes.fields(hints['return'])}."


def _commands() -> Iterator[str]:
    root: Any = typer.main.get_command(app)
    yield f"{root.epilog} `--json` prints a reply as JSON."
    yield _list(map(_parameter, root.params))
    for name, command in root.commands.items():
        if command.hidden or name.replace("-", "_") in TOOLS:
            continue
        usage = [_usage(parameter) for parameter in command.params if parameter.param_type_name == "argument"]
        as_json = [parameter for parameter in command.params if "--json" in parameter.opts]
        yield f"### {' '.join(['cambium', name, *usage])}{' [--json]' if as_json else ''}"
        yield " ".join(command.help.split())
        types = get_type_hints(inspect.unwrap(command.callback))
        if rows := [_parameter(given, types[given.name]) for given in command.params if given not in as_json]:
            yield _list(rows)


def _usage(argument: Any) -> str:
    return str(argument.name.upper() if argument.required else f"[{argument.name.upper()}]")


def _parameter(parameter: Any, kind: Any = None) -> tuple[str, str]:
    if parameter.param_type_name == "argument":
        name = _usage(parameter)
    else:
        name = " / ".join([*parameter.opts, *parameter.secondary_opts]) + ("" if parameter.is_flag else " VALUE")
    meaning = [parameter.help or ""]
    if get_origin(kind) is Literal:
        meaning.append(f"One of {', '.join(f'`{choice}`' for choice in get_args(kind))}.")
    return f"`{name}`{_default(parameter.default)}", " ".join(meaning).strip()


def _settings(model: type[BaseModel]) -> str:
    return _list(
        (f"`{field.alias}`{_default(field.get_default(call_default_factory=True))}", field.description or "")
        for field in model.model_fields.values()
    )


def _default(value: object) -> str:
    return f" (default `{json.dumps(value) if isinstance(value, bool) else value}`)" if value else ""


def _list(rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- {label}: {meaning}" if meaning else f"- {label}" for label, meaning in rows)


if __name__ == "__main__":
    (Path(sys.argv[1]) if sys.argv[1:] else PAGE).write_bytes(render().encode())
