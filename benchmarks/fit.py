"""Makes the data that ships in the package: the examples, and a calibration for each profile and for keywords alone.

    python -m benchmarks.fit [--data FOLDER] [PROFILE ...]

It sees only the fit projects, and the fit half of each public set's queries.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from benchmarks import datasets
from benchmarks.datasets import FIT_PROJECTS, Dataset
from benchmarks.scratch import MODEL_CACHE, WORK
from cambium.notes.items import Held
from cambium.runtime.documents import document
from cambium_index.tuning import fitting, training
from cambium_index.tuning.fitting import Case
from cambium_index.tuning.training import Bench
from cambium_index.vectors.vector_cache import VectorCache
from cambium_models import calibration, examples
from cambium_models.calibration import KEYWORD, Calibration
from cambium_models.compiling import compiler
from cambium_models.profiles import PROFILES
from cambium_models.running.encoder import Encoder

EXAMPLE_PROJECTS = ("ledger", "courier", "clinic", "vision")
PUBLIC_SETS = ("stackfaq", "hint3-sofmattress", "gitbugs", "conala")  # never LoCoMo: it is non-commercial
_MOST_PUBLIC_QUERIES = 700
_PUBLIC_ITEMS = 1_000  # besides the right answers; enough to compete with them, and quick to embed
_PUBLIC_SET_WEIGHT = 200  # each counts as this many cases, against about 15,000 from the notes


def as_project(dataset: Dataset) -> examples.Project:
    documents = [document(Held("local", item)) for item in dataset.items]
    return {
        "name": dataset.name,
        "notes": [
            {"id": d.key, "text": d.text, "topics": list(d.topics), "keywords": d.keywords, "asks": list(d.asks)}
            for d in documents
        ],
        "queries": [{"text": query.text, "relevant": sorted(query.relevant)} for query in dataset.queries],
    }


def packaged_examples() -> str:
    return json.dumps([as_project(datasets.project(name)) for name in EXAMPLE_PROJECTS], ensure_ascii=False) + "\n"


def bench_for(name: str) -> Bench | None:
    if name == KEYWORD:
        return None
    for model in PROFILES[name].models:
        compiler.prepare(model, MODEL_CACHE, print)
    encoder = Encoder(PROFILES[name], MODEL_CACHE)
    return Bench(encoder, VectorCache(WORK / "index" / f"embeddings-{encoder.fingerprint}.bin", encoder.width))


def cases_by_source(bench: Bench | None, data: Path | None) -> dict[str, list[Case]]:
    projects = [as_project(datasets.project(name)) for name in FIT_PROJECTS]
    cases = {"notes": list(training.project_cases(projects, bench))}
    for name in PUBLIC_SETS if data else ():
        public = datasets.beir(Path(data or "") / name).half("fit")
        public = _sampled(public)
        queries = zip(as_project(public)["queries"], (query.group for query in public.queries), strict=True)
        found = training.store_cases([document(Held("local", item)) for item in public.items], queries, bench, "none")
        weight = _PUBLIC_SET_WEIGHT / len(public.queries)
        cases[name] = [replace(case, weight=weight, sets_threshold=False) for case in found]
    return cases


def _sampled(dataset: Dataset) -> Dataset:
    queries = dataset.queries[:: len(dataset.queries) // _MOST_PUBLIC_QUERIES + 1]
    relevant = {key for query in queries for key in query.relevant}
    every = len(dataset.items) // _PUBLIC_ITEMS + 1
    items = [item for place, item in enumerate(dataset.items) if item.id in relevant or place % every == 0]
    return Dataset(dataset.name, tuple(items), queries)


def fitted(name: str, cases: dict[str, list[Case]]) -> Calibration:
    sources = ", ".join(["model-labelled engineering notes", *(source for source in cases if source != "notes")])
    keys = [] if name == KEYWORD else PROFILES[name].keys
    return fitting.fit([case for found in cases.values() for case in found], keys, sources)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help=f"a folder that holds {', '.join(PUBLIC_SETS)} in BEIR's layout")
    parser.add_argument("profiles", nargs="*", default=[KEYWORD, *PROFILES])
    options = parser.parse_args()
    examples.PATH.write_text(packaged_examples(), encoding="utf-8")
    for name in options.profiles:
        found = fitted(name, cases_by_source(bench_for(name), options.data))
        found.save(calibration.shipped_path(name))
        print(name, {cover: found.threshold(0.1, cover, 64) for cover in training.COVERS})


if __name__ == "__main__":
    main()
