"""Measures recall quality, and writes quality.json, quality.md and a plot."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks import datasets, fit
from benchmarks.quality import feedback, report, studies
from benchmarks.quality.studies import Measured
from benchmarks.scratch import WORK
from cambium_models.calibration import KEYWORD
from cambium_models.profiles import PROFILES


def measure(names: list[str], data: Path | None) -> Iterator[Measured]:
    for name in names:
        shipped = studies.Subject(name, {})
        if data:
            held_out = studies.Subject(name, fit.held_out(name, data))
            yield from studies.whole_docs(held_out, data)
            yield from studies.faq_pages(held_out, data)
            if name == "default":
                yield from studies.by_store_size(held_out, data)
                yield from studies.public(shipped, data)
        yield from studies.notes(shipped)
        if name == "default":
            yield from feedback.measure()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with docs-faq, and any sets in BEIR's layout")
    parser.add_argument("--out", type=Path, default=WORK)
    parser.add_argument("--profiles", nargs="+", choices=[*PROFILES, KEYWORD], default=[*PROFILES, KEYWORD])
    options = parser.parse_args()
    if (data := datasets.data_folder(options.data)) is None:
        if options.data:
            parser.error(fit.NO_DATA)
        print(f"Only the bundled notes are measured: {fit.NO_DATA}")
    measured = []
    for found in measure(options.profiles, data):
        print(f"{found.table}: {found.row}, {found.system}", flush=True)
        measured.append(found)
    report.write(measured, options.out)
    print(f"Wrote {options.out / 'quality.md'}")


main()
