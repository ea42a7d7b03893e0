"""What `cambium enrich` does for recall on docs-faq, beside no asks and the asks in the data.

python -m benchmarks.enriching --url URL --model NAME [--data FOLDER] [PROJECT ...]
"""

import argparse
import hashlib
import json
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks import datasets, fit
from benchmarks.datasets import Dataset
from benchmarks.quality.studies import BARE, GUESS, Subject
from benchmarks.scratch import WORK, Scratch, scratch_project
from cambium.enrich import running
from cambium.enrich.answers import asks_in
from cambium.enrich.planning import Options
from cambium.enrich.prompt import prompt_for
from cambium.following.generated import generated_asks
from cambium.llm.model import Hints
from cambium.llm.server import Names, Server
from cambium.runtime.call import Call
from cambium_index.tuning import metrics

_PROFILE = "default"
_KEY = "CAMBIUM_ENRICH_API_KEY"
_TIMEOUT = 600
_COLUMNS = ("ndcg@10", "right", "wrong", "false")


class Remembering(Server):
    """This client keeps each answer in a file, so that checking and scoring can be repeated without the server."""

    def __init__(self, url: str, name: str, path: Path) -> None:
        super().__init__(url, name, os.environ.get(_KEY, ""), Names("--url", "--model", _KEY), retries=7)
        self._path = path
        self._known = {row["key"]: row["answer"] for row in datasets.rows(path)} if path.exists() else {}

    def answer(self, prompt: str, timeout: float, hints: Hints | None = None) -> str:
        key = hashlib.sha256(f"{self.name}\n{prompt}".encode()).hexdigest()
        if key not in self._known:
            self._known[key] = super().answer(prompt, timeout, hints)
            with self._path.open("a", encoding="utf-8") as file:
                print(json.dumps({"key": key, "answer": self._known[key]}), file=file)
        return str(self._known[key])


def enriched(scratch: Scratch, model: Server, project: Dataset) -> Dataset:
    """Enrich the project through the command's own code, in a real clone."""
    scratch.hold(project.items)
    call = Call(scratch.session)
    print(project.name, running.enrich(call, model, Options(again=True, timeout=_TIMEOUT), print))
    asks = {item.id: generated_asks(item) for _, item in call.space.catalog()}
    return replace(project, items=tuple(item.changed(asks=asks[item.id]) for item in project.items))


def unchecked(model: Server, project: Dataset) -> Dataset:
    found = (
        asks_in(model.answer(prompt_for([item]), _TIMEOUT, running.BRIEF), [item.id]).get(item.id, [])
        for item in project.items
    )
    return replace(project, items=tuple(i.changed(asks=asks) for i, asks in zip(project.items, found, strict=True)))


def report(subject: Subject, rows: dict[str, list[Dataset]]) -> None:
    queries = Counter(bool(query.relevant) for project in rows["no asks"] for query in project.queries)
    print(f"\n{queries[True]} answerable and {queries[False]} unanswerable queries; 95% intervals by project.\n")
    print(f"| | asks | {' | '.join(_COLUMNS)} |\n{'|---' * (len(_COLUMNS) + 2)}|")
    for row, projects in rows.items():
        asks = sum(len(item.asks) for project in projects for item in project.items)
        for measured in subject.measure("", row, projects, (BARE, GUESS)):
            figures = metrics.summarise(measured.outcomes)
            cells = ("{value:.3f} ({low:.2f} to {high:.2f})".format(**figures[name]) for name in _COLUMNS)
            print(f"| {measured.row} | {asks} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", help="by default, all that have queries")
    parser.add_argument("--url", required=True, help="of an OpenAI-compatible server")
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--answers", type=Path, default=WORK / "answers.jsonl", help="keeps the model's answers")
    options = parser.parse_args()
    if not (data := datasets.data_folder(options.data)):
        parser.error(fit.NO_DATA)
    asked = {project.name: project for project in datasets.real_docs(data) if project.queries}
    if unknown := set(options.projects) - set(asked):
        parser.error(f"{', '.join(sorted(unknown))}: the projects with queries are {', '.join(asked)}.")
    projects = [asked[name] for name in options.projects or asked]
    rows = {"no asks": [project.keeping_asks(0) for project in projects]}
    with scratch_project(_PROFILE) as scratch:
        model = Remembering(options.url, options.model, options.answers)
        rows[options.model] = [enriched(scratch, model, project) for project in rows["no asks"]]
    rows[f"{options.model}, unchecked"] = [unchecked(model, project) for project in rows["no asks"]]
    report(Subject(_PROFILE, fit.held_out(_PROFILE, data)), rows | {"the asks in the data": projects})


if __name__ == "__main__":
    main()
