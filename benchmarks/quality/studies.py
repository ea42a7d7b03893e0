"""The measurements. Each gives outcomes by table, row and system, on data that nothing was fitted to."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets, fit
from benchmarks.datasets import FIT_PROJECTS, TEST_PROJECTS, Dataset
from benchmarks.quality import systems
from benchmarks.quality.systems import OURS
from benchmarks.scratch import Scratch
from cambium.recall import evaluation
from cambium.recall.labelled_queries import LabelledQuery
from cambium.runtime.call import Call
from cambium.tools import run
from cambium_index.tuning.metrics import Outcome

FALSE_RATE = 0.10
WITH_ASKS, HALF_ASKS, NO_ASKS = "with asks", "half with asks", "without asks"
_EVERY = {WITH_ASKS: 1, HALF_ASKS: 2, NO_ASKS: 0}
_SMALL_STORES = {1: 24, 10: 3}  # for each project, by size
_LEFT_OUT = ("stackfaq", "hint3-sofmattress")


class Measured(NamedTuple):
    table: str
    row: str
    system: str
    outcomes: list[Outcome]


def test_projects(asks: str) -> list[Dataset]:
    return [datasets.project(name).keeping_asks(_EVERY[asks]) for name in TEST_PROJECTS]


def on_notes(scratch: Scratch, asks: str) -> list[Outcome]:
    """Each test project is a store of its own."""
    return [outcome for project in test_projects(asks) for outcome in systems.ours(scratch, project)]


def notes(scratch: Scratch) -> Iterator[Measured]:
    for asks in _EVERY:
        if asks != HALF_ASKS:
            yield from _baselines("notes", asks, scratch, test_projects(asks))
        outcomes = on_notes(scratch, asks)
        yield Measured("notes", asks, OURS, outcomes)
        for kind in sorted({outcome.kind for outcome in outcomes}) if asks != HALF_ASKS else ():
            yield Measured("by class", kind, asks, [outcome for outcome in outcomes if outcome.kind == kind])


def by_store_size(scratch: Scratch) -> Iterator[Measured]:
    for asks in (WITH_ASKS, NO_ASKS):
        projects = test_projects(asks)
        others = [datasets.project(name).keeping_asks(_EVERY[asks]) for name in FIT_PROJECTS]
        stores = {size: [store for project in projects for store in _small(project, size)] for size in _SMALL_STORES}
        stores[100] = [_padded(project, projects, 100) for project in projects]
        stores[1000] = [_padded(datasets.pooled("all", projects), others, 1000)]
        for size, found in stores.items():
            yield Measured(
                "by store size", f"{size:,}", asks, [o for store in found for o in systems.ours(scratch, store)]
            )


def feedback(scratch: Scratch) -> Iterator[Measured]:
    """Half of each note's queries get feedback through the tool; the other half, and the unanswerable, are asked."""
    stores = {asks: test_projects(asks) for asks in (NO_ASKS, WITH_ASKS)}
    stores[f"{NO_ASKS}, which are asked as queries"] = list(map(_asks_as_queries, test_projects(WITH_ASKS)))
    for asks, projects in stores.items():
        before, after = [], []
        for project in projects:
            by_note: defaultdict[frozenset[str], list[LabelledQuery]] = defaultdict(list)
            for query in project.queries:
                by_note[query.relevant].append(query)
            unanswerable = by_note.pop(frozenset())
            halves = [random.Random(0).sample(found, len(found)) for found in by_note.values() if len(found) > 1]
            asked = replace(project, queries=(*(query for found in halves for query in found[1::2]), *unanswerable))
            before += systems.ours(scratch, asked)
            for query in (query for found in halves for query in found[::2]):
                reply = run(scratch.session, "feedback", {"query": query.text, "item_id": min(query.relevant)})
                assert "error" not in reply, reply
            after += [evaluation.outcome(Call(scratch.session), query) for query in asked.queries]
        yield Measured("feedback", asks, "before", before)
        yield Measured("feedback", asks, "after", after)


def public(scratch: Scratch, model: str, folders: Iterable[Path]) -> Iterator[Measured]:
    """A set that the shipped calibration saw is measured on the other half of its queries."""
    cases = None
    for folder in folders:
        dataset = datasets.beir(folder)
        row = folder.name
        if folder.name in fit.PUBLIC_SETS:
            dataset, row = dataset.half("test"), f"{row} (test half)"
        yield from _baselines("public sets", row, scratch, [dataset])
        yield Measured("public sets", row, OURS, systems.ours(scratch, dataset))
        if folder.name in _LEFT_OUT and all((folder.parent / name).is_dir() for name in fit.PUBLIC_SETS):
            cases = cases or fit.cases_by_source(fit.bench_for(model), folder.parent)
            own = scratch.engine.calibrations.own_path(scratch.engine.loader.ready)
            fit.fitted(model, {name: found for name, found in cases.items() if name != folder.name}).save(own)
            yield Measured("public sets", row, f"{OURS}, set left out of the fit", systems.ours(scratch, dataset))
            evaluation.calibrate(Call(scratch.session), datasets.beir(folder).half("fit").queries)
            yield Measured("public sets", row, f"{OURS}, calibrated on the other half", systems.ours(scratch, dataset))
            own.unlink()


def _baselines(table: str, row: str, scratch: Scratch, stores: list[Dataset]) -> Iterator[Measured]:
    found = [systems.baselines(scratch, store) for store in stores]
    for name in found[0]:
        outcomes = [outcome for store in found for outcome in store[name]]
        yield Measured(table, row, name, systems.at_best_cut_off(outcomes, FALSE_RATE))


def _asks_as_queries(project: Dataset) -> Dataset:
    """A note's own queries are few and of different classes. Its asks are several wordings of the same need."""
    asks = [LabelledQuery(ask, frozenset([item.id]), "ask", item.id) for item in project.items for ask in item.asks]
    return replace(project.keeping_asks(0), queries=(*project.queries, *asks))


def _small(project: Dataset, size: int) -> Iterator[Dataset]:
    """A few notes, with their queries and two thirds as many that they do not answer."""
    chance = random.Random(f"{project.name} {size}")
    for _ in range(_SMALL_STORES[size]):
        items = chance.sample(project.items, size)
        ids = {item.id for item in items}
        queries = [replace(query, relevant=query.relevant & ids) for query in project.queries]
        answerable = [query for query in queries if query.relevant]
        others = chance.sample([query for query in queries if not query.relevant], round(len(answerable) * 2 / 3))
        yield Dataset(project.name, tuple(items), (*answerable, *others))


def _padded(dataset: Dataset, sources: list[Dataset], size: int) -> Dataset:
    """Filled up with other projects' notes, which count as wrong answers even where they would help."""
    others = [item for source in sources if source.name != dataset.name for item in source.items]
    return replace(dataset, items=(*dataset.items, *random.Random(0).sample(others, size - len(dataset.items))))
