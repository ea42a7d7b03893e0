"""This prints a reply, for a person at a terminal or as JSON, and gives the exit code that goes with it."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

import typer
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar
from rich.text import Text

from cambium.base.text import one_line
from cambium.cli.readable import Line, plain, printable, reply_lines
from cambium.runtime.call import Progress

__all__ = ["BAD_USAGE", "DONE", "FAILED", "NO_MATCH", "AsJson", "console", "finish", "plain", "progress_bar"]

DONE, FAILED, BAD_USAGE, NO_MATCH = 0, 1, 2, 3
AsJson = Annotated[bool, typer.Option("--json", help="Print the reply as JSON.")]

_REFUSED = ("not_eligible", "not_generalized", "conflict")
_NARROWEST_TEXT = 20


def finish(reply: Mapping[str, Any], as_json: bool, code: int | None = None) -> NoReturn:
    """Print a reply and exit."""
    show(reply, as_json, console(), console(stderr=True))
    raise typer.Exit(exit_code(reply) if code is None else code)


def show(reply: Mapping[str, Any], as_json: bool, out: Console, err: Console) -> None:
    if as_json:
        _write(out, json.dumps(reply, indent=2) + "\n")
    elif "error" in reply:
        _notify(err, f"Error: {reply['error']}", "red")
    else:
        _print_readable(reply, out, err)
        for line in reply.get("warnings", ()):
            _notify(err, f"Warning: {line}", "yellow")


def exit_code(reply: Mapping[str, Any]) -> int:
    refused = reply.get("status") in _REFUSED or (reply.get("refused") and not reply.get("items"))
    if "error" in reply or refused:
        return FAILED
    return NO_MATCH if reply.get("no_confident_match") else DONE


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, highlight=False)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show progress on standard error: as a bar on a terminal, and elsewhere as a line for each tenth of a step."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bar = ProgressBar(*columns, console=console(stderr=True), transient=True)
    task = bar.add_task("")
    said: set[tuple[str, int]] = set()

    def report(done: int, total: int, step: str) -> None:
        if bar.console.is_terminal:
            bar.start()
            bar.update(task, completed=done, total=total or None, description=one_line(step, 70))
        elif (step, tenth := 10 * done // max(total, 1)) not in said:
            said.add((step, tenth))
            print(f"{step}: {100 * done // total}%" if total else step, file=sys.stderr)

    try:
        yield report
    finally:
        if bar.console.is_terminal:
            bar.stop()


def _print_readable(reply: Mapping[str, Any], out: Console, err: Console) -> None:
    if "markdown" in reply:  # alone on standard output, so that it can be sent to a file
        _write(out, printable(reply["markdown"]))
        if reply["published"] or reply.get("pr_url"):
            _notify(err, "Published." if reply["published"] else f"Proposed in {reply['pr_url']}")
        return
    width = out.width if out.file.isatty() else None
    with out.capture() as captured:
        out.print(Text("\n").join(_wrapped(reply_lines(reply, width), out, width)), soft_wrap=True)
    _write(out, captured.get())


def _wrapped(lines: Iterable[Line], out: Console, width: int | None) -> Iterator[Text]:
    for lead, body, wraps in lines:
        under = Text(" " * lead.cell_len)
        parts = body.wrap(out, max(width - lead.cell_len, _NARROWEST_TEXT)) if width and wraps else body.split()
        for number, part in enumerate(parts):
            line = Text.assemble(under if number else lead, part)
            line.rstrip()
            yield line


def _write(out: Console, text: str) -> None:
    try:
        print(text, end="", file=out.file, flush=True)
    except BrokenPipeError:
        # The reader has seen enough, which is no failure. Python flushes once more at exit, so that must succeed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _notify(err: Console, message: str, style: str = "") -> None:
    err.print(plain(message, style), soft_wrap=True)
