"""These commands measure and refit recall on a team's own store."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cambium.base.errors import CambiumError
from cambium.cli.library import reply_of
from cambium.cli.output import FAILED, AsJson, finish
from cambium.runtime.call import Call

if TYPE_CHECKING:
    from cambium.recall.labelled_queries import LabelledQuery

commands = typer.Typer()
_QUERIES = (
    'JSON Lines of {"query": ..., "relevant": ids, followed files or file#heading}, with a "guess" if you like; '
    "an empty list means unanswerable."
)
_UseJudge = Annotated[bool, typer.Option(help="Use the judge, if one is set.")]


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise typer.BadParameter("Give a share from 0 to 1, such as 0.9.")


@commands.command("eval")
def evaluate(
    queries: Annotated[Path, typer.Argument(help=_QUERIES)],
    min_right: Annotated[
        float | None,
        typer.Option(parser=_share, metavar="SHARE", help="Fail if fewer answerable queries are answered rightly."),
    ] = None,
    max_false: Annotated[
        float | None,
        typer.Option(parser=_share, metavar="SHARE", help="Fail if more unanswerable queries are answered."),
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fail if a query got worse than in this earlier --json.")
    ] = None,
    judge: _UseJudge = True,
    as_json: AsJson = False,
) -> None:
    """Measure ranking, false answers and calibration on your own labelled queries. Counts no recalls."""
    from cambium.recall.measuring import report

    def measure(call: Call) -> Mapping[str, object]:
        bar = report.Gate(min_right, max_false, report.read_baseline(baseline) if baseline else None)
        labelled, skipped = _read(call, queries)
        found = report.evaluate(call, labelled, judged=judge)
        if bar != report.Gate():
            misses = bar.misses(found, skipped, call.warn)
            return {**found, "passed": not misses, "misses": [miss._asdict() for miss in misses]}
        if not found["queries"]:
            raise CambiumError(f"None of the queries can be used. {' '.join(call.warnings)}")
        return found

    reply = reply_of(measure)
    code = FAILED if reply.get("misses") else None
    finish(reply if as_json or "error" in reply else _as_tables(reply), as_json, code)


@commands.command()
def calibrate(
    queries: Annotated[Path | None, typer.Argument(help=_QUERIES)] = None,
    judge: _UseJudge = True,
    as_json: AsJson = False,
) -> None:
    """Refit the probabilities and the thresholds to your labelled queries and this clone's feedback."""
    from cambium.recall import evaluation
    from cambium.recall.measuring import judge_calibration

    def fit(call: Call) -> Mapping[str, object]:
        labelled = _read(call, queries)[0] if queries else []
        reply = evaluation.calibrate(call, labelled)
        try:
            fitted = judge_calibration.calibrate(call, labelled) if judge else None
        except CambiumError as error:
            raise CambiumError(f"Plain recall was calibrated, but the judge was not. {error}") from None
        return reply | {"judge": fitted} if fitted else reply

    finish(reply_of(fit), as_json)


def _read(call: Call, path: Path) -> tuple[list["LabelledQuery"], int]:
    """Return a file's queries, and how many of its lines were skipped."""
    from cambium.importers.record import Problems
    from cambium.recall import labelled_queries

    problems = Problems()
    queries = labelled_queries.read(path, problems)
    call.warn(*problems.lines)
    return queries, problems.skipped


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
    shown = {name: value for name, value in reply.items() if name not in ("queries", "unknown_labels", "misses")}
    misses = ["\n- ".join([miss["reason"], *miss["queries"]]) for miss in reply.get("misses", ())]
    return shown | {"figures": figures or "", "by_class": by_class or "", "misses": "\n".join(misses)}
