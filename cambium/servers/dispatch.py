"""The tools that one kind of caller is offered, and how a call of one is run, whatever protocol brought it."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import anyio.to_thread

from cambium.base.errors import BadArguments
from cambium.servers import pages
from cambium.servers.concurrency import Lanes

if TYPE_CHECKING:
    from cambium.runtime.call import Call, Progress
    from cambium.runtime.session import Session
    from cambium.tools.registry import Tool

Work = Callable[[], dict[str, Any]]
Observe = Callable[[str, str, Work], dict[str, Any]]  # wraps a call in its thread, given the tool's name and the agent

# Every tool takes these two. Only those whose reply grows with the store spend a model's tokens on saying so.
_LONG_REPLIES = "recall get_item promote review_promotions stale_report knowledge_gaps export_markdown"
_PAGE = {"type": "integer", "minimum": 1, "description": "Which page of a long reply"}
_FULL = {"type": "boolean", "description": "Do not cut a long reply"}


class Served(NamedTuple):
    reply: dict[str, Any]
    raised: Exception | None = None  # what a reply with an `error` stands for


class Dispatcher:
    def __init__(
        self, session: Callable[[], "Session"], observe: Observe, lanes: Lanes, *, writable: bool = True
    ) -> None:
        self.writable = writable
        self._session = session
        self._observe = observe
        self._lanes = lanes
        self._tools: dict[str, Tool] = {}

    def offers(self, tool: "Tool") -> bool:
        return True

    async def offered(self) -> dict[str, "Tool"]:
        if not self._tools:
            self._tools = await anyio.to_thread.run_sync(self._load)
        return self._tools

    async def serve(self, name: str, arguments: Mapping[str, Any], agent: str, progress: "Progress") -> Served:
        if tool := (await self.offered()).get(name):
            work = partial(self._work, tool, dict(arguments), agent, progress)
            threads = self._lanes.threads_for(tool, arguments)
            return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=threads)
        return self._not_offered(name)

    def _not_offered(self, name: str) -> Served:
        return Served({"error": f"This server has no tool named {name[:60]!r}. It offers: {', '.join(self._tools)}."})

    def _load(self) -> dict[str, "Tool"]:
        self._session()
        from cambium.tools import TOOLS

        return {name: tool for name, tool in TOOLS.items() if self.offers(tool)}

    def _work(self, tool: "Tool", arguments: dict[str, Any], agent: str, progress: "Progress") -> Served:
        from cambium.runtime.call import Call
        from cambium.tools import answer

        page, full = arguments.pop("page", None) or 1, arguments.pop("full", None) in (True, "true")
        if not re.fullmatch(r"[1-9][0-9]{0,8}", str(page)) or (int(page) > 1 and not tool.idempotent):
            fault = BadArguments("Bad arguments. page is a number from 1, for a tool that is safe to call again.")
            return Served({"error": str(fault)}, fault)
        raised = None

        def run(call: Call) -> Mapping[str, object]:
            nonlocal raised
            try:
                return self._run(call, tool, arguments)
            except Exception as error:
                raised = error
                raise

        call = Call(self._session(), agent, progress, self.writable)
        reply = self._screened(self._observe(tool.name, agent, partial(answer, call, run)), arguments)
        return Served(reply if full else pages.page_of(reply, int(page), repeatable=tool.idempotent), raised)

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
