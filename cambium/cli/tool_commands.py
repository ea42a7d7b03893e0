"""This makes a subcommand for each tool from the tool's own signature."""

import inspect
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from typer.core import TyperCommand

from cambium.base.errors import BadArguments
from cambium.cli import output
from cambium.runtime.session import Session
from cambium.tools import TOOLS, run, validated
from cambium.tools.registry import Tool

# Optional in the tool, but what the command is about: `cambium promote k-1a2b3c4d`.
_ALSO_POSITIONAL = {"promote": "item_id", "export_markdown": "scope"}
_POSITIONAL = "positional"
_DASHED_TEXT = re.compile(r"-[^=\s]*\s")
_TEXT_MARK = "\0"  # no real argument can hold it


class _ToolCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Take an argument such as "--force skips the gates" as text, since no option has a space in its name."""
        return super().parse_args(ctx, [_TEXT_MARK + word if _DASHED_TEXT.match(word) else word for word in args])


def add_tool_commands(app: typer.Typer) -> None:
    for tool in TOOLS.values():
        name = tool.name.replace("_", "-")
        app.command(name, cls=_ToolCommand, help=tool.description, rich_help_panel="Tools")(_command(tool))


def parsed(name: str, words: list[str]) -> tuple[dict[str, Any], bool]:
    """Return the tool's arguments, and whether --json was given. Bad usage and a request for help both raise."""
    given = dict(_parser(name).make_context(name, words, help_option_names=[]).params)
    as_json = given.pop("as_json")
    # Typer gives a command None for a list that was left out; its context holds an empty tuple.
    given = {key: list(value) or None if isinstance(value, tuple | list) else value for key, value in given.items()}
    arguments = _arguments(TOOLS[name], given)
    validated(TOOLS[name], arguments)
    return arguments, as_json


@cache
def _parser(name: str) -> Any:
    alone = typer.Typer(add_completion=False)
    alone.command(cls=_ToolCommand)(_command(TOOLS[name]))
    return typer.main.get_command(alone)


def _command(tool: Tool) -> Callable[..., None]:
    def command(as_json: bool, **given: Any) -> None:
        try:
            arguments = _arguments(tool, given)
            validated(tool, arguments)
        except BadArguments as error:
            output.finish({"error": str(error)}, as_json, output.BAD_USAGE)
        session = Session()
        try:
            with output.progress_bar() as progress:
                reply = run(session, tool.name, arguments, progress=progress)
            if tool.needs_setup and reply.get("needs_setup"):
                gap = reply["gaps"][0]
                output.finish(reply if as_json else {"error": f"{gap['cost']} {gap['fix']}"}, as_json, output.FAILED)
            output.finish(reply, as_json)
        finally:
            session.close()  # after printing: it may spend a moment on recall counts

    parameters = [_parameter(parameter, tool) for parameter in tool.parameters]
    if tool.name in _ALSO_POSITIONAL:
        argument = typer.Argument(metavar=f"[{_ALSO_POSITIONAL[tool.name].upper()}]", help="The same as the option.")
        parameters.append(_keyword(_POSITIONAL, Annotated[str | None, argument], None))
    parameters.append(_keyword("as_json", output.AsJson, False))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _arguments(tool: Tool, given: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: _unmarked(value) for name, value in given.items() if value is not None}
    if (positional := arguments.pop(_POSITIONAL, None)) is not None:
        name = _ALSO_POSITIONAL[tool.name]
        if arguments.setdefault(name, positional) != positional:
            raise BadArguments(f"{name} was given twice. Give it as the argument or as the option.")
    if "tags" in arguments:
        arguments["tags"] = ",".join(arguments["tags"])
    if arguments.get("content") == "-":
        try:
            arguments["content"] = sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n").strip()
        except UnicodeDecodeError:
            raise BadArguments("Standard input is not UTF-8 text. Convert it, for example with iconv.") from None
    return arguments


def _unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unmarked, value))
    return value.removeprefix(_TEXT_MARK) if isinstance(value, str) else value


def _parameter(parameter: inspect.Parameter, tool: Tool) -> inspect.Parameter:
    field = tool.arguments.model_fields[parameter.name]
    described = f"{field.description}; - reads standard input" if parameter.name == "content" else field.description
    if field.is_required():
        return _keyword(parameter.name, Annotated[str, typer.Argument(help=described)], parameter.empty)
    flag = "--" + parameter.name.replace("_", "-")
    kind, names = list[str] if parameter.name == "tags" else _command_line_type(field.annotation), [flag]
    if kind is bool and field.default is not False:
        names = [f"{flag}/--no-{flag[2:]}"]
    if kind == list[str] and flag.endswith("s"):
        names.append(flag.removesuffix("s"))  # given once for each: --ask A --ask B
    shown = str(field.default) if field.default and kind is not bool else False
    option = typer.Option(*names, help=described, show_default=shown)
    return _keyword(parameter.name, Annotated[kind | None, option], None)  # None leaves the tool's default in force


def _command_line_type(annotation: Any) -> Any:
    members = [member for member in get_args(annotation) if member is not type(None)]
    if get_origin(annotation) is Literal:
        return Literal[tuple(filter(None, members))]
    if get_origin(annotation) is Sequence:
        return list[str]
    return _command_line_type(members[0]) if members else annotation


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
