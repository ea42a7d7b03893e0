"""This is the command that opens the review page."""

from contextlib import closing, suppress
from typing import Annotated

import typer

from cambium.base import process
from cambium.base.errors import CambiumError
from cambium.cli.library import reply_of
from cambium.cli.output import finish
from cambium.runtime.session import Session
from cambium_system.background import outlive

commands = typer.Typer()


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
