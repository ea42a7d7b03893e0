"""This loads labelled data: the bundled engineering notes, the pages of docs-faq, and any folder in BEIR's layout."""

import csv
import json
import random
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cambium.notes.items import Item
from cambium.recall.labelled_queries import LabelledQuery

_ROOT = Path(__file__).parent.parent
NOTES = _ROOT / "benchmarks" / "notes"
# Each writer wrote two projects, and both are on the same side, so that no writer's style is in both.
# The exception is each project's last 25 near misses, which one model wrote for all, with their guesses, after reading
# the notes. They name the very things that a note names, and ask about another matter.
FIT_PROJECTS = ("ledger", "courier", "gateway", "clinic", "vision", "helpdesk", "storefront", "thermo")
TEST_PROJECTS = ("platform", "warehouse", "booking", "skirmish", "transcode", "newsroom", "stride", "huddle")
DOCS = "docs-faq"
FETCHED = _ROOT / "build" / "data"


@dataclass(frozen=True)
class Dataset:
    name: str
    items: tuple[Item, ...]
    queries: tuple[LabelledQuery, ...]

    def keeping_asks(self, every: int) -> "Dataset":
        """Return the set in which only each n-th item keeps its asks. With 0, none does."""
        items = (
            item if every and place % every == 0 else item.changed(asks=[]) for place, item in enumerate(self.items)
        )
        return replace(self, items=tuple(items))

    def bare(self) -> "Dataset":
        return replace(self, queries=tuple(replace(query, guess="") for query in self.queries))

    def swapping_guesses(self, every: int) -> "Dataset":
        """Return the set in which each n-th query has the guess of another query on the same project."""
        order = random.Random(f"swap {self.name}").sample(self.queries, len(self.queries))
        queries = (
            query if place % every else replace(query, guess=order[place - 1].guess)
            for place, query in enumerate(order)
        )
        return replace(self, queries=tuple(queries))

    def sampled(self, items: int, queries: int) -> "Dataset":
        """Return a sample of the queries with their answers, and other items until there are `items` in all."""
        chance = random.Random(self.name)
        asked = chance.sample(self.queries, min(queries, len(self.queries)))
        relevant = {key for query in asked for key in query.relevant}
        others = [item for item in self.items if item.id not in relevant]
        others = chance.sample(others, min(len(others), max(0, items - len(relevant))))
        return Dataset(self.name, (*(item for item in self.items if item.id in relevant), *others), tuple(asked))


def project(name: str) -> Dataset:
    asks = {row["id"]: row["asks"] for row in rows(NOTES / name / "asks.jsonl")}
    fields = ("id", "kind", "content", "why", "tags")
    items = [
        Item.model_validate({field: row[field] for field in fields} | {"asks": asks[row["id"]], "project": name})
        for row in rows(NOTES / name / "notes.jsonl")
    ]
    guesses = {row["id"]: row["guess"] for row in rows(NOTES / name / "guesses.jsonl")}
    queries = [
        LabelledQuery(row["text"], frozenset(row["relevant"]), row["class"], name, guesses[row["id"]])
        for row in rows(NOTES / name / "queries.jsonl")
    ]
    return Dataset(name, tuple(items), tuple(queries))


def data_folder(named: Path | None = None, holding: str = DOCS) -> Path | None:
    """Return the folder of sets that holds the given set: the one named, the one fetched, or one that clones share."""
    places = [named] if named else [FETCHED, _ROOT.parent / "shared" / "data"]
    return next((place for place in places if any((place / holding).glob("*/queries.jsonl"))), None)


def real_docs(data: Path, *, detail: bool = False) -> list[Dataset]:
    """Return a set for each project of docs-faq; some have no queries. `detail` adds a report's text to its title."""
    found = []
    for path in sorted((data / DOCS).glob("*/notes.jsonl")):
        name, asked = path.parent.name, path.with_name("queries.jsonl")
        items = [
            Item(id=row["id"], content=f"{row['heading']}\n\n{row['content']}", asks=row["asks"], project=name)
            for row in rows(path)
        ]
        queries = [
            LabelledQuery(text.strip(), frozenset(row["relevant"]), "", name, row["guess"])
            for row in (rows(asked) if asked.exists() else ())
            for text in [f"{row['text']}\n{row['detail']}" if detail else row["text"]]
        ]
        found.append(Dataset(name, tuple(items), tuple(queries)))
    return found


def pooled(name: str, parts: Iterable[Dataset]) -> Dataset:
    datasets = list(parts)
    return Dataset(name, sum((part.items for part in datasets), ()), sum((part.queries for part in datasets), ()))


def beir(folder: Path) -> Dataset:
    """Read a folder in BEIR's layout. A query with no row in qrels/test.tsv is unanswerable."""
    relevant: defaultdict[str, set[str]] = defaultdict(set)
    with (folder / "qrels" / "test.tsv").open(encoding="utf-8-sig", newline="") as file:
        for query_id, item_id, score in list(filter(None, csv.reader(file, delimiter="\t")))[1:]:
            if int(score) > 0:
                relevant[query_id].add(item_id)
    items = [
        Item(id=str(row["_id"]), content="\n".join(filter(None, (row.get("title"), row["text"]))), kind="")
        for row in rows(folder / "corpus.jsonl")
    ]
    asked = rows(folder / "queries.jsonl")
    groups = [str(row.get("metadata", {}).get("group", row["_id"])) for row in asked]
    # A group that is really a class, such as "out of scope", would put a whole class on one side of a split.
    if max(map(groups.count, set(groups))) > len(asked) / 10:
        groups = [str(row["_id"]) for row in asked]
    queries = [
        LabelledQuery(row["text"], frozenset(relevant[str(row["_id"])]), "query", group)
        for row, group in zip(asked, groups, strict=True)
    ]
    return Dataset(folder.name, tuple(items), tuple(queries))


def rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
