"""These commands run the MCP server and the review page."""

import os
from contextlib import closing, suppress
from typing import Annotated, Literal

import typer

from cambium.base import process
from cambium.base.errors import CambiumError
from cambium.cli.library import reply_of
from cambium.cli.output import finish
from cambium.runtime.session import Session
from cambium_system.background import outlive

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


@commands.command()
def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The port; 0 takes a free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Open the review page, to search, endorse, promote and retire knowledge in a browser."""
    from cambium.servers.ui.server import ReviewServer

    process.keep_little_spare_memory()
    # Like any command, it may act as git's user. Like a server, it must not wait long for the model.
    person = reply_of(lambda call: {"agent": call.agent})
    if "error" in person:
        finish(person, as_json=False)
    session = Session(serving=True, default_agent=person["agent"])
    try:
        server = ReviewServer(session, port)
    except CambiumError as error:
        finish({"error": str(error)}, as_json=False)
    with suppress(KeyboardInterrupt), closing(session):
        print(f"The review page is at {server.url}", flush=True)
        print("Keep the link to yourself: whoever has it acts as you. Press Ctrl+C to stop.", flush=True)
        if space := session.state().space:
            space.background.start("warm-up", space.warm_up)
        if not no_browser:
            outlive("webbrowser", server.url)
        server.run()
