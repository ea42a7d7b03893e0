"""Replies for a person at a terminal, or as JSON, and the exit code that goes with each."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

import typer
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from cambium.text import one_line
from cambium.tools.registry import Progress

DONE, FAILED, BAD_USAGE, NO_MATCH = 0, 1, 2, 3
AsJson = Annotated[bool, typer.Option("--json", help="Print the reply as JSON.")]

_REFUSED = ("not_eligible", "not_generalized")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # stored text must not steer the terminal
_ITEM_COLUMNS = ("id", "scope", "kind", "content")
_WIDEST_TABLE = 6


def finish(reply: Mapping[str, Any], as_json: bool, code: int | None = None) -> NoReturn:
    """Print a reply and exit."""
    if as_json:
        print(json.dumps(reply, indent=2))
    elif "error" in reply:
        console(stderr=True).print(plain(f"Error: {reply['error']}", "red"), soft_wrap=True)
    else:
        _print_readable(reply)
        for line in reply.get("warnings", ()):
            console(stderr=True).print(plain(f"Warning: {line}", "yellow"), soft_wrap=True)
    raise typer.Exit(exit_code(reply) if code is None else code)


def exit_code(reply: Mapping[str, Any]) -> int:
    refused = reply.get("status") in _REFUSED or (reply.get("refused") and not reply.get("items"))
    if "error" in reply or refused:
        return FAILED
    return NO_MATCH if reply.get("no_confident_match") else DONE


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, highlight=False)


def plain(value: object, style: str = "") -> Text:
    """Text that rich will not read as markup."""
    return Text(_CONTROL.sub("\ufffd", str(value).replace("\r\n", "\n")), style)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line for each step and each tenth, on standard error."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = ProgressBar(*columns, console=console(stderr=True), transient=True)
    task = bar.add_task("")
    said: set[tuple[str, int]] = set()

    def report(done: int, total: int, step: str) -> None:
        if bar.console.is_terminal:
            bar.start()
            bar.update(task, completed=done, total=total or None, description=one_line(step, 70))
        elif (step, tenth := 10 * done // max(total, 1)) not in said:
            said.add((step, tenth))
            print(f"{step}: {done}/{total}" if total else step, file=sys.stderr)

    try:
        yield report
    finally:
        if bar.console.is_terminal:
            bar.stop()


def _print_readable(reply: Mapping[str, Any]) -> None:
    if "no_confident_match" in reply:
        _print_recall(reply)
    elif "markdown" in reply:
        print(_CONTROL.sub("\ufffd", reply["markdown"]))
        _print_fields({key: reply[key] for key in ("status", "pr_url") if key in reply}, console(stderr=True))
    else:
        _print_fields({key: value for key, value in reply.items() if key != "warnings"}, console())


def _print_recall(reply: Mapping[str, Any]) -> None:
    out = console()
    if reply["no_confident_match"]:
        out.print(plain("No confident match.", "bold"))
    for hit in reply["results"]:
        out.print(plain(f"{hit['relevance']:.2f}  {hit['id']}  {hit['scope']}  {hit['kind']}", "bold green"))
        out.print(Padding(plain(hit["content"]), (0, 0, 0, 6), expand=False))
        details = ("why", "example", "valid_while", "endorsed_as", "explanation")
        _print_fields({key: hit[key] for key in details if hit.get(key)}, out, 6)
    if reply["weak_matches"]:
        out.print(plain("Weak matches (leads to check, not facts):", "dim"))
    for hit in reply["weak_matches"]:
        out.print(plain(f"{hit['relevance']:.2f}  {hit['id']}  {one_line(hit['content'], 60)}", "dim"))
        _print_fields({key: hit[key] for key in ("explanation",) if key in hit}, out, 6)
    if "threshold" in reply:
        out.print(plain(f"Threshold {reply['threshold']:.2f}, {reply['retrieval']} retrieval.", "dim"))


def _print_fields(fields: Mapping[str, Any], out: Console, indent: int = 0) -> None:
    for key, value in fields.items():
        label = plain(f"{key.replace('_', ' ')}: ", "cyan")
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            out.print(Padding(label, (0, 0, 0, indent), expand=False))
            out.print(Padding(_table(value), (0, 0, 0, indent), expand=False))
        elif isinstance(value, dict) and any(isinstance(member, dict | list) for member in value.values()):
            out.print(Padding(label, (0, 0, 0, indent), expand=False))
            _print_fields(value, out, indent + 2)
        elif value != "":
            out.print(Padding(label + plain(_inline(value)), (0, 0, 0, indent), expand=False))


def _table(rows: Sequence[Mapping[str, Any]]) -> Table:
    columns = list(dict.fromkeys(key for row in rows for key in row if row[key] not in ("", None, [], {})))
    if len(columns) > _WIDEST_TABLE and "content" in columns:
        wanted = (*_ITEM_COLUMNS, "days_since_verified", "valid_while", "project_local_signals")
        columns = [key for key in wanted if key in columns]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for key in columns:
        table.add_column(plain(key.replace("_", " ")), overflow="fold", min_width=10 if key == "id" else None)
    for row in rows:
        table.add_row(*(plain(one_line(_inline(row.get(key, "")), 300)) for key in columns))
    return table


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_inline(member)}" for key, member in value.items() if member != "") or "none"
    if isinstance(value, list):
        return "; ".join(map(_inline, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else str(value)
