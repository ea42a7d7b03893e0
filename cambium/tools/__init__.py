"""This package holds the tools, and the one way in which every front runs them."""

import logging
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from pydantic import ValidationError

from cambium.base import limits
from cambium.base.errors import BadArguments, CambiumError, Refusal
from cambium.base.text import encodable, one_line
from cambium.runtime.call import Call, Progress, no_progress
from cambium.runtime.session import Session
from cambium.tools.registry import TOOLS, Tool

__all__ = ["TOOLS", "answer", "attempt", "dispatch", "explained", "run", "validated"]

# Importing a module registers its tools; this is the order in which they are listed.
for _module in (
    "recall",
    "capture",
    "corrections",
    "learning",
    "trust",
    "promote",
    "review",
    "reports",
    "sources",
    "status",
    "setup",
):
    import_module(f"{__name__}.{_module}")

_log = logging.getLogger(__name__)


def run(
    session: Session,
    name: str,
    arguments: Mapping[str, Any],
    *,
    agent: str = "",
    progress: Progress = no_progress,
    writable: bool = True,
) -> dict[str, Any]:
    """Return the tool's reply, which has the key `error` if it failed. It never raises."""
    return answer(Call(session, agent, progress, writable), lambda call: dispatch(call, name, arguments))


def answer(call: Call, work: Callable[[Call], Mapping[str, object]]) -> dict[str, Any]:
    """Return a copy of the reply of `attempt` that shares nothing with the stores, and that UTF-8 can carry."""
    return dict(encodable(attempt(call, work)))


def attempt(call: Call, work: Callable[[Call], Mapping[str, object]]) -> dict[str, Any]:
    """Return what `work` returns, with the call's warnings. What it raises becomes a reply, and `call.failure`."""
    try:
        reply = work(call)
    except Refusal as refusal:
        call.failure, reply = refusal, refusal.reply()
    except Exception as error:
        call.failure = error
        return {"error": explained(error)}
    call.warn(*call.session.take_warnings())
    return {**reply, "warnings": call.warnings}


def explained(error: Exception) -> str:
    """Return what a caller is told of a failure, and log it if it was unexpected."""
    if isinstance(error, CambiumError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check free space and permissions, then try again."
    _log.error("A call failed", exc_info=error)
    return f"The call failed unexpectedly ({type(error).__name__}). See the log, and run `cambium doctor`."


def dispatch(call: Call, name: str, arguments: Mapping[str, Any]) -> Mapping[str, object]:
    if name not in TOOLS:
        raise CambiumError(f"There is no tool named {one_line(name, 60)!r}. The tools are: {', '.join(TOOLS)}.")
    tool = TOOLS[name]
    if tool.needs_setup and call.session.state().space is None:
        return TOOLS["status"].function(call)
    given = validated(tool, arguments)
    # A pasted id often brings a space along, but an id is any string, so an exact match comes first.
    if (item_id := given.get("item_id", "")) != item_id.strip() and not call.space.catalog().get(item_id):
        given["item_id"] = item_id.strip()
    return tool.function(call, **given)


def validated(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    if limits.nests_too_deep(dict(arguments)):
        raise BadArguments(f"The arguments nest deeper than the limit of {limits.JSON_DEPTH}.")
    # Models often send null for an argument that they mean to leave out.
    given = {name: encodable(value) for name, value in arguments.items() if value is not None}
    try:
        return vars(tool.arguments.model_validate(given))
    except ValidationError as error:
        faults = {one_line(str(fault["loc"][0]), 60): fault["msg"] for fault in error.errors()[:5]}
        described = "; ".join(f"{name}: {message}" for name, message in faults.items())
        takes = ", ".join(parameter.name for parameter in tool.parameters) or "no arguments"
        raise BadArguments(f"Bad arguments. {described}. {tool.name} takes {takes}.") from None
