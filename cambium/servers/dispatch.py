"""This decides which tools a caller is offered, and runs a call of one on a thread, whatever protocol brought it."""

import asyncio
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pydantic_core import PydanticSerializationError, to_json

from cambium.base.errors import BadArguments, CambiumError, NotFound
from cambium.base.text import encodable
from cambium.servers import pages
from cambium_system.background import Background

if TYPE_CHECKING:
    from cambium.runtime.call import Call, Progress
    from cambium.runtime.session import Session
    from cambium.tools.registry import Tool

T = TypeVar("T")
Work = Callable[[], dict[str, Any]]
Observe = Callable[[str, str, Work], dict[str, Any]]  # wraps a call in its thread, given the tool's name and the agent

# More searches at once would only contend for the interpreter.
THREADS = {"recall": 4, "reader": 8, "local": 4, "remote": 8}
EVERYDAY = ("recall", "get_item", "capture", "feedback", "session_primer", "status")

# Every tool takes these two. Only those whose reply grows with the store spend a model's tokens on saying so.
_LONG_REPLIES = "recall get_item promote review_promotions stale_report knowledge_gaps export_markdown"
_PAGE = {"type": "integer", "minimum": 1, "description": "Which page of a long reply"}
_FULL = {"type": "boolean", "description": "Do not cut a long reply"}


class Served(NamedTuple):
    """This is a tool's reply, ready to be sent."""

    reply: dict[str, Any]
    json: bytes
    failure: Exception | None  # what the tool raised, if anything


class Pools:
    """Each kind of call has its own threads, so that calls which wait for a remote or a judge hold up no others."""

    def __init__(self) -> None:
        self.threads = dict(THREADS)
        self._background = Background()  # never closed, since a server does not wait for calls that a remote holds up

    def start(self, kind: str, work: Callable[[], None]) -> None:
        self._background.submit(kind, self.threads[kind], work)

    async def run(self, kind: str, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._background.submit(kind, self.threads[kind], work))


class Dispatcher:
    """This runs calls for the callers who have one kind of access."""

    def __init__(
        self, session: Callable[[], "Session"], observe: Observe, pools: Pools, *, writable: bool = True
    ) -> None:
        self.writable = writable
        self.tools: dict[str, Tool] = {}  # empty until `offered` has loaded them
        self.pools = pools
        self._session = session
        self._observe = observe

    def offers(self, tool: "Tool") -> bool:
        return True

    async def offered(self) -> dict[str, "Tool"]:
        if not self.tools:
            self.tools = await self.pools.run("reader", self._load)
        return self.tools

    async def serve(self, tool: "Tool", arguments: Mapping[str, Any], agent: str, progress: "Progress") -> Served:
        return await self.pools.run(
            self.pool_for(tool, arguments), partial(self.call, tool, arguments, agent, progress)
        )

    def pool_for(self, tool: "Tool", arguments: Mapping[str, Any]) -> str:
        if tool.access == "read":
            return "recall" if tool.name == "recall" else "reader"
        only_adds = tool.name in ("capture", "record_need") and not arguments.get("supersedes")
        only_renders = tool.name == "export_markdown" and arguments.get("scope") in ("local", "team", "all")
        return "local" if only_adds or only_renders or not self.writable else "remote"

    def call(self, tool: "Tool", given: Mapping[str, Any], agent: str, progress: "Progress") -> Served:
        """Run the tool on this thread. It never raises, so that no caller is left without a response."""
        from cambium.tools import explained

        try:
            return self._call(tool, given, agent, progress)
        except Exception as error:
            return _served({"error": explained(error)}, error)

    def _call(self, tool: "Tool", given: Mapping[str, Any], agent: str, progress: "Progress") -> Served:
        from cambium.runtime.call import Call
        from cambium.tools import attempt

        arguments = dict(given)
        page, full = arguments.pop("page", None) or 1, arguments.pop("full", None) in (True, "true")
        if page != 1 and not (re.fullmatch(r"[1-9][0-9]{0,8}", str(page)) and (tool.idempotent or page == "1")):
            raise BadArguments("Bad arguments. page is a number from 1, for a tool that is safe to call again.")
        call = Call(self._session(), agent, progress, self.writable)
        reply = self._observe(tool.name, agent, lambda: attempt(call, lambda call: self._run(call, tool, arguments)))
        reply = self._screened(reply, arguments)
        whole = _served(reply, call.failure)
        if full or (page == 1 and len(whole.json) <= pages.MOST_CHARACTERS):
            return whole
        return _served(pages.page_of(whole.reply, int(page), repeatable=tool.idempotent), call.failure)

    def why_not_offered(self, name: str) -> CambiumError:
        return NotFound(f"This server has no tool named {name[:60]!r}. It offers: {', '.join(self.tools)}.")

    def _load(self) -> dict[str, "Tool"]:
        configuration = self._session().state().configuration
        from cambium.tools import TOOLS

        tools = {name: tool for name, tool in TOOLS.items() if self.offers(tool)}
        if configuration is None:
            return tools
        settings = configuration.settings
        # The judge lets no more recalls than that wait for it, so the other threads are always free.
        self.pools.threads["recall"] = THREADS["recall"] + settings.judge_threads
        if settings.tools == "everyday":
            # A caller who cannot capture an answer says what is missing instead.
            names = EVERYDAY if "capture" in tools else (*EVERYDAY, "record_need")
            return {name: tool for name, tool in tools.items() if name in names}
        return tools

    def _run(self, call: "Call", tool: "Tool", arguments: Mapping[str, Any]) -> Mapping[str, object]:
        from cambium.tools import dispatch

        return dispatch(call, tool.name, arguments)

    def _screened(self, reply: dict[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
        return reply


def input_schema(tool: "Tool") -> dict[str, Any]:
    schema = tool.input_schema
    if tool.name not in _LONG_REPLIES.split():
        return schema
    paging = {"page": _PAGE, "full": _FULL} if tool.idempotent else {"full": _FULL}
    return schema | {"properties": schema["properties"] | paging}


def _served(reply: dict[str, Any], failure: Exception | None) -> Served:
    """A store that was edited by hand may hold NaN, which is no JSON, or a lone surrogate, which is no UTF-8."""
    try:
        return Served(reply, to_json(reply, inf_nan_mode="null"), failure)
    except (PydanticSerializationError, UnicodeError):
        reply = encodable(reply)
        return Served(reply, to_json(reply, inf_nan_mode="null"), failure)
