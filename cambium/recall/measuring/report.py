"""This measures recall on labelled queries, and decides whether that is good enough for a build."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from pydantic import BaseModel, ValidationError

from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.following.catalog import other_of
from cambium.following.followed import is_followed
from cambium.importers.reading import json_document, read_json_text
from cambium.importers.record import Problems
from cambium.notes.snapshot import Warn
from cambium.recall import evaluation, judge
from cambium.recall.labelled_queries import LabelledQuery
from cambium.recall.labels import wording
from cambium.recall.measuring.targets import Targets, warn_of_unknown
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium_index.document import Mode
from cambium_index.tuning import metrics
from cambium_index.tuning.metrics import Figure, Outcome
from cambium_models.profiles import NO_MODEL

# lead: no confident match, but the answer is among the weak matches that a caller sees by default.
Verdict = Literal["right", "lead", "missed", "wrong", "abstained", "false"]
_LEADS = 5
# A confident wrong answer is worse than none.
_STANDING: Mapping[Verdict, int] = {"right": 3, "abstained": 3, "lead": 2, "missed": 1, "wrong": 0, "false": 0}
_QUERY_CHARACTERS = 200


class Row(TypedDict):
    query: str
    outcome: Verdict
    expected: list[str]
    got: str  # the best hit, confident or not


class Unknown(TypedDict):
    query: str
    labels: list[str]


class Report(TypedDict):
    answerable: int
    unanswerable: int
    retrieval: Mode
    judge: str  # the name of its model, if the recalls were judged
    figures: dict[str, Figure]
    by_class: dict[str, dict[str, Figure]]
    queries: list[Row]
    unknown_labels: list[Unknown]


def evaluate(call: Call, queries: Sequence[LabelledQuery], *, judged: bool = True) -> Report:
    """A query whose labels all name nothing is left out, not taken for unanswerable."""
    model = judge.model_of(call) if judged else None
    catalog = evaluation.embedded(call)
    targets = Targets(catalog)
    named = [(query, targets.of(query.relevant)) for query in queries]
    warn_of_unknown((labels for _, labels in named), call.warn)
    outcomes, rows, unknown = [], [], []
    for done, (query, labels) in enumerate(named):
        call.progress(done, len(named), "Asking")
        if lost := [label for label, ids in labels.items() if not ids]:
            unknown.append(Unknown(query=query.text, labels=lost))
        if len(lost) < len(labels) or not labels:
            found = evaluation.outcome(call, query, judge=model is not None)
            judge.raise_if_failed(call)
            outcomes.append(labelled := _by_label(found, labels))
            got = _cited(catalog, found.ranked[0]) if found.ranked else ""
            rows.append(Row(query=query.text, outcome=_verdict(labelled), expected=sorted(labelled.relevant), got=got))
    kinds = sorted({found.kind for found in outcomes} - {""})
    return Report(
        answerable=sum(bool(found.relevant) for found in outcomes),
        unanswerable=sum(not found.relevant for found in outcomes),
        retrieval=_retrieval(call),
        judge=(call.space.settings.judge_model or model.name) if model else "",
        figures=metrics.summarise(outcomes) if outcomes else {},
        by_class={kind: metrics.summarise([found for found in outcomes if found.kind == kind]) for kind in kinds},
        queries=rows,
        unknown_labels=unknown,
    )


def _retrieval(call: Call) -> Mode:
    if call.space.settings.model == NO_MODEL:
        return "keyword"
    if why_not := call.space.search.engine.settled().why_not:
        raise CambiumError(f"Recall fell back to keywords, because {why_not}, so nothing was measured. Run it again.")
    return "hybrid"


def _by_label(found: Outcome, labels: Mapping[str, frozenset[str]]) -> Outcome:
    """A file is one answer, found at the rank of its best section."""
    widest_first = sorted(labels, key=lambda label: -len(labels[label]))
    label_of = {item_id: label for label in widest_first for item_id in labels[label]}
    ranked = dict.fromkeys(label_of.get(item_id, item_id) for item_id in found.ranked)
    return replace(found, ranked=list(ranked), relevant=frozenset(label_of.values()))


def _verdict(found: Outcome) -> Verdict:
    if not found.relevant:
        return "false" if found.answered else "abstained"
    if found.answered:
        return "right" if found.top_is_right else "wrong"
    return "missed" if found.relevant.isdisjoint(found.ranked[:_LEADS]) else "lead"


def _cited(catalog: Catalog, item_id: str) -> str:
    held = catalog.get(item_id)
    prefix = other.origin.prefix if (other := other_of(catalog, item_id)) else ""
    return prefix + held.item.source_ref if held and is_followed(held.item) else item_id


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
    """This holds the limits that a build must meet. What could not be checked is a miss."""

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
