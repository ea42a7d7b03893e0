"""This asks the labelled queries, and reports how each went and how they went together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypedDict

from cambium.base.errors import CambiumError
from cambium.following.catalog import other_of
from cambium.following.followed import is_followed
from cambium.recall import evaluation, judge
from cambium.recall.labelled_queries import LabelledQuery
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
