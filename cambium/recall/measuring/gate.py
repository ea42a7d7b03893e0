"""The gate decides whether a report is good enough for a build. What could not be checked is a miss."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.importers.reading import json_document, read_json_text
from cambium.importers.record import Problems
from cambium.notes.snapshot import Warn
from cambium.recall.labels import wording
from cambium.recall.measuring.report import Report, Row, Verdict

# A confident wrong answer is worse than none.
_STANDING: Mapping[Verdict, int] = {"right": 3, "abstained": 3, "lead": 2, "missed": 1, "wrong": 0, "false": 0}
_QUERY_CHARACTERS = 200


class _Earlier(BaseModel):
    query: str
    outcome: Verdict


class _Figure(BaseModel):
    value: float


class Baseline(BaseModel):
    """A baseline is an earlier `cambium eval --json`. One from the first release has figures and no queries."""

    figures: dict[str, _Figure]
    queries: list[_Earlier] | None = None
    retrieval: str = ""
    judge: str = ""


class Miss(NamedTuple):
    reason: str
    queries: list[str]  # each with what became of it


@dataclass(frozen=True)
class Gate:
    min_right: float | None = None
    max_false: float | None = None
    baseline: Baseline | None = None

    def misses(self, report: Report, skipped_lines: int, warn: Warn) -> list[Miss]:
        found = [*_unchecked(report, skipped_lines), *_shares(report, self.min_right, self.max_false)]
        return [*found, *_regressions(report, self.baseline, warn)] if self.baseline else found


def read_baseline(path: Path) -> Baseline:
    try:
        return Baseline.model_validate(json_document(read_json_text(path, path.name, Problems()), path.name))
    except ValidationError:
        raise CambiumError(f"{path} is no baseline. Make one with `cambium eval QUERIES --json > FILE`.") from None


def _unchecked(report: Report, skipped_lines: int) -> Iterator[Miss]:
    if skipped_lines:
        yield Miss(f"Lines of the queries' file that could not be read: {skipped_lines}.", [])
    if unknown := report["unknown_labels"]:
        queries = [f"{_quoted(entry['query'])}: {', '.join(entry['labels'])}" for entry in unknown]
        yield Miss("Labels name no active item, followed file or heading of one file.", queries)


def _shares(report: Report, min_right: float | None, max_false: float | None) -> Iterator[Miss]:
    figures = report["figures"]
    if min_right is not None:
        if "right" not in figures:
            yield Miss("The share of right answers cannot be checked: no query has an answer in `relevant`.", [])
        elif (right := figures["right"]["value"]) < min_right:
            failed = [row for row in report["queries"] if row["expected"] and row["outcome"] != "right"]
            yield Miss(f"The share of right answers is {right:g}, under {min_right:g}.", list(map(_told, failed)))
    if max_false is not None:
        if "false" not in figures:
            yield Miss('The share of false answers cannot be checked: no query has "relevant": [].', [])
        elif (false := figures["false"]["value"]) > max_false:
            failed = [row for row in report["queries"] if row["outcome"] == "false"]
            yield Miss(f"The share of false answers is {false:g}, over {max_false:g}.", list(map(_told, failed)))


def _regressions(report: Report, baseline: Baseline, warn: Warn) -> Iterator[Miss]:
    if baseline.retrieval not in ("", report["retrieval"]):
        modes = f"The baseline had {baseline.retrieval} retrieval, and this run {report['retrieval']}."
        yield Miss(f"{modes} Set the same CAMBIUM_MODEL, or make the baseline again.", [])
    if baseline.judge != report["judge"]:
        judges = f"The baseline's judge was {baseline.judge or 'none'}, and this run's {report['judge'] or 'none'}."
        yield Miss(f"{judges} Set the same judge, or make the baseline again.", [])
    if baseline.queries is None:
        warn("The baseline lists no queries, so only its shares were compared. Make it again.")
        right, false = (found.value if (found := baseline.figures.get(name)) else None for name in ("right", "false"))
        if right is None and false is None:
            yield Miss("The baseline has no figures to compare.", [])
        yield from _shares(report, right, false)
        return
    before = {wording(row.query): row.outcome for row in baseline.queries}
    pairs = [(was, row) for row in report["queries"] if (was := before.get(wording(row["query"])))]
    if not pairs:
        yield Miss("The baseline has none of the queries that were asked.", [])
    elif len(pairs) < max(len(before), len(report["queries"])):
        new, gone = len(report["queries"]) - len(pairs), len(before) - len(pairs)
        warn(f"Some queries were not compared: {new} are not in the baseline, and {gone} are only in it.")
    if worse := [_told(row, was) for was, row in pairs if _STANDING[row["outcome"]] < _STANDING[was]]:
        yield Miss("Queries got worse than in the baseline.", worse)


def _told(row: Row, was: str = "") -> str:
    parts = [f"{was}, now {row['outcome']}" if was else row["outcome"]]
    parts += [f"expected {' or '.join(row['expected'])}"] if row["expected"] else []
    parts += [f"best hit {row['got']}"] if row["got"] else []
    return f"{_quoted(row['query'])}: {'; '.join(parts)}"


def _quoted(query: str) -> str:
    return f'"{one_line(query, _QUERY_CHARACTERS)}"'
