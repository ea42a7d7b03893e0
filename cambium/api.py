"""Cambium as a Python library."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any, Self

from cambium.base.errors import CambiumError


class Cambium:
    """The tools of one project, with the names, arguments and replies that they have over MCP.

    `project` is any folder in the clone; by default the working folder. `settings` go by their variable names, and
    win over the environment. Safe to share between threads.
    """

    def __init__(self, project: str | PathLike[str] | None = None, settings: Mapping[str, str] | None = None) -> None:
        from cambium.runtime.session import Session  # late, so that importing the package stays cheap for the handshake

        named = {} if project is None else {"CAMBIUM_REPO": fspath(project)}
        self._session = Session(overrides={**(settings or {}), **named})

    def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """The tool's reply. Raises CambiumError where MCP would give an error."""
        from cambium.tools import run

        reply = run(self._session, tool, arguments)
        if "error" in reply:
            raise CambiumError(reply["error"])
        return reply

    def close(self) -> None:
        """Stop background work and write outstanding recall counts."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
