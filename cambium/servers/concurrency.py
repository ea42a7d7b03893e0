"""Worker threads for each kind of call, so that calls which wait on a remote hold up none of another kind."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from anyio import CapacityLimiter

if TYPE_CHECKING:
    from cambium.tools.registry import Tool

# More searches at once would only contend for the interpreter.
LANES = {"recall": 4, "reader": 8, "local": 4, "remote": 8}


class Lanes:
    def __init__(self, *, writable: bool) -> None:
        self._writable = writable
        self._threads = {lane: CapacityLimiter(threads) for lane, threads in LANES.items()}

    def threads_for(self, tool: "Tool", arguments: Mapping[str, object]) -> CapacityLimiter:
        if tool.access == "read":
            return self._threads["recall" if tool.name == "recall" else "reader"]
        only_adds = tool.name in ("capture", "record_need") and not arguments.get("supersedes")
        only_renders = tool.name == "export_markdown" and arguments.get("scope") in ("local", "team", "all")
        return self._threads["local" if only_adds or only_renders or not self._writable else "remote"]
