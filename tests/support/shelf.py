import tempfile
from pathlib import Path

import pytest

from benchmarks import datasets
from benchmarks.scratch import scratch_project
from cambium.notes.items import Item
from cambium.tools import run


class Shelf:
    """One warm project whose items each test replaces, so that the model is loaded once."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.background = list(datasets.project("courier").items[:20])

    def hold(self, notes, *, alone=False):
        """`notes` maps an id to a body, or to the item's fields."""
        items = [Item(id=key, **(note if isinstance(note, dict) else {"content": note})) for key, note in notes.items()]
        self.scratch.hold(items + ([] if alone else self.background))

    def recall(self, query, **arguments):
        return run(self.scratch.session, "recall", {"query": query, **arguments})

    def ranking(self, query, **arguments):
        reply = self.recall(query, **arguments)
        return [hit["id"] for hit in reply["results"] + reply["weak_matches"]]

    def confident(self, query, **arguments):
        return [hit["id"] for hit in self.recall(query, **arguments)["results"]]


def _shelf(model):
    with tempfile.TemporaryDirectory() as vectors, scratch_project(model, Path(vectors)) as scratch:
        yield Shelf(scratch)


@pytest.fixture(scope="session")
def shelf(prepared_model):
    yield from _shelf("default")


@pytest.fixture(scope="session")
def keyword_shelf():
    yield from _shelf("none")


@pytest.fixture(params=["shelf", "keyword_shelf"])
def either(request):
    return request.getfixturevalue(request.param)
