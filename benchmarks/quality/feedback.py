"""What feedback teaches, measured through the tools on the test projects."""

import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from benchmarks import datasets
from benchmarks.datasets import TEST_PROJECTS, Dataset
from benchmarks.quality import systems
from benchmarks.quality.studies import Measured
from benchmarks.scratch import scratch_project
from cambium.recall import evaluation
from cambium.recall.labelled_queries import LabelledQuery
from cambium.runtime.call import Call
from cambium.tools import run


def measure() -> Iterator[Measured]:
    """Half of each note's queries get feedback; the other half, and the unanswerable, are asked before and after."""
    before, after = [], []
    with scratch_project("default") as scratch:
        for project in (_asks_as_queries(datasets.project(name)) for name in TEST_PROJECTS):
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
    yield Measured("feedback", "no asks, bare", "before", before)
    yield Measured("feedback", "no asks, bare", "after", after)


def _asks_as_queries(project: Dataset) -> Dataset:
    """A note's own queries are few and of different classes. Its asks are several wordings of the same need."""
    asks = [
        LabelledQuery(ask, frozenset([item.id]), "ask", project.name) for item in project.items for ask in item.asks
    ]
    return replace(project.keeping_asks(0), queries=(*project.bare().queries, *asks))
