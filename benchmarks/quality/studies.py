"""These are the measurements. Each gives outcomes by table, row and system, on data that nothing was fitted to."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets, fit, repo_docs
from benchmarks.datasets import FIT_PROJECTS, TEST_PROJECTS, Dataset
from benchmarks.quality import systems
from benchmarks.quality.systems import FALSE_RATE, OURS, RATES
from benchmarks.scratch import Scratch, scratch_project
from cambium.notes.items import Item
from cambium.recall import evaluation
from cambium.runtime.call import Call
from cambium_index.tuning.metrics import Outcome
from cambium_models.calibration import KEYWORD, Calibration
from cambium_models.profiles import NO_MODEL

WHOLE_DOCS, FAQ_PAGES, UNSEEN = "whole docs", "FAQ pages", "the projects that no feature was chosen on"
BARE, GUESS, QUARTER_WRONG, ALL_WRONG = "bare", "with a guess", "a quarter of the guesses swapped", "all swapped"
_WAYS: dict[str, Callable[[Dataset], Dataset]] = {
    BARE: Dataset.bare,
    GUESS: lambda dataset: dataset,
    QUARTER_WRONG: lambda dataset: dataset.swapping_guesses(4),
    ALL_WRONG: lambda dataset: dataset.swapping_guesses(1),
}
_SAMPLED_ITEMS, _SAMPLED_QUERIES = 600, 300
_FILLER_CHARACTERS = 200


class Measured(NamedTuple):
    table: str
    row: str
    system: str
    outcomes: list[Outcome]


class Subject(NamedTuple):
    """A subject is a profile, with the calibration to use for each project. One that has none gets the shipped one."""

    name: str
    calibrations: Mapping[str, Calibration]

    @property
    def model(self) -> str:
        return NO_MODEL if self.name == KEYWORD else self.name

    def measure(
        self, table: str, row: str, stores: Sequence[Dataset], ways: Iterable[str], rates: Iterable[float] = RATES[:1]
    ) -> Iterator[Measured]:
        def held() -> Iterator[tuple[Scratch, Dataset]]:
            with scratch_project(self.model) as scratch:
                for dataset in stores:
                    scratch.hold(dataset.items)
                    yield scratch, dataset

        return self.ask(table, row, held(), ways, rates)

    def ask(
        self,
        table: str,
        row: str,
        stores: Iterable[tuple[Scratch, Dataset]],
        ways: Iterable[str],
        rates: Iterable[float],
    ) -> Iterator[Measured]:
        found: dict[tuple[float, str], list[Outcome]] = {(rate, way): [] for rate in rates for way in ways}
        for scratch, dataset in stores:
            asked = {way: _WAYS[way](dataset).queries for _, way in found}
            for group in sorted({query.group for query in dataset.queries}):
                if group in self.calibrations:
                    scratch.calibrate(self.calibrations[group])
                for (rate, way), outcomes in found.items():
                    queries = (query for query in asked[way] if query.group == group)
                    outcomes += (evaluation.outcome(Call(scratch.session), query, rate=rate) for query in queries)
        for (rate, way), outcomes in found.items():
            system = OURS + (f", {self.name}" if self.name != "default" else "")
            system += f" at {rate:.0%}" if rate != FALSE_RATE else ""
            yield Measured(table, f"{row}, {way}" if row else way, system, outcomes)


def whole_docs(subject: Subject, data: Path) -> Iterator[Measured]:
    """Features were chosen on every other project, starting with the first. The rest are reported by themselves too."""
    projects = [project for project in repo_docs.projects(data) if project.queries]

    def opened() -> Iterator[tuple[Scratch, Dataset]]:
        for project in projects:
            with systems.following(project, subject.model) as store:
                yield store

    measured = list(subject.ask(WHOLE_DOCS, "", opened(), _WAYS, RATES))
    if subject.name == "default":
        measured += _baselines(WHOLE_DOCS, BARE, fit.whole_docs(data))
    yield from measured
    yield from _never_tuned_on(measured, [project.name for project in projects])


def faq_pages(subject: Subject, data: Path) -> Iterator[Measured]:
    projects = [project for project in datasets.real_docs(data) if project.queries]
    plain = [project.keeping_asks(0) for project in projects]
    measured = list(subject.measure(FAQ_PAGES, "", plain, _WAYS, RATES))
    measured += subject.measure(FAQ_PAGES, "asks", projects, (BARE, GUESS, ALL_WRONG), RATES)
    if subject.name == "default":
        measured += _baselines(FAQ_PAGES, BARE, plain)
    yield from measured
    yield from _never_tuned_on(measured, [project.name for project in projects])


def _never_tuned_on(measured: Iterable[Measured], projects: list[str]) -> Iterator[Measured]:
    for found in measured:
        outcomes = [outcome for outcome in found.outcomes if outcome.group in projects[1::2]]
        yield found._replace(table=f"{found.table}, {UNSEEN}", outcomes=outcomes)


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
        yield from subject.measure("by store size", f"{size:,}", found, (BARE, GUESS))


def notes(subject: Subject) -> Iterator[Measured]:
    """Each test project is a store of its own."""
    for row, every in (("no asks", 0), ("asks", 1)):
        projects = [fit.half_near_misses(datasets.project(name)).keeping_asks(every) for name in TEST_PROJECTS]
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
