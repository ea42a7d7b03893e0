"""The measurements. Each gives outcomes by table, row and system, on data that nothing was fitted to."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets, fit
from benchmarks.datasets import FIT_PROJECTS, TEST_PROJECTS, Dataset
from benchmarks.quality import systems
from benchmarks.quality.systems import FALSE_RATE, OURS, RATES, Store
from cambium.notes.items import Item
from cambium_index.tuning.fitting import Case
from cambium_index.tuning.metrics import Outcome
from cambium_index.tuning.training import Bench
from cambium_models import calibration
from cambium_models.calibration import KEYWORD, Calibration
from cambium_models.profiles import PROFILES

REAL_DOCS = "real docs"
BARE, GUESS, QUARTER_WRONG, ALL_WRONG = "bare", "with a guess", "a quarter of the guesses swapped", "all swapped"
_WAYS: dict[str, Callable[[Dataset], Dataset]] = {
    BARE: Dataset.bare,
    GUESS: lambda dataset: dataset,
    QUARTER_WRONG: lambda dataset: dataset.swapping_guesses(4),
    ALL_WRONG: lambda dataset: dataset.swapping_guesses(1),
}
_FOLDS = 5
_SAMPLED_ITEMS, _SAMPLED_QUERIES = 600, 300
_FILLER_CHARACTERS = 200


class Measured(NamedTuple):
    table: str
    row: str
    system: str
    outcomes: list[Outcome]


class Subject(NamedTuple):
    """A profile, with the calibration to use for each project."""

    name: str
    bench: Bench | None
    calibrations: Mapping[str, Calibration]

    def measure(
        self, table: str, row: str, stores: Sequence[Dataset], ways: Iterable[str], rates: Iterable[float] = RATES[:1]
    ) -> Iterator[Measured]:
        found: dict[str, list[dict[float, Outcome]]] = {way: [] for way in ways}
        for dataset in stores:
            store = Store(self.bench, dataset)
            for way, outcomes in found.items():
                outcomes += (store.outcomes(q, self.calibrations[q.group]) for q in _WAYS[way](dataset).queries)
        for rate in rates:
            system = OURS + (f", {self.name}" if self.name != "default" else "")
            system += f" at {rate:.0%}" if rate != FALSE_RATE else ""
            for way, outcomes in found.items():
                yield Measured(table, f"{row}, {way}" if row else way, system, [each[rate] for each in outcomes])


def shipped(name: str) -> Subject:
    found = calibration.read(calibration.shipped_path(name), [] if name == KEYWORD else PROFILES[name].keys)
    assert found is not None
    return Subject(name, fit.bench_for(name), defaultdict(lambda: found))


def held_out(name: str, bench: Bench | None, cases: list[Case]) -> Subject:
    """Each project of real docs gets a calibration that was fitted without it, as the shipped one is fitted."""
    projects = sorted({case.group for case in cases} - set(FIT_PROJECTS))
    calibrations: dict[str, Calibration] = {}
    for fold in range(_FOLDS):
        left_out = projects[fold::_FOLDS]
        calibrations |= dict.fromkeys(left_out, fit.fitted(name, [c for c in cases if c.group not in left_out]))
    return Subject(name, bench, calibrations)


def real_docs(subject: Subject, data: Path) -> Iterator[Measured]:
    projects = [project for project in datasets.real_docs(data) if project.queries]
    plain = [project.keeping_asks(0) for project in projects]
    yield from subject.measure(REAL_DOCS, "", plain, _WAYS, RATES)
    yield from subject.measure(REAL_DOCS, "asks", projects, (BARE, GUESS, ALL_WRONG), RATES)
    reports = [project.keeping_asks(0) for project in datasets.real_docs(data, detail=True) if project.queries]
    yield from subject.measure(REAL_DOCS, "the whole report", reports, (BARE, GUESS))
    if subject.name == "default":
        yield from _baselines(REAL_DOCS, BARE, plain)


def by_store_size(subject: Subject, data: Path) -> Iterator[Measured]:
    """Real docs, cut down or filled up with other text, which counts as a wrong answer even where it would help."""
    projects = [project.keeping_asks(0) for project in datasets.real_docs(data)]
    asked, everything = [project for project in projects if project.queries], datasets.pooled("all", projects)
    filler = [
        item.changed(asks=[]) for name in (*FIT_PROJECTS, *TEST_PROJECTS) for item in datasets.project(name).items
    ]
    for folder in _public_sets(data):
        items = datasets.beir(folder).items
        filler += (i.changed(id=f"{folder.name}/{i.id}", content=i.content[:_FILLER_CHARACTERS]) for i in items)
    stores = {10: [store for project in asked for store in _small(project, 10)]}
    stores[100] = [_padded(project, random.Random(0).sample(everything.items, 200), 100) for project in asked]
    stores |= {size: [_padded(everything, filler, size)] for size in (1_000, 10_000) if size <= len(filler)}
    for size, found in stores.items():
        yield from subject.measure("by store size", f"{size:,}", found, (BARE, GUESS, ALL_WRONG), RATES)


def notes(subject: Subject) -> Iterator[Measured]:
    """Each test project is a store of its own."""
    for row, every in (("no asks", 0), ("asks", 1)):
        projects = [datasets.project(name).keeping_asks(every) for name in TEST_PROJECTS]
        ways = (BARE, GUESS, ALL_WRONG) if subject.name == "default" else (BARE, GUESS)
        for found in subject.measure("notes", row, projects, ways):
            yield found
            for kind in sorted({outcome.kind for outcome in found.outcomes}) if subject.name == "default" else ():
                yield Measured("notes by class", kind, found.row, [o for o in found.outcomes if o.kind == kind])


def public(subject: Subject, data: Path) -> Iterator[Measured]:
    """None of these sets is fitted on. A large one is sampled."""
    for folder in _public_sets(data):
        dataset = datasets.beir(folder)
        if len(dataset.items) > _SAMPLED_ITEMS:
            dataset = dataset.sampled(_SAMPLED_ITEMS, _SAMPLED_QUERIES)
        yield from subject.measure("public sets", folder.name, [dataset], [BARE])


def _public_sets(data: Path) -> list[Path]:
    return sorted(path.parent for path in data.glob("*/corpus.jsonl"))


def _baselines(table: str, row: str, stores: list[Dataset]) -> Iterator[Measured]:
    found = list(map(systems.baselines, stores))
    for name in found[0]:
        outcomes = [outcome for store in found for outcome in store[name]]
        yield Measured(table, row, name, systems.at_best_cut_off(outcomes, FALSE_RATE))


def _small(project: Dataset, size: int) -> Iterator[Dataset]:
    """A few entries, with their queries and the ones that nothing in the project answers."""
    for draw in range(3):
        items = random.Random(f"{project.name} {draw}").sample(project.items, size)
        ids = {item.id for item in items}
        queries = [replace(q, relevant=q.relevant & ids) for q in project.queries if q.relevant & ids or not q.relevant]
        yield Dataset(project.name, tuple(items), tuple(queries))


def _padded(dataset: Dataset, filler: Iterable[Item], size: int) -> Dataset:
    own = {item.id for item in dataset.items}
    return replace(dataset, items=(*dataset.items, *(item for item in filler if item.id not in own))[:size])
