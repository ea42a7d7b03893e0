"""These are the jobs that a running server does for commands and hooks."""

import io
import time
from typing import Any

from cambium.base.errors import CambiumError
from cambium.runtime.call import Call
from cambium.tools import run

_USUAL_COLUMNS = 80
_FETCH_SECONDS = 2.0


class _Stream(io.StringIO):
    """This stands for the client's standard output or error."""

    def __init__(self, is_terminal: bool) -> None:
        super().__init__()
        self._is_terminal = is_terminal

    def isatty(self) -> bool:
        return self._is_terminal


def do(call: Call, job: dict[str, Any], environment: dict[str, str]) -> object:
    """Return the answer, or None to leave the job to the client."""
    if job["job"] == "recall":
        return _recall(call, job, environment)
    from cambium.agents.hooks import answering

    if job["job"] == "primer":
        _wait_for_fetches(call)
    try:
        return answering.answer(call, job)
    except CambiumError:
        return []  # the hook would fail in the same way, only later


def _wait_for_fetches(call: Call) -> None:
    """A command, unlike a server, waits a little for a fetch that is due."""
    if call.space.settings.sync_seconds:
        for fetch in call.space.syncer.start_due():
            fetch.join(max(0.0, fetch.began + _FETCH_SECONDS - time.monotonic()))


def _recall(call: Call, job: dict[str, Any], environment: dict[str, str]) -> dict[str, object] | None:
    if call.space.settings.judge_threads:
        return None  # a command that gave up waiting would pay for the judge a second time
    # Late: most servers never print for a terminal.
    from rich.console import Console

    from cambium.cli import output, tool_commands

    try:
        arguments, as_json = tool_commands.parsed("recall", job["words"])
    except Exception:
        return None  # the command itself gives help, and says what is wrong with its usage
    _wait_for_fetches(call)
    reply = run(call.session, "recall", arguments, agent=call.agent)
    streams = [_Stream(is_terminal) for is_terminal in job["terminals"]]
    environment = environment | {"COLUMNS": str(job["columns"] or _USUAL_COLUMNS)}
    output.show(reply, as_json, *(Console(file=stream, highlight=False, _environ=environment) for stream in streams))
    return {"out": streams[0].getvalue(), "err": streams[1].getvalue(), "code": output.exit_code(reply)}
