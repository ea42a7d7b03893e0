"""One server process. The SDK's client hides its process, so this speaks the protocol's lines itself."""

import json
import resource
import select
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.faults.forking import Forked

Reply = dict[str, Any]
_HANG_SECONDS = 300


class ServerLost(Exception):
    """It died or hung without being killed."""


class Server:
    def __init__(self, folder: Path, environment: Mapping[str, str], log: Callable[[str], None]) -> None:
        forked = Forked(["cambium-mcp"], folder, environment)
        self._process, self._pid = forked.process, forked.pid
        self._requests, self._replies, self._errors = forked.stdin, forked.stdout, forked.stderr
        self._logger = threading.Thread(target=lambda: log(self._errors.read().decode(errors="replace")))
        self._logger.start()
        self._sent = 0
        client = {"name": "fault-run", "version": "1"}
        self._request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self._send({"method": "notifications/initialized"})

    def call(self, tool: str, /, **arguments: Any) -> Reply:
        reply: Reply = self._request("tools/call", _whole(tool, arguments))["structuredContent"]
        return reply

    def kill_during(self, tool: str, arguments: Mapping[str, Any], delay: float, *, with_git: bool) -> Reply | None:
        """Send a call, and SIGKILL after `delay` seconds. The reply, if it got out in time."""
        self._send({"id": 0, "method": "tools/call", "params": _whole(tool, arguments)})
        select.select([self._replies], [], [], delay)
        children = psutil.Process(self._pid).children() if with_git else []
        self._process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        line = self._replies.readline()
        self.close()
        return json.loads(line)["result"]["structuredContent"] if line.endswith(b"\n") else None

    def limit_files(self, size: int | None) -> None:
        """Make every write past `size` bytes of a file fail, here and in the git that it starts. None lifts it."""
        if self._process.is_alive():
            with suppress(ProcessLookupError):
                ceiling = resource.prlimit(self._pid, resource.RLIMIT_FSIZE)[1]
                resource.prlimit(self._pid, resource.RLIMIT_FSIZE, (ceiling if size is None else size, ceiling))

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._requests.close()
        self._process.join(30)
        self._process.kill()
        self._logger.join()
        self._replies.close()
        self._errors.close()

    def _ending(self) -> int | None:
        self._process.join()
        return self._process.exitcode

    def _request(self, method: str, params: Mapping[str, Any]) -> Reply:
        self._sent += 1
        self._send({"id": self._sent, "method": method, "params": params})
        if not select.select([self._replies], [], [], _HANG_SECONDS)[0]:
            raise ServerLost(f"no reply to {params} in {_HANG_SECONDS} seconds")
        if not (line := self._replies.readline()):
            raise ServerLost(f"exit status {self._ending()} during {params}")
        result: Reply = json.loads(line)["result"]
        return result

    def _send(self, message: Mapping[str, Any]) -> None:
        try:
            self._requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._requests.flush()
        except BrokenPipeError:
            raise ServerLost(f"exit status {self._ending()} while idle") from None


def _whole(tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A reply that was cut short would acknowledge less than was done."""
    return {"name": tool, "arguments": {**arguments, "full": True}}
