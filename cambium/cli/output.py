"""This prints a reply, for a person or as JSON, and gives the exit code that goes with it.

With a width, lines wrap under their own indent. Without one, as in a pipe, each row is one line, whole and unpadded.
"""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, NamedTuple, NoReturn

import typer
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar
from rich.text import Text

from cambium.base import clock
from cambium.base.text import one_line
from cambium.following.citing import citation
from cambium.notes.items import SCOPES
from cambium.runtime.call import Progress

__all__ = ["BAD_USAGE", "DONE", "FAILED", "NO_MATCH", "AsJson", "console", "finish", "plain", "progress_bar"]

DONE, FAILED, BAD_USAGE, NO_MATCH = 0, 1, 2, 3
AsJson = Annotated[bool, typer.Option("--json", help="Print the reply as JSON.")]

_REFUSED = ("not_eligible", "not_generalized", "conflict")
_NARROWEST_TEXT = 20
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # stored text must not steer the terminal
_STAMP_KEY = re.compile(r"at|.*_at|last_verified|last_asked")
_ITEM_COLUMNS = ("id", "scope", "kind", "content")
_NO_ANSWER = {"leads": "Not sure; these may help:", "nothing_near": "Nothing written down is near this."}
_LEAVING = ("item", "items", "also_written")
_HIT_INDENT = 6
_HIT_DETAILS = ("quote", "may_be_stale", "files", "why", "example", "valid_while", "endorsed_as", "explanation")
_SHORT_CELL = 20
_TEXT_COLUMN = 30  # the least that a table leaves for its text
_ROW_CHARACTERS = 300
_GAP = "  "

Row = Mapping[str, Any]


class Line(NamedTuple):
    """A line is a lead and a body. The body wraps, and continues under its own start."""

    lead: Text
    body: Text
    wraps: bool = True


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def plain(value: object, style: str = "") -> Text:
    """Return text that rich will not read as markup."""
    return Text(printable(str(value)), style)


def reply_lines(reply: Row, width: int | None) -> Iterator[Line]:
    if "no_confident_match" in reply:
        yield from _recall(reply, width)
        return
    fields = {key: value for key, value in reply.items() if key != "warnings"}
    if fields.get("message") in reply.get("warnings", ()):
        del fields["message"]  # it is printed as a warning
    is_preview = reply.get("status") == "dry_run" and "to" in reply
    leaving = {key: fields.pop(key) for key in _LEAVING if is_preview and fields.get(key)}
    yield from _fields(fields, width, 0)
    for key, value in leaving.items():  # a table would leave fields out, and this must be all that would be shared
        yield _line(0, plain(f"{_heading(key)}:", "cyan"))
        yield _line(2, plain(json.dumps(value, ensure_ascii=False, indent=2)))


def _line(indent: int, *parts: Text) -> Line:
    return Line(Text(" " * indent), Text.assemble(*parts))


def _recall(reply: Row, width: int | None) -> Iterator[Line]:
    if reply["no_confident_match"]:
        yield _line(0, plain(f"No confident match. {_NO_ANSWER[reply['outcome']]}", "bold"))
    for hit in reply["results"]:
        yield from _hit(hit, "bold green", width)
    if reply["weak_matches"] and reply["outcome"] != "leads":
        yield _line(0, plain("Weak matches (leads to check, not facts):", "dim"))
    for hit in reply["weak_matches"]:
        yield from _hit(hit, "yellow", width)
    if "threshold" in reply:
        yield _line(0, plain(f"Threshold {reply['threshold']:.2f}, {reply['retrieval']} retrieval.", "dim"))


def _hit(hit: Row, style: str, width: int | None) -> Iterator[Line]:
    labels = (f"{hit['relevance']:.2f}", hit["id"], hit["scope"], hit.get("kind"), hit["project"])
    yield _line(0, plain(_GAP.join(filter(None, labels)), style))
    source = hit["source"]
    for text in citation(source | {"line": source.get("excerpt_line") or source.get("line")}):
        yield Line(Text(" " * _HIT_INDENT), plain(text, "cyan"), wraps=False)  # whole, so that a terminal can link it
    text = hit["content"]
    if heading := str(hit.get("heading") or source.get("heading") or ""):
        yield _line(_HIT_INDENT, plain(heading, "bold"))
        first, _, rest = text.partition("\n")
        text = rest.lstrip("\n") if rest and heading.rpartition(" > ")[2] == first else text
    # The mark has its own line after a block, where it would look like a part of the code or the table.
    mark = ("\n" if "\n" in text else " ") + "[an excerpt]" if hit.get("truncated") else ""
    yield _line(_HIT_INDENT, plain(text), plain(mark, "dim"))
    yield from _fields({key: hit[key] for key in _HIT_DETAILS if hit.get(key)}, width, _HIT_INDENT)


def _fields(fields: Row, width: int | None, indent: int) -> Iterator[Line]:
    for key, value in fields.items():
        label = plain(f"{_heading(key)}: ", "cyan")
        text = _inline(key, value)
        is_long = indent + len(label) + len(text) > 80
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            yield _line(indent, label)
            yield from _table(value, width, indent + 2)
        elif _is_by_scope(value):
            yield _line(indent, label)
            yield from _table([{"scope": scope} | row for scope, row in value.items()], width, indent + 2)
        elif key == "run_these_yourself":  # to be pasted, so never broken
            yield _line(indent, label)
            yield from (Line(Text(" " * (indent + 2)), plain(command), wraps=False) for command in value)
        elif isinstance(value, dict) and (is_long or any(isinstance(part, dict | list) for part in value.values())):
            yield _line(indent, label)
            yield from _fields(value, width, indent + 2)
        elif isinstance(value, list) and is_long:
            yield _line(indent, label)
            yield from (_line(indent + 2, plain(_inline(key, member))) for member in value)
        elif text:
            yield Line(Text(" " * indent) + label, plain(text))


def _is_by_scope(value: object) -> bool:
    if not isinstance(value, dict) or not value:
        return False
    return all(key in SCOPES and isinstance(row, dict) for key, row in value.items())


def _table(given: Sequence[Row], width: int | None, indent: int) -> Iterator[Line]:
    """Put short values in columns, followed by one column of text. Whatever else a row has goes under that text."""
    rows = [_cells(row) for row in given]
    keys = dict.fromkeys(key for row in rows for key in row)
    sizes = {key: size for key in keys if (size := max(cell_len(row.get(key, "")) for row in rows))}
    if not sizes:
        return
    long = [key for key in sizes if sizes[key] > _SHORT_CELL and key != "id"]
    main = "content" if "content" in sizes else next(iter(long), list(sizes)[-1])
    columns: dict[str, int] = {}
    room = width - indent - min(sizes[main], _TEXT_COLUMN) if width else float("inf")
    for key in [key for key in sizes if key != main and key not in long]:
        size = max(sizes[key], cell_len(_heading(key)))
        if size + len(_GAP) <= room or not columns:
            columns[key] = size
            room -= size + len(_GAP)

    def lead(row: Mapping[str, str], style: str = "") -> Text:
        cells = (set_cell_size(row.get(key, ""), size) + _GAP for key, size in columns.items())
        return plain(" " * indent + "".join(cells), style)

    yield Line(lead({key: _heading(key) for key in columns}, "bold"), plain(_heading(main), "bold"))
    for row in rows:
        text = row.get(main, "")
        yield Line(start := lead(row), plain(one_line(text, _ROW_CHARACTERS) if width and main == "content" else text))
        for key in sizes:
            if key != main and key not in columns and row.get(key):
                yield _line(start.cell_len, plain(f"{_heading(key)}: ", "cyan"), plain(row[key]))


def _cells(row: Row) -> dict[str, str]:
    if "trust" in row:  # a whole item, of which get-item shows the rest
        row = {key: row[key] for key in _ITEM_COLUMNS if key in row}
    elif "days_since_verified" in row:
        days = row["days_since_verified"]
        age = "never" if days is None else {0: "today", 1: "1 day ago"}.get(days, f"{days} days ago")
        row = {"id": row["id"], "verified": age} | {key: row[key] for key in row if "verified" not in key}
    elif "project_local_signals" in row:
        row = {key: value for key, value in row.items() if key not in ("recalls", "endorsements", "projects")}
    cells = {key: _inline(key, value) for key, value in row.items() if value not in ([], {}) and key != "version"}
    return {key: printable(" ".join(text.split())) for key, text in cells.items()}


def _heading(key: str) -> str:
    return key.replace("_", " ") if key.islower() else key  # a setting's name stays as it is typed


def _inline(key: str, value: object) -> str:
    if isinstance(value, dict):
        parts = {_heading(name): _inline(name, member) for name, member in value.items()}
        return ", ".join(f"{name} {text}" for name, text in parts.items() if text) or "none"
    if isinstance(value, list):
        return "; ".join(_inline(key, member) for member in value) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None:
        return "never" if key == "last_verified" else "none"
    if isinstance(value, str) and _STAMP_KEY.fullmatch(key) and "T" in value and (moment := clock.parse(value)):
        return f"{moment:%Y-%m-%d %H:%M %Z}"
    return str(value)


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
