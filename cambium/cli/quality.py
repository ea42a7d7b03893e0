"""Commands that measure and refit recall on a team's own store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cambium.cli.library import reply_of
from cambium.cli.output import AsJson, finish
from cambium.runtime.call import Call

if TYPE_CHECKING:
    from cambium.recall.labelled_queries import LabelledQuery

commands = typer.Typer()
_QUERIES = 'JSON Lines of {"query": ..., "relevant": ids}, with a "guess" if you like; no ids means unanswerable.'


@commands.command("eval")
def evaluate(queries: Annotated[Path, typer.Argument(help=_QUERIES)], as_json: AsJson = False) -> None:
    """Measure ranking, false answers and calibration on your own labelled queries. Counts no recalls."""
    from cambium.recall import evaluation

    reply = reply_of(lambda call: evaluation.evaluate(call, _read(call, queries)))
    finish(reply if as_json or "error" in reply else _as_tables(reply), as_json)


@commands.command()
def calibrate(queries: Annotated[Path | None, typer.Argument(help=_QUERIES)] = None, as_json: AsJson = False) -> None:
    """Refit the probabilities and the threshold to your labelled queries and this clone's feedback."""
    from cambium.recall import evaluation

    finish(reply_of(lambda call: evaluation.calibrate(call, _read(call, queries) if queries else [])), as_json)


def _read(call: Call, path: Path) -> list["LabelledQuery"]:
    from cambium.recall import labelled_queries
    from cambium.sources.record import Notes

    notes = Notes()
    queries = labelled_queries.read(path, notes)
    call.warn(*notes.lines)
    return queries


def _as_tables(reply: dict[str, Any]) -> dict[str, Any]:
    figures = [
        {"figure": name, "value": f"{found['value']:.3f}", "95% interval": f"{found['low']:.3f} to {found['high']:.3f}"}
        for name, found in reply["figures"].items()
    ]
    by_class = [
        {"class": kind}
        | {name: f"{found[name]['value']:.2f}" for name in ("ndcg@10", "right", "false") if name in found}
        for kind, found in reply["by_class"].items()
    ]
    return reply | {"figures": figures, "by_class": by_class or ""}
