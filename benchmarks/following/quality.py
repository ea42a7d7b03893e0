"""This scores docs-faq as items, as followed pages, and as followed pages in a large repository with a history."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from benchmarks import fit
from benchmarks.datasets import rows
from benchmarks.following.repository import Commit, Repository, scratch_repository
from benchmarks.scratch import WORK
from cambium.notes.items import Item
from cambium.recall import evaluation
from cambium.recall.labelled_queries import LabelledQuery
from cambium_index.tuning.metrics import Outcome

Row = dict[str, Any]
Measured = tuple[str, bool, list[Outcome]]  # a layout, and whether there was a guess

_OTHER_CHARACTERS = 300  # of another page or commit, which keeps each to one passage
_COMMITS_PER_ENTRY = 3


def measure(data: Path, model: str, others: int) -> Iterator[Measured]:
    """`others` is the number of other pages, and of other commits. Both are made of bug reports from gitbugs."""
    outcomes: dict[tuple[str, bool], list[Outcome]] = defaultdict(list)
    projects = [path.parent for path in sorted(data.glob("docs-faq/*/queries.jsonl"))]
    calibrations = fit.held_out(model, data)
    reports = [row for row in rows(data / "gitbugs" / "corpus.jsonl") if row["title"] != row["text"]]
    with scratch_repository(model, WORK / "following") as repository:

        def ask(layout: str, project: Path, lines: dict[str, list[str]]) -> None:
            repository.scratch.calibrate(calibrations[project.name])
            for row in rows(project / "queries.jsonl"):
                for guess in ("", row["guess"]):
                    query = LabelledQuery(row["text"], frozenset(row["relevant"]), "query", project.name, guess)
                    outcomes[layout, bool(guess)].append(_outcome(repository, query, lines))

        for project in projects:
            entries = rows(project / "notes.jsonl")
            repository.scratch.hold(
                Item(id=row["id"], content=f"{row['heading']}\n\n{row['content']}", kind="") for row in entries
            )
            ask("items", project, {})
        yield from (("items", guess, outcomes["items", guess]) for guess in (False, True))
        repository.check_out("large", _large_repository(reports, others))
        for layout, parent, history in (
            ("followed", "", False),
            ("and its history", "", True),
            ("beside other pages", "large", False),
            ("and both histories", "large", True),
        ):
            repository.follow(history=history)
            for project in projects:
                entries = rows(project / "notes.jsonl")
                pages, lines = _pages(entries)
                repository.check_out(f"{parent}-{project.name}", [Commit("Add", pages), *_echoes(entries)], parent)
                repository.scratch.hold([])
                ask(layout, project, lines)
            yield from ((layout, guess, outcomes[layout, guess]) for guess in (False, True))


def _outcome(repository: Repository, query: LabelledQuery, lines: dict[str, list[str]]) -> Outcome:
    """A section stands for the entry that it lies in, since an entry may have headings of its own."""
    found, catalog = evaluation.outcome(repository.call, query), repository.call.space.catalog()

    def entry(key: str) -> str:
        source = held.item.source if (held := catalog.get(key)) else {}
        return lines[source["path"]][source["line"] - 1] if source.get("path") in lines else key

    ranked = list(map(entry, found.ranked))
    # A second section of one entry keeps its rank, and earns nothing.
    return replace(found, ranked=[key if ranked.index(key) == rank else "" for rank, key in enumerate(ranked)])


def _pages(entries: list[Row]) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Each entry under its heading, in its real page and format; and for each line of a page, its entry."""
    pages: dict[str, str] = {}
    lines: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        path = entry["path"]
        text = f"{_heading(path, entry['heading'], 2)}\n\n{entry['content']}\n\n"
        if path not in pages:
            text = f"{_heading(path, PurePosixPath(path).stem.replace('-', ' ').replace('_', ' '), 1)}\n\n{text}"
        pages[path] = pages.get(path, "") + text
        lines[path] += [entry["id"]] * text.count("\n")
    return pages, dict(lines)


def _heading(path: str, title: str, level: int) -> str:
    rule = "#*"[level - 1] * max(2 * len(title), 4)
    return f"{rule}\n{title}\n{rule}" if path.endswith(".rst") else f"{'#' * level} {title}"


def _echoes(entries: list[Row]) -> Iterator[Commit]:
    """The history that could crowd most: several commits for each entry, in the entry's own words."""
    for entry in entries:
        sentences = re.split(r"(?<=[.!?])\s+", " ".join(entry["content"].split()))
        for sentence in sentences[:_COMMITS_PER_ENTRY]:
            yield Commit(f"Document: {entry['heading']}\n\n{sentence[:_OTHER_CHARACTERS]}")


def _large_repository(reports: list[Row], count: int) -> Iterator[Commit]:
    def text(row: Row) -> str:
        return f"{row['title']}\n\n{row['text'][:_OTHER_CHARACTERS].lstrip('# ')}\n"

    pages = {f"docs/{row['metadata']['store']}/{row['_id']}.md": f"# {text(row)}" for row in reports[:count]}
    yield Commit("Add", pages)
    yield from (Commit(text(row)) for row in reports[::-1][:count])
