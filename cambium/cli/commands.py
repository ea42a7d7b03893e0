"""This gathers the subcommands of `cambium`."""

from typing import Annotated

import typer

from cambium.cli import agents, enriching, maintenance, quality, serving
from cambium.cli.tool_commands import add_tool_commands
from cambium.version import __version__

app = typer.Typer(
    name="cambium",
    help="Knowledge recall for coding agents and KB bots.",
    epilog="Exit codes: 0 done, 1 failed or refused, 2 bad usage, 3 no confident match.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
add_tool_commands(app)
for module in (agents, serving, enriching, maintenance, quality):
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cambium {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Holds the options that come before a subcommand."""
