"""Measures recall quality, and writes quality.json, quality.md and a plot."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.quality import report, studies
from benchmarks.quality.studies import NO_ASKS, WITH_ASKS, Measured
from benchmarks.scratch import WORK, scratch_project
from cambium_models.profiles import NO_MODEL, PROFILES


def measure(data: Path | None) -> Iterator[Measured]:
    with scratch_project("default") as scratch:
        yield from studies.notes(scratch)
        yield from studies.by_store_size(scratch)
        yield from studies.feedback(scratch)
        if data:
            folders = sorted(path.parent for path in (*data.glob("corpus.jsonl"), *data.glob("*/corpus.jsonl")))
            yield from studies.public(scratch, "default", folders)
    for model in (*(name for name in PROFILES if name != "default"), NO_MODEL):
        with scratch_project(model) as scratch:
            for asks in (WITH_ASKS, NO_ASKS):
                yield Measured("other profiles", model, asks, studies.on_notes(scratch, asks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder in BEIR's layout, or a folder of such folders")
    parser.add_argument("--out", type=Path, default=WORK)
    options = parser.parse_args()
    if options.data and not any(options.data.rglob("corpus.jsonl")):
        parser.error(f"there is no corpus.jsonl in {options.data}")
    measured = []
    for found in measure(options.data):
        print(f"{found.table}: {found.row}, {found.system}", flush=True)
        measured.append(found)
    report.write(measured, options.out)
    print(f"Wrote {options.out / 'quality.md'}")


main()
