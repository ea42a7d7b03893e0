"""This measures what a hook's process costs beside a running server, as a ratio to `python -c pass`."""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path
from statistics import median

from mcp import Client, StdioServerParameters

from benchmarks import datasets
from benchmarks.datasets import TEST_PROJECTS
from benchmarks.hooks.replay import Input, ordinary
from benchmarks.scratch import Scratch
from cambium.runtime.call import Call
from cambium.servers.ipc import wire

_PROGRAMS = Path(sys.executable).parent
_START_SECONDS = 120


async def measure(scratch: Scratch, rounds: int) -> dict[str, float]:
    scratch.hold(datasets.pooled("all", map(datasets.project, TEST_PROJECTS)).items)
    clone, environment = Call(scratch.session).space.home.path.parent, scratch.session.environment
    (clone / "app.py").touch()
    read: Input = "tool", {"tool_name": "Read", "tool_input": {"file_path": "app.py"}}
    passed: Input = "tool", {"tool_name": "Bash", "tool_input": {"command": "make"}}
    inputs = {kind: given[:: -max(1, len(given) // rounds)][:rounds] for kind, given in ordinary().items()}
    inputs |= {"files": [read] * rounds, "commands that pass": [passed] * rounds}

    def seconds(command: list[str], stdin: str = "") -> float:
        began = time.perf_counter()
        subprocess.run(command, input=stdin.encode(), cwd=clone, env=environment, capture_output=True, check=True)
        return time.perf_counter() - began

    def ratio(listed: list[Input]) -> float:
        hooks, bare = [], []
        for event, fields in listed:
            payload = json.dumps(fields | {"session_id": uuid.uuid4().hex, "cwd": str(clone)})
            hooks.append(seconds([str(_PROGRAMS / "cambium"), "hook", event], payload))
            bare.append(seconds([sys.executable, "-c", "pass"]))
        return median(hooks) / median(bare)

    server = StdioServerParameters(command=str(_PROGRAMS / "cambium-mcp"), cwd=clone, env=environment)
    async with Client(server) as client:
        await client.call_tool("capture", {"content": "The app has no entry point yet", "files": ["app.py"]})
        sockets = f"{wire.prefix(os.path.realpath(clone))}*"
        deadline = time.monotonic() + _START_SECONDS
        while True:
            await client.call_tool("recall", {"query": "entry point"})
            if any(Path(wire.folder()).glob(sockets)):
                break
            assert time.monotonic() < deadline, "The server opened no socket."
        return {kind: ratio(listed) for kind, listed in inputs.items()}
