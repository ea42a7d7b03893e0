"""A subcommand for each tool, made from the tool's own signature."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from cambium.cli import output
from cambium.session import Session
from cambium.tools import TOOLS, run
from cambium.tools.registry import Tool

# Optional in the tool, but what the command is about: `cambium promote k-1a2b3c4d`.
_ALSO_POSITIONAL = {"promote": "item_id", "export_markdown": "scope"}
_POSITIONAL = "positional"


def add_tool_commands(app: typer.Typer) -> None:
    for tool in TOOLS.values():
        app.command(tool.name.replace("_", "-"), help=tool.description, rich_help_panel="Tools")(_command(tool))


def _command(tool: Tool) -> Callable[..., None]:
    def command(as_json: bool, **given: Any) -> None:
        if (positional := given.pop(_POSITIONAL, None)) is not None:
            given[_ALSO_POSITIONAL[tool.name]] = positional
        session = Session()
        try:
            with output.progress_bar() as progress:
                reply = run(session, tool.name, given, progress=progress)
            unconfigured = tool.needs_setup and reply.get("needs_setup")
            output.finish(reply, as_json, output.FAILED if unconfigured else None)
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


def _parameter(parameter: inspect.Parameter, tool: Tool) -> inspect.Parameter:
    field = tool.arguments.model_fields[parameter.name]
    if field.is_required():
        return _keyword(parameter.name, Annotated[str, typer.Argument(help=field.description)], parameter.empty)
    flag = "--" + parameter.name.replace("_", "-")
    kind, names = _command_line_type(field.annotation), [flag]
    if kind is bool and field.default is not False:
        names = [f"{flag}/--no-{flag[2:]}"]
    if kind == list[str]:
        names.append(flag.removesuffix("s"))  # given once for each: --ask A --ask B
    shown = str(field.default) if field.default and kind is not bool else False
    option = typer.Option(*names, help=field.description, show_default=shown)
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
