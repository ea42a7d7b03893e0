"""Labelled data: the bundled engineering notes, and any folder in BEIR's layout."""

import csv
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from cambium.notes.items import Item
from cambium.recall.labelled_queries import LabelledQuery

NOTES = Path(__file__).parent / "notes"
# Each writer wrote two projects, and both are on the same side, so that no writer's style is in both.
FIT_PROJECTS = ("ledger", "courier", "gateway", "clinic", "vision", "helpdesk", "storefront", "thermo")
TEST_PROJECTS = ("platform", "warehouse", "booking", "skirmish", "transcode", "newsroom", "stride", "huddle")

Half = Literal["fit", "test"]


@dataclass(frozen=True)
class Dataset:
    name: str
    items: tuple[Item, ...]
    queries: tuple[LabelledQuery, ...]

    def keeping_asks(self, every: int) -> "Dataset":
        """Only each n-th item keeps its asks; with 0, none does."""
        items = (
            item if every and place % every == 0 else item.changed(asks=[]) for place, item in enumerate(self.items)
        )
        return replace(self, items=tuple(items))

    def half(self, half: Half) -> "Dataset":
        """The same items, with the queries of half of the groups."""
        side = ("fit", "test").index(half)
        return replace(self, queries=tuple(q for q in self.queries if zlib.crc32(q.group.encode()) % 2 == side))


def project(name: str) -> Dataset:
    asks = {row["id"]: row["asks"] for row in _rows(NOTES / name / "asks.jsonl")}
    fields = ("id", "kind", "content", "why", "tags")
    items = [
        Item.model_validate({field: row[field] for field in fields} | {"asks": asks[row["id"]], "project": name})
        for row in _rows(NOTES / name / "notes.jsonl")
    ]
    queries = [
        LabelledQuery(row["text"], frozenset(row["relevant"]), row["class"], min(row["relevant"], default=row["id"]))
        for row in _rows(NOTES / name / "queries.jsonl")
    ]
    return Dataset(name, tuple(items), tuple(queries))


def pooled(name: str, parts: Iterable[Dataset]) -> Dataset:
    datasets = list(parts)
    return Dataset(name, sum((part.items for part in datasets), ()), sum((part.queries for part in datasets), ()))


def beir(folder: Path) -> Dataset:
    """A query with no row in qrels/test.tsv is unanswerable."""
    relevant: defaultdict[str, set[str]] = defaultdict(set)
    with (folder / "qrels" / "test.tsv").open(encoding="utf-8-sig", newline="") as file:
        for query_id, item_id, score in list(filter(None, csv.reader(file, delimiter="\t")))[1:]:
            if int(score) > 0:
                relevant[query_id].add(item_id)
    items = [
        Item(id=str(row["_id"]), content="\n".join(filter(None, (row.get("title"), row["text"]))), kind="")
        for row in _rows(folder / "corpus.jsonl")
    ]
    rows = _rows(folder / "queries.jsonl")
    groups = [str(row.get("metadata", {}).get("group", row["_id"])) for row in rows]
    # A group that is really a class, such as "out of scope", would put a whole class on one side of a split.
    if max(map(groups.count, set(groups))) > len(rows) / 10:
        groups = [str(row["_id"]) for row in rows]
    queries = [
        LabelledQuery(row["text"], frozenset(relevant[str(row["_id"])]), "query", group)
        for row, group in zip(rows, groups, strict=True)
    ]
    return Dataset(folder.name, tuple(items), tuple(queries))


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
