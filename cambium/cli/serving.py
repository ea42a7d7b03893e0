"""This is the command that runs the MCP server."""

import os
from typing import Annotated, Literal

import typer

from cambium.base import process
from cambium.base.errors import CambiumError
from cambium.cli.output import finish

_LOOPBACK = "127.0.0.1"
_PORT = 8765

commands = typer.Typer()


@commands.command()
def serve(
    http: Annotated[bool, typer.Option("--http", help="Serve streamable HTTP at /mcp instead.")] = False,
    host: Annotated[
        str | None,
        typer.Option(help=f"The address to listen on; {_LOOPBACK} by default. Others need CAMBIUM_HTTP_TOKENS."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"The port; {_PORT} by default, and 0 takes a free one.")
    ] = None,
    writable: Annotated[
        bool, typer.Option("--writable", help="Over HTTP, also offer the tools that change items.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, help="Over HTTP, how many processes answer; one a core by default.")
    ] = None,
    tools: Annotated[
        Literal["all", "everyday"] | None, typer.Option(help="Which tools to offer; CAMBIUM_TOOLS by default.")
    ] = None,
) -> None:
    """Speak MCP on standard input and output, or over HTTP."""
    if tools:
        os.environ["CAMBIUM_TOOLS"] = tools
    if http:
        with process.collector_paused():  # which also keeps these modules' pages shared between the workers
            from cambium.servers.http import server

        process.keep_little_spare_memory()
        try:
            server.main(
                _LOOPBACK if host is None else host,
                _PORT if port is None else port,
                writable=writable,
                worker_count=workers,
            )
        except CambiumError as error:
            finish({"error": str(error)}, as_json=False)
    if host is not None or port is not None or writable or workers:
        raise typer.BadParameter("--host, --port, --writable and --workers need --http.")
    from cambium import mcp_stdio

    mcp_stdio.main()
