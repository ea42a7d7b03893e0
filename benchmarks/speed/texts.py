"""What a store of any size holds, and what it is asked."""

import json
import random
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import datasets
from benchmarks.datasets import FIT_PROJECTS, NOTES, TEST_PROJECTS, Dataset
from cambium.notes.items import Item, new_item
from cambium.recall.labelled_queries import LabelledQuery

MOST_REAL = 10_000  # items; further ones are mixed from these, which spares embedding them
MIXED_FROM = 3
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_SHARE_CHARACTERS = 150


@dataclass(frozen=True)
class Texts:
    real: list[Item]  # shuffled, so that the first few are a sample
    queries: list[str]  # distinct, and shuffled
    guesses: dict[str, str]  # by query
    labelled: list[LabelledQuery]  # answerable, and not fitted on
    sets: list[str]

    def items(self, count: int, start: int = 0) -> list[Item]:
        return [self._item(number) for number in range(start, start + count)]

    def parents(self, number: int) -> list[int]:
        """The real items that a mixed one takes its sentences from."""
        return random.Random(number).sample(range(len(self.real)), MIXED_FROM)

    def _item(self, number: int) -> Item:
        if number < len(self.real):
            return self.real[number]
        chance = random.Random(-number)
        parents = [self.real[place] for place in self.parents(number)]
        shares = (chance.choice(_SENTENCE_END.split(parent.content.strip()))[:_SHARE_CHARACTERS] for parent in parents)
        content = f"{' '.join(shares)} ({parents[0].project}-{number})"
        return new_item(content, agent="benchmark", project=parents[0].project, id=item_id(str(number)))


def item_id(name: str) -> str:
    return f"k-{random.Random(name).getrandbits(48):012x}"


def load(data: Path | None) -> Texts:
    """The bundled notes and the sets in a folder, those with the shortest entries first, until there are enough."""
    sets = [datasets.pooled("notes", map(datasets.project, (*FIT_PROJECTS, *TEST_PROJECTS)))]
    labelled = [_renamed("notes", query) for name in TEST_PROJECTS for query in datasets.project(name).queries]
    asked = {row["id"]: row["text"] for path in NOTES.glob("*/queries.jsonl") for row in _rows(path)}
    guesses = {asked[row["id"]]: row["guess"] for path in NOTES.glob("*/guesses.jsonl") for row in _rows(path)}
    if data:
        if pages := sorted(data.glob("*/*/notes.jsonl")):
            sets.append(_faq(pages))
            rows = (row for path in sorted(data.glob("*/*/queries.jsonl")) for row in _rows(path))
            guesses |= {row["text"]: row["guess"] for row in rows if row.get("guess")}
        public = [datasets.beir(path.parent) for path in sorted(data.glob("*/corpus.jsonl"))]
        for found in sorted(public, key=lambda found: fmean(len(item.content) for item in found.items)):
            if sum(len(taken.items) for taken in sets) < MOST_REAL:
                sets.append(found)
                labelled += (_renamed(found.name, query) for query in found.queries[::2])
    real = [_stored(found.name, item) for found in sets for item in found.items if item.content.strip()]
    queries = list(dict.fromkeys(chain(sorted(guesses), (query.text for found in sets for query in found.queries))))
    for shuffled in (real, queries, labelled):
        random.Random(0).shuffle(shuffled)
    del real[MOST_REAL:]
    held = {item.id for item in real}
    labelled = [query for query in labelled if query.relevant and query.relevant <= held]
    return Texts(real, queries, guesses, labelled, [found.name for found in sets])


def _faq(pages: list[Path]) -> Dataset:
    rows = (row for path in pages for row in _rows(path))
    items = tuple(Item(id=row["id"], content=f"{row['heading']}\n\n{row['content']}") for row in rows)
    return Dataset(pages[0].parent.parent.name, items, ())


def _stored(name: str, item: Item) -> Item:
    fields = {"why": item.why, "tags": item.tags, "kind": item.kind, "asks": item.asks}
    blank = new_item("-", agent="benchmark", project=name, id=item_id(f"{name} {item.id}"), **fields)
    return blank.changed(content=item.content)  # a set may have entries that a capture would refuse as too long


def _renamed(name: str, query: LabelledQuery) -> LabelledQuery:
    return LabelledQuery(query.text, frozenset(item_id(f"{name} {key}") for key in query.relevant), name, query.group)


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
