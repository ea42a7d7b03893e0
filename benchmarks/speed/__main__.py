"""Measures speed and memory, and writes speed.json and speed.md as it goes, then a plot. Time never makes it fail."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import anyio

from benchmarks.scratch import MODEL_CACHE, WORK
from benchmarks.speed import report, serving, sites, texts, yardsticks
from benchmarks.speed.report import Figures
from benchmarks.speed.sites import Site
from cambium_index.tuning import preparation
from cambium_models.running.encoder import ProfileEncoder

_MAIN_SIZE = 10_000
_AT_ANY_SIZE = ("start", "recall", "exact", "capture")
_MEASURES = ("start", "recall", "exact", "command", "peers", "http", "gaps", "capture", "disturbed", "reindex")


def measures(place: Site, encoder: ProfileEncoder, *, quick: bool) -> dict[str, Callable[[], Figures]]:
    def peers() -> Figures:
        from benchmarks.speed.peers import compared

        return compared(place, encoder, 40 if quick else 500)

    return {
        "start": lambda: anyio.run(serving.start_up, place, 1 if quick else 7),
        "recall": lambda: anyio.run(serving.recall, place, encoder, 40 if quick else 1_000),
        "exact": lambda: yardsticks.agreement_with_exact_scan(place, 20 if quick else 200),
        "command": lambda: anyio.run(serving.command, place, 3 if quick else 15),
        "peers": peers,
        "http": lambda: yardsticks.http(place, 1 if quick else 15),
        "gaps": lambda: anyio.run(serving.gaps, place, 40 if quick else 1_000),
        "capture": lambda: anyio.run(serving.capture_then_recall, place, 3 if quick else 15),
        "disturbed": lambda: anyio.run(serving.disturbed, place, 40 if quick else 1_000),
        "reindex": lambda: yardsticks.reindexing(place.texts.items(20 if quick else 600)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, _MAIN_SIZE, 100_000])
    parser.add_argument("--data", type=Path, help="a folder of public sets, for real text")
    parser.add_argument("--only", nargs="+", choices=_MEASURES, help="these measures, at each size")
    parser.add_argument("--quick", action="store_true", help="few queries; start-up and recall unless --only is given")
    parser.add_argument("--vectors", type=Path, default=WORK / "speed", help="where vectors are kept between runs")
    parser.add_argument("--out", type=Path, default=WORK)
    options = parser.parse_args()
    if options.data and not any(options.data.glob("*/corpus.jsonl")):
        parser.error(f"no folder in {options.data} has a corpus.jsonl")
    preparation.prepare(yardsticks.PROFILE, MODEL_CACHE, print)
    encoder, source = ProfileEncoder(yardsticks.PROFILE, MODEL_CACHE), texts.load(options.data)
    note = (
        f"Up to {len(source.real):,} items are entries of {', '.join(source.sets)}; further ones are mixed from them."
    )
    by_size: dict[int, Figures] = {}
    for size in options.sizes:
        usual = ("start", "recall") if options.quick else _MEASURES if size == _MAIN_SIZE else _AT_ANY_SIZE
        with tempfile.TemporaryDirectory() as folder:
            place = sites.build(Path(folder), source, size, encoder, options.vectors)
            by_size[size] = anyio.run(serving.first_start, place)
            for name, measure in measures(place, encoder, quick=options.quick).items():
                if name in (options.only or usual):
                    began = time.monotonic()
                    found = {figure: round(value, 4) for figure, value in measure().items()}
                    print(f"{size} {name} ({time.monotonic() - began:.0f} s) {json.dumps(found)}", flush=True)
                    by_size[size] |= found
                    report.write(by_size, note, options.out)
    if len(by_size) > 1 and all("recall_p50" in found for found in by_size.values()):
        report.plot(by_size, options.out / "speed.png")


if __name__ == "__main__":
    main()
