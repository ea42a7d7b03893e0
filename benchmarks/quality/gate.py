"""The gate fails when quality drops below the committed baseline, on the notes and on any real docs that are here.

    python -m benchmarks.quality.gate [--data FOLDER] [--accept]

The shipped calibration was fitted on these docs, so their figures here only show a change. Never quote them.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks import datasets, repo_docs
from benchmarks.datasets import TEST_PROJECTS, Dataset
from benchmarks.fit import NO_DATA
from benchmarks.quality import systems
from benchmarks.scratch import scratch_project
from cambium.recall import evaluation
from cambium.runtime.call import Call
from cambium_index.tuning import metrics

BASELINE = Path(__file__).parent / "baseline.json"
# How much worse each figure may be, signed. Another CPU rounds int8 differently, which moves a few queries.
_ALLOWED = {"ndcg@10": -0.01, "right": -0.03, "false": 0.025, "calibration_error": 0.025}
_MOST_ENTRIES = 30  # larger projects take longer to embed than CI has

_WHOLE_DOCS = ("awx-operator", "django-import-export", "k3d", "maturin", "react-tooltip", "sacred")  # likewise

Figures = dict[str, dict[str, float]]


def stores(data: Path | None) -> Iterator[tuple[str, list[Dataset]]]:
    notes = [datasets.project(name) for name in TEST_PROJECTS[::2]]
    yield "notes with asks, bare", [project.bare() for project in notes]
    yield "notes without asks, with a guess", [project.keeping_asks(0) for project in notes]
    if data:
        docs = [found.keeping_asks(0) for found in datasets.real_docs(data) if found.queries]
        docs = [project for project in docs if len(project.items) <= _MOST_ENTRIES]
        yield "FAQ pages, bare", [project.bare() for project in docs]
        yield "FAQ pages, with a guess", docs
        yield "FAQ pages, with a wrong guess", [project.swapping_guesses(1) for project in docs]


def measure(data: Path | None) -> Figures:
    outcomes: defaultdict[str, list[metrics.Outcome]] = defaultdict(list)
    with scratch_project("default") as scratch:
        for row, projects in stores(data):
            outcomes[row] += [outcome for project in projects for outcome in systems.ours(scratch, project)]
    for project in (project for project in repo_docs.projects(data) if project.name in _WHOLE_DOCS) if data else ():
        with systems.following(project, "default") as (scratch, docs):
            for row, asked in (("whole docs, bare", docs.bare()), ("whole docs, with a guess", docs)):
                outcomes[row] += [evaluation.outcome(Call(scratch.session), query) for query in asked.queries]
    summaries = {row: metrics.summarise(found) for row, found in outcomes.items()}
    return {row: {name: summary[name]["value"] for name in _ALLOWED} for row, summary in summaries.items()}


def drops(found: Figures, baseline: Figures) -> list[str]:
    return [
        f"{name} on {row} is {value}, against a baseline of {baseline[row][name]}"
        for row, figures in found.items()
        for name, value in figures.items()
        if (value - baseline[row][name]) / _ALLOWED[name] > 1
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--accept", action="store_true", help="make these figures the baseline")
    options = parser.parse_args()
    if (data := datasets.data_folder(options.data)) is None:
        print(f"Skipped the real docs: {NO_DATA}")
    found, baseline = measure(data), json.loads(BASELINE.read_bytes())
    print(json.dumps(found))
    if options.accept:
        BASELINE.write_text(json.dumps(baseline | found, indent=2) + "\n", encoding="utf-8")
    elif worse := drops(found, baseline):
        sys.exit("Quality dropped: " + "; ".join(worse))


if __name__ == "__main__":
    main()
