"""The product's own programs, as real processes that skip the second of imports which each would otherwise repeat."""

import multiprocessing
import os
import sys
from collections.abc import Mapping
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from subprocess import CompletedProcess
from typing import IO, Any

PRELOADED = "benchmarks.faults.preloaded"
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([PRELOADED])
_MODULES = {"cambium": "cambium.cli.app", "cambium-mcp": "cambium.mcp_stdio"}


class Forked:
    def __init__(self, command: list[str], folder: Path, environment: Mapping[str, str]) -> None:
        """All three streams are pipes, since a full disk would silence a log that went to a file."""
        (its_input, requests), (replies, its_output), (errors, its_errors) = (PROCESSES.Pipe(False) for _ in range(3))
        streams = its_input, its_output, its_errors
        self.process = PROCESSES.Process(target=_run, args=(command, folder, dict(environment), streams))
        self.process.start()
        for stream in streams:
            stream.close()
        assert self.process.pid is not None
        self.pid = self.process.pid
        self.stdin, self.stdout, self.stderr = _file(requests, "wb"), _file(replies, "rb"), _file(errors, "rb")


def run_command(words: list[str], folder: Path, environment: Mapping[str, str]) -> CompletedProcess[str]:
    """`cambium`, for commands that log less than a pipe holds."""
    forked = Forked(["cambium", *words], folder, environment)
    with forked.stdin, forked.stdout, forked.stderr:
        printed, log = (stream.read().decode(errors="replace") for stream in (forked.stdout, forked.stderr))
    forked.process.join()
    return CompletedProcess(words, forked.process.exitcode or 0, printed, log)


def _file(end: Connection, mode: str) -> IO[Any]:
    with end:
        return os.fdopen(os.dup(end.fileno()), mode)


def _run(command: list[str], folder: Path, environment: dict[str, str], streams: tuple[Connection, ...]) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdin = os.fdopen(0, encoding="utf-8", closefd=False)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", 1, encoding="utf-8", closefd=False) for number in (1, 2))
    sys.argv = command
    sys.dont_write_bytecode = True  # under a file limit, Python would leave truncated bytecode in the installation
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    import_module(_MODULES[command[0]]).main()
