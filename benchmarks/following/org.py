"""python -m benchmarks.following.org [--data FOLDER] [PROJECT ...]: repo-docs' projects behind one workspace.

Each project's questions are asked of that project alone, of all projects with `project=` given, and of all without.
"""

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks import fit, repo_docs
from benchmarks.scratch import WORK, Scratch, isolated_settings
from cambium import tools
from cambium.following.sources import FILE_NAME
from cambium.notes.items import Item
from cambium.runtime.call import Call, no_progress
from cambium.runtime.session import Session
from cambium_models.calibration import Calibration
from cambium_models.profiles import NO_MODEL

WAYS = "alone", "among all, with project=", "among all"
_COLUMNS = "First hit right", "Right section in the reply", "Answered rightly", "False answers"


class Outcome(NamedTuple):
    is_answerable: bool
    is_first: bool
    is_in_reply: bool
    is_right: bool  # the first result is a right section
    is_answered: bool
    seconds: float


def measure(
    projects: list[repo_docs.Project], stores: Path, model: str, calibrations: Mapping[str, Calibration]
) -> dict[tuple[str, str], list[Outcome]]:
    """Return the outcomes of each project's questions, by project and way of asking."""
    outcomes: dict[tuple[str, str], list[Outcome]] = {}
    with _together(projects, stores, model) as together:
        everything = repo_docs.sections(together)
        for project in (project for project in projects if project.queries):
            with project.opened(stores, model) as alone:
                for scratch in (alone, together):
                    scratch.calibrate(calibrations[project.name])
                own, among = repo_docs.sections(alone), [item for item in everything if item.project == project.name]
                ways = (alone, own, ""), (together, among, project.name), (together, among, "")
                for way, (scratch, items, only) in zip(WAYS, ways, strict=True):
                    outcomes[project.name, way] = [_asked(scratch, query, only, items) for query in project.queries]
    return outcomes


@contextmanager
def _together(projects: list[repo_docs.Project], stores: Path, model: str) -> Iterator[Scratch]:
    for project in projects:
        if not (stores / project.name / FILE_NAME).exists():
            project.write_repository(stores / project.name)
    others = os.pathsep.join(str(stores / project.name) for project in projects)
    subprocess.run(["git", "init", "--quiet", str(own := stores / "all-projects")], check=True)
    with closing(Session(overrides=isolated_settings(own, model) | {"CAMBIUM_OTHER_REPOS": others})) as session:
        scratch = Scratch(session)
        Call(session).read(searchable=True)
        if model != NO_MODEL:
            scratch.engine.embed_all(no_progress)
        yield scratch


def _asked(scratch: Scratch, query: repo_docs.Query, project: str, items: list[Item]) -> Outcome:
    relevant = query.relevant_ids(items)
    began = time.perf_counter()
    reply = tools.run(scratch.session, "recall", {"query": query.text, "project": project})
    seconds = time.perf_counter() - began
    are_right = [hit["id"] in relevant for hit in reply["results"] + reply["weak_matches"]]
    is_answered = bool(reply["results"])
    return Outcome(
        bool(query.relevant), any(are_right[:1]), any(are_right), is_answered and are_right[0], is_answered, seconds
    )


def _row(name: str, way: str, outcomes: list[Outcome]) -> str:
    answerable = [outcome for outcome in outcomes if outcome.is_answerable]
    columns = (
        [outcome.is_first for outcome in answerable],
        [outcome.is_in_reply for outcome in answerable],
        [outcome.is_right for outcome in answerable],
        [outcome.is_answered for outcome in outcomes if not outcome.is_answerable],
    )
    cells = (f"{statistics.fmean(column):.1%} of {len(column)}" if column else "none" for column in columns)
    return f"| {name} | {way} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROJECT", help="only these projects")
    parser.add_argument("--data", type=Path, help="the folder that holds repo-docs")
    parser.add_argument("--stores", type=Path, default=WORK / "repo-docs", help="keeps the embedded projects")
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    projects = [one for one in repo_docs.projects(options.data) if not options.names or one.name in options.names]
    if not any(project.queries for project in projects):
        parser.error("No project with questions was found. Fetch the pages with `python -m benchmarks.repo_docs`.")
    outcomes = measure(projects, options.stores.absolute(), options.model, fit.held_out(options.model, options.data))
    pooled = {way: [one for (_, asked), found in outcomes.items() if asked == way for one in found] for way in WAYS}
    print(f"| Project | Asked | {' | '.join(_COLUMNS)} |\n{'|---' * (len(_COLUMNS) + 2)}|")
    for (name, way), found in (*outcomes.items(), *((("all", way), found) for way, found in pooled.items())):
        print(_row(name, way, found))
    # The third way is not timed, since it finds each question's vector cached by the second.
    alone, among = (statistics.median(outcome.seconds for outcome in pooled[way]) for way in WAYS[:2])
    print(f"\nMedian recall among {len(projects)} projects with project=, to that alone: {among / alone:.2f}")


if __name__ == "__main__":
    main()
