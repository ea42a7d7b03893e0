"""The model-labelled notes and queries that ship in the package, to prepare and calibrate a model on first use."""

import json
from functools import cache
from importlib.resources import files
from typing import TypedDict


class Note(TypedDict):
    id: str
    text: str
    keywords: str
    asks: list[str]


class Query(TypedDict):
    text: str
    relevant: list[str]


class Project(TypedDict):
    name: str
    notes: list[Note]
    queries: list[Query]


@cache
def projects() -> list[Project]:
    loaded: list[Project] = json.loads(files(__package__).joinpath("data/examples.json").read_bytes())
    return loaded


def sample_texts() -> list[tuple[str, bool]]:
    """Notes and asks from every project, each with whether it is an ask."""
    notes = [note for project in projects() for note in project["notes"]][::3]
    return [pair for note in notes for pair in ((note["text"][:700], False), (note["asks"][0], True))]
