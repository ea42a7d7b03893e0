"""repo-docs is the whole documentation of 24 projects, with the questions that their users really asked.

Each query restates one thread of its project's tracker. A model wrote its text and guess, and the labels are
model-labelled. The pages belong to their projects' contributors, under the licences that `source.json` names, and are
never committed here: `python -m benchmarks.repo_docs` fetches them.
"""

import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.datasets import data_folder, rows
from benchmarks.scratch import Scratch, isolated_settings
from cambium.following.catalog import searched
from cambium.following.sources import FILE_NAME
from cambium.notes.items import Item
from cambium.recall.labelled_queries import LabelledQuery
from cambium.runtime.call import Call, no_progress
from cambium.runtime.session import Session
from cambium_models.profiles import NO_MODEL

NAME = "repo-docs"
_SHOWN_SHARE = 0.7
_WORD = re.compile(r"[^\W_]+")


class Place(NamedTuple):
    """A place is the lines of one labelled section, from its heading to its last line."""

    path: str
    start: int
    end: int

    def holds(self, item: Item) -> bool:
        # An item's line may be the overline of a title in reStructuredText, which is one before the label's.
        return item.source.get("path") == self.path and self.start - 1 <= item.source["line"] < self.end


@dataclass(frozen=True)
class Query:
    id: str
    project: str
    text: str
    detail: str  # the asker's situation
    guess: str
    relevant: tuple[Place, ...]  # the sections that resolve it; none if it is unanswerable
    related: tuple[Place, ...]  # the sections that are on its topic and do not resolve it
    quotes: tuple[str, ...]  # the words that carry the answer, one quote for each relevant section

    def relevant_ids(self, items: Iterable[Item]) -> frozenset[str]:
        return _ids(self.relevant, items)

    def related_ids(self, items: Iterable[Item]) -> frozenset[str]:
        return _ids(self.related, items)

    def labelled(self, items: Iterable[Item]) -> LabelledQuery:
        return LabelledQuery(self.text, self.relevant_ids(items), "query", self.project, self.guess)

    def is_shown(self, texts: Iterable[str]) -> bool:
        """Tell whether one of the texts has 70% of the adjacent word pairs of one of the quotes."""
        quotes = list(filter(None, map(_word_pairs, self.quotes)))
        return any(
            len(quote & text) >= _SHOWN_SHARE * len(quote) for text in map(_word_pairs, texts) for quote in quotes
        )


@dataclass(frozen=True)
class Project:
    name: str
    folder: Path
    queries: tuple[Query, ...]

    def pages(self) -> dict[str, bytes]:
        root = self.folder / "repo"
        return {
            page.relative_to(root).as_posix(): page.read_bytes() for page in sorted(root.rglob("*")) if page.is_file()
        }

    def write_repository(self, clone: Path) -> None:
        """Make `clone` a git repository that follows the pages. Its commit, and so its ids, are the same each time."""
        following = b'[sources]\ndocs = ["*.md", "*.mdx", "*.rst"]\n'
        stream = [b"commit refs/heads/main\ncommitter A <a@example.com> 1700000000 +0000\ndata 4\nAdd\n"]
        for path, data in (self.pages() | {FILE_NAME: following}).items():
            stream.append(b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data))
        if not (clone / ".git").exists():
            subprocess.run(["git", "init", "--quiet", "--initial-branch=main", str(clone)], check=True)
        subprocess.run(["git", "fast-import", "--quiet"], cwd=clone, input=b"".join(stream), check=True)
        subprocess.run(["git", "reset", "--quiet", "--hard"], cwd=clone, check=True)

    @contextmanager
    def opened(self, stores: Path, model: str, **settings: str) -> Iterator[Scratch]:
        """Open the project's repository under `stores`, fully embedded. It is made once, and kept for the next run."""
        clone = stores / self.name
        if not (clone / FILE_NAME).exists():
            self.write_repository(clone)
        session = Session(overrides=isolated_settings(clone, model) | settings)
        try:
            scratch = Scratch(session)
            Call(session).read(searchable=True)
            if model != NO_MODEL:
                scratch.engine.embed_all(no_progress)
            yield scratch
        finally:
            session.close()


def projects(data: Path | None = None) -> list[Project]:
    """Return the projects in a folder of sets, by name. Ten have no queries. Without the set there are none."""
    found = data_folder(data, NAME)
    return [
        Project(folder.name, folder, tuple(_query(folder.name, row) for row in (rows(asked) if asked.exists() else ())))
        for folder in (sorted(path.parent for path in (found / NAME).glob("*/repo")) if found else ())
        for asked in [folder / "queries.jsonl"]
    ]


def sections(scratch: Scratch) -> list[Item]:
    """Return every item that a recall can find in an opened project."""
    return [held.item for held in searched(Call(scratch.session).read(searchable=True))]


def _query(project: str, row: dict[str, Any]) -> Query:
    relevant, related = (
        tuple(Place(label["path"], label["start"], label["end"]) for label in row[name])
        for name in ("relevant", "related")
    )
    quotes = tuple(label["quote"] for label in row["relevant"])
    return Query(row["id"], project, row["text"], row["detail"], row["guess"], relevant, related, quotes)


def _ids(places: tuple[Place, ...], items: Iterable[Item]) -> frozenset[str]:
    return frozenset(item.id for item in items if any(place.holds(item) for place in places))


def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(_WORD.findall(text.lower())))
