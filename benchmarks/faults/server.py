"""One server process. The SDK's client hides its process, so this speaks the protocol's lines itself."""

import json
import resource
import select
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

Reply = dict[str, Any]
_HANG_SECONDS = 300


class ServerLost(Exception):
    """It died or hung without being killed."""


class Server:
    def __init__(self, folder: Path, environment: Mapping[str, str], log: Callable[[str], None]) -> None:
        pipe = subprocess.PIPE  # for the log too, which a full disk would otherwise silence
        command = Path(sys.executable).with_name("cambium-mcp")
        self._process = subprocess.Popen(command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=pipe)
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._requests, self._replies, errors = self._process.stdin, self._process.stdout, self._process.stderr
        self._logger = threading.Thread(target=lambda: log(errors.read().decode(errors="replace")), daemon=True)
        self._logger.start()
        self._sent = 0
        client = {"name": "fault-run", "version": "1"}
        self._request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self._send({"method": "notifications/initialized"})

    def call(self, tool: str, /, **arguments: Any) -> Reply:
        reply: Reply = self._request("tools/call", {"name": tool, "arguments": arguments})["structuredContent"]
        return reply

    def kill_during(self, tool: str, arguments: Mapping[str, Any], delay: float, *, with_git: bool) -> Reply | None:
        """Send a call, and SIGKILL after `delay` seconds. The reply, if it got out in time."""
        self._send({"id": 0, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
        select.select([self._replies], [], [], delay)
        children = psutil.Process(self._process.pid).children() if with_git else []
        self._process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        line = self._replies.readline()
        self.close()
        return json.loads(line)["result"]["structuredContent"] if line.endswith(b"\n") else None

    def limit_files(self, size: int | None) -> None:
        """Make every write past `size` bytes of a file fail, here and in the git that it starts. None lifts it."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                ceiling = resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE)[1]
                resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (ceiling if size is None else size, ceiling))

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._requests.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(30)
        self._process.kill()
        self._logger.join()
        self._process.__exit__(None, None, None)

    def _request(self, method: str, params: Mapping[str, Any]) -> Reply:
        self._sent += 1
        self._send({"id": self._sent, "method": method, "params": params})
        if not select.select([self._replies], [], [], _HANG_SECONDS)[0]:
            raise ServerLost(f"no reply to {params} in {_HANG_SECONDS} seconds")
        if not (line := self._replies.readline()):
            raise ServerLost(f"exit status {self._process.wait()} during {params}")
        result: Reply = json.loads(line)["result"]
        return result

    def _send(self, message: Mapping[str, Any]) -> None:
        try:
            self._requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._requests.flush()
        except BrokenPipeError:
            raise ServerLost(f"exit status {self._process.wait()} while idle") from None
