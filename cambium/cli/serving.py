"""The command that runs the MCP server."""

import typer

commands = typer.Typer()


@commands.command()
def serve() -> None:
    """Speak MCP on standard input and output."""
    from cambium import mcp_stdio

    mcp_stdio.main()
