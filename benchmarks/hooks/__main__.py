"""Measures what hooks inject, and what they cost."""

import argparse
import os
import tempfile
from pathlib import Path

import anyio

from benchmarks import datasets
from benchmarks.hooks import cost, replay
from benchmarks.scratch import scratch_project


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["injections", "cost"], help="by default, both")
    parser.add_argument("--data", type=Path, help=f"a folder that holds {datasets.DOCS}")
    parser.add_argument("--calibrations", type=Path, help="the held-out folder of an earlier run, to save fitting")
    parser.add_argument("--rounds", type=int, default=40, help="processes to time for each kind of event")
    options = parser.parse_args()
    data = datasets.data_folder(options.data)
    if options.data and data is None:
        parser.error(f"there is no {datasets.DOCS} in {options.data}")
    with tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state  # for the conversations
        if options.part != "cost":
            with scratch_project("default") as scratch:
                for row, counts in sorted(replay.measure(scratch, data, options.calibrations).items()):
                    print(f"{row}: {sum(counts):,} of {len(counts):,} ({sum(counts) / len(counts):.1%})", flush=True)
        if options.part != "injections":
            with scratch_project("default") as scratch:
                for kind, ratio in anyio.run(cost.measure, scratch, options.rounds).items():
                    print(f"{kind}: {ratio:.1f} times python -c pass")


main()
