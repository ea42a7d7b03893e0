"""The model-labelled notes and queries that ship in the package, to prepare and calibrate a model on first use."""

import json
from functools import cache
from pathlib import Path
from typing import NotRequired, TypedDict

PATH = Path(__file__).parent / "data" / "examples.json"


class Note(TypedDict):
    id: str
    text: str
    topics: list[str]
    keywords: str
    asks: list[str]
    page: NotRequired[str]


class Query(TypedDict):
    text: str
    guess: str
    relevant: list[str]


class Project(TypedDict):
    name: str
    notes: list[Note]
    queries: list[Query]


@cache
def projects() -> list[Project]:
    loaded: list[Project] = json.loads(PATH.read_bytes())
    return loaded


def passages() -> list[str]:
    return [f"{note['text'][:600]}\n{' '.join(note['topics'])}" for project in projects() for note in project["notes"]]


def asks() -> list[str]:
    return [ask for project in projects() for note in project["notes"] for ask in note["asks"][:2]]
