"""This runs `cambium recall` and `cambium hook` without loading the tools, or else leaves them to the full CLI."""

import os
import sys
from contextlib import suppress
from typing import cast, get_args

from cambium.agents.targets import ClientName, Event, Kind
from cambium.servers.ipc.client import request

_RECALL_SECONDS = 30.0


def exit_if_done(command: str, words: list[str]) -> None:
    if command == "recall":
        _recall(words)
    else:
        _hook(words)


def _hook(words: list[str]) -> None:
    """Run the hook, if its arguments are as `install` writes them."""
    options = list(zip(words[1::2], words[2::2], strict=False))
    choices = {"--client": get_args(ClientName), "--without": get_args(Kind)}
    if (
        len(words) % 2
        and words[0] in get_args(Event)
        and all(value in choices.get(name, ()) for name, value in options)
    ):
        from cambium.agents.hooks.running import run_hook

        client = cast(ClientName, dict(options).get("--client", "claude-code"))
        run_hook(cast(Event, words[0]), client, [value for name, value in options if name == "--without"])


def _recall(words: list[str]) -> None:
    if sys.stdout is None or sys.stderr is None:
        return
    terminals = [sys.stdout.isatty(), sys.stderr.isatty()]
    printed = request({"job": "recall", "words": words, "terminals": terminals, "columns": _columns()}, _RECALL_SECONDS)
    if printed is None:
        return
    for stream, text in ((sys.stdout, printed["out"]), (sys.stderr, printed["err"])):
        try:
            print(text, end="", file=stream, flush=True)
        except BrokenPipeError:  # the reader has seen enough, and Python flushes once more at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(printed["code"])


def _columns() -> int:
    """Return the width that rich would find in this process."""
    if (columns := os.environ.get("COLUMNS", "")).isdigit():
        return int(columns)
    for stream in (0, 1, 2):
        with suppress(OSError):
            return os.get_terminal_size(stream).columns
    return 0
