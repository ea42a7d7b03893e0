"""Makes the data that ships in the package: the examples, and a calibration for each profile and for keywords alone.

    python -m benchmarks.fit [--data FOLDER] [PROFILE ...]

It sees the real docs of docs-faq, and the fit projects of the notes.
"""

import argparse
import json
from pathlib import Path

from benchmarks import datasets
from benchmarks.datasets import DOCS, FIT_PROJECTS, Dataset
from benchmarks.scratch import MODEL_CACHE, WORK
from cambium.notes.items import ScopedItem
from cambium.runtime.documents import document
from cambium_index.tuning import fitting, training
from cambium_index.tuning.fitting import Case
from cambium_index.tuning.training import Bench
from cambium_index.vectors.vector_cache import VectorCache
from cambium_models import calibration, examples
from cambium_models.calibration import KEYWORD, Calibration
from cambium_models.compiling import compiler
from cambium_models.profiles import PROFILES
from cambium_models.running.encoder import ProfileEncoder

EXAMPLE_PROJECTS = ("ledger", "courier", "clinic", "vision")
_NO_MARGIN = 0.5
NO_DATA = f"{DOCS} was not found. Fetch it with `python -m benchmarks.docs_faq`, or name its parent folder with --data."


def as_project(dataset: Dataset) -> examples.Project:
    documents = [document(ScopedItem("local", item)) for item in dataset.items]
    return {
        "name": dataset.name,
        "notes": [
            {"id": d.key, "text": d.text, "topics": list(d.topics), "keywords": d.keywords, "asks": list(d.asks)}
            for d in documents
        ],
        "queries": [{"text": q.text, "guess": q.guess, "relevant": sorted(q.relevant)} for q in dataset.queries],
    }


def packaged_examples() -> str:
    return json.dumps([as_project(datasets.project(name)) for name in EXAMPLE_PROJECTS], ensure_ascii=False) + "\n"


def bench_for(name: str) -> Bench | None:
    if name == KEYWORD:
        return None
    for model in PROFILES[name].models:
        compiler.prepare(model, MODEL_CACHE, print)
    encoder = ProfileEncoder(PROFILES[name], MODEL_CACHE)
    return Bench(encoder, VectorCache(WORK / "index" / f"embeddings-{encoder.fingerprint}.bin", encoder.width))


def cases(bench: Bench | None, data: Path) -> list[Case]:
    notes = [as_project(datasets.project(name)) for name in FIT_PROJECTS]
    docs = list(map(as_project, datasets.real_docs(data)))
    return [
        *training.project_cases(docs, bench, calibration.DOCS, notes),
        *training.project_cases(notes, bench, "notes", docs),
    ]


def fitted(name: str, given: list[Case]) -> Calibration:
    keys = [] if name == KEYWORD else PROFILES[name].keys
    found = fitting.fit(given, keys, "shipped: real docs and model-labelled notes")
    if keys:  # with a model, the harder stores in the sample are margin enough; by keywords alone they are not
        found.bare.risk = found.guessed.risk = _NO_MARGIN
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help=f"a folder that holds {DOCS}")
    parser.add_argument("profiles", nargs="*", default=[KEYWORD, *PROFILES])
    options = parser.parse_args()
    if unknown := set(options.profiles) - {KEYWORD, *PROFILES}:
        parser.error(f"no such profile: {', '.join(sorted(unknown))}")
    if (data := datasets.data_folder(options.data)) is None:
        parser.exit(1, f"Nothing was changed, because a fit on notes alone gives false answers on docs. {NO_DATA}\n")
    examples.PATH.write_text(packaged_examples(), encoding="utf-8")
    for name in options.profiles:
        fitted(name, cases(bench_for(name), data)).save(calibration.shipped_path(name))
        print(f"Wrote {calibration.shipped_path(name)}", flush=True)


if __name__ == "__main__":
    main()
