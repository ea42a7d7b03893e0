"""This makes the data that ships in the package: the examples, and a calibration for each profile and for keywords.

    python -m benchmarks.fit [--data FOLDER] [PROFILE ...]

It sees the whole docs of repo-docs, the FAQ pages of docs-faq, and the fit projects of the notes.
"""

import argparse
import json
import random
import tempfile
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets, repo_docs
from benchmarks.datasets import DOCS, FIT_PROJECTS, Dataset
from benchmarks.scratch import MODEL_CACHE, WORK
from cambium.notes.items import ScopedItem
from cambium.runtime.documents import document
from cambium_index.scoring.candidates import Candidates
from cambium_index.tuning import fitting, training
from cambium_index.tuning.fitting import Case
from cambium_index.vectors.embeddings import Embedder
from cambium_models import calibration, examples
from cambium_models.calibration import FAQ, KEYWORD, MANUAL, NOTES, Calibration
from cambium_models.compiling import compiler
from cambium_models.profiles import NO_MODEL, PROFILES
from cambium_models.running.encoder import ProfileEncoder

EXAMPLE_PROJECTS = ("ledger", "courier", "clinic", "vision")
NO_DATA = (
    f"{DOCS} or {repo_docs.NAME} was not found. Fetch them with `python -m benchmarks.docs_faq` and "
    "`python -m benchmarks.repo_docs`, or name their parent folder with --data."
)
_FOLDS = 5
_CLOSE_MISSES = 25  # the last queries of each project of notes
_HOOKS = Path(__file__).parent / "hooks"


class Sample(NamedTuple):
    """This is all that one profile is fitted on. Prompts about other things are kept by the project that they met."""

    cases: list[Case]
    off_topic: dict[str, list[Candidates]]


def half_near_misses(notes: Dataset) -> Dataset:
    """Keep so many of the unanswerable queries that half name the very things that a note names."""
    queries, close = notes.queries[:-_CLOSE_MISSES], notes.queries[-_CLOSE_MISSES:]
    others = random.Random(notes.name).sample([query for query in queries if not query.relevant], len(close))
    return replace(notes, queries=(*(query for query in queries if query.relevant or query in others), *close))


@cache
def whole_docs(data: Path) -> list[Dataset]:
    """Give the projects of repo-docs that have queries, with their sections as the product follows them."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for project in (project for project in repo_docs.projects(data) if project.queries):
            with project.opened(Path(folder), NO_MODEL) as scratch:
                items = repo_docs.sections(scratch)
            found.append(Dataset(project.name, tuple(items), tuple(query.labelled(items) for query in project.queries)))
    return found


def as_project(dataset: Dataset) -> examples.Project:
    notes: list[examples.Note] = []
    for d in (document(ScopedItem("local", item)) for item in dataset.items):
        notes.append(
            {"id": d.key, "text": d.text, "topics": list(d.topics), "keywords": d.keywords, "asks": list(d.asks)}
        )
        if d.page:
            notes[-1]["page"] = d.page
    return {
        "name": dataset.name,
        "notes": notes,
        "queries": [{"text": q.text, "guess": q.guess, "relevant": sorted(q.relevant)} for q in dataset.queries],
    }


def packaged_examples() -> str:
    projects = [as_project(half_near_misses(datasets.project(name))) for name in EXAMPLE_PROJECTS]
    return json.dumps(projects, ensure_ascii=False) + "\n"


def embedder_for(name: str) -> Embedder | None:
    if name == KEYWORD:
        return None
    for model in PROFILES[name].models:
        compiler.prepare(model, MODEL_CACHE, print)
    (WORK / "index").mkdir(parents=True, exist_ok=True)
    return Embedder(ProfileEncoder(PROFILES[name], MODEL_CACHE), WORK / "index")


def sample(name: str, data: Path) -> Sample:
    embedder = embedder_for(name)
    notes = [as_project(half_near_misses(datasets.project(project))) for project in FIT_PROJECTS]
    faq, manuals = list(map(as_project, datasets.real_docs(data))), list(map(as_project, whole_docs(data)))
    cases = [
        *training.project_cases(manuals, embedder, MANUAL),
        *training.project_cases(faq, embedder, FAQ, notes),
        *training.project_cases(notes, embedder, NOTES, faq),
    ]
    # Of the hooks' ordinary inputs it sees the even lines, counted from 1. The odd ones are for measuring.
    prompts = (_HOOKS / "prompts.txt").read_text(encoding="utf-8").splitlines()[1::2]
    prompts += [row["output"] for row in datasets.rows(_HOOKS / "failures.jsonl")[1::2]]
    met = (*manuals, *notes[::2])
    return Sample(cases, {one["name"]: list(training.off_topic([one], prompts, embedder)) for one in met})


def fitted(name: str, given: Sample, without: frozenset[str] = frozenset()) -> Calibration:
    """Fit a profile's calibration, on all projects but some."""
    cases = [case for case in given.cases if case.group not in without]
    off_topic = [found for project, met in given.off_topic.items() if project not in without for found in met]
    keys = [] if name == KEYWORD else PROFILES[name].keys
    return fitting.fit(cases, off_topic, keys, "shipped: real docs and model-labelled notes")


def held_out(model: str, named: Path | None) -> dict[str, Calibration]:
    """Give each real project a calibration that was fitted without it. They are kept until the next refit."""
    if (data := datasets.data_folder(named)) is None:
        raise SystemExit(NO_DATA)
    name = KEYWORD if model == NO_MODEL else model
    folder = WORK / "held-out" / f"{name}-{zlib.crc32(calibration.shipped_path(name).read_bytes()):08x}"
    kinds = [[found.name for found in kind if found.queries] for kind in (whole_docs(data), datasets.real_docs(data))]
    given, calibrations = cache(lambda: sample(name, data)), dict[str, Calibration]()
    for fold in range(_FOLDS):
        left_out = frozenset(project for projects in kinds for project in projects[fold::_FOLDS])
        if not (path := folder / f"{fold}.json").exists():
            fitted(name, given(), left_out).save(path)
        calibrations |= dict.fromkeys(left_out, Calibration.model_validate_json(path.read_bytes()))
    return calibrations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help=f"a folder that holds {DOCS} and {repo_docs.NAME}")
    parser.add_argument("profiles", nargs="*", default=[KEYWORD, *PROFILES])
    options = parser.parse_args()
    if unknown := set(options.profiles) - {KEYWORD, *PROFILES}:
        parser.error(f"no such profile: {', '.join(sorted(unknown))}")
    if (data := datasets.data_folder(options.data)) is None or not repo_docs.projects(data):
        parser.exit(1, f"Nothing was changed, because a fit on notes alone gives false answers on docs. {NO_DATA}\n")
    examples.PATH.write_text(packaged_examples(), encoding="utf-8")
    for name in options.profiles:
        fitted(name, sample(name, data)).save(calibration.shipped_path(name))
        print(f"Wrote {calibration.shipped_path(name)}", flush=True)


if __name__ == "__main__":
    main()
