"""This measures what hooks inject, whether they recognise a failure, and what they cost."""

import argparse
import os
import tempfile
from collections import defaultdict
from pathlib import Path

import anyio

from benchmarks import datasets, repo_docs
from benchmarks.hooks import cost, fingerprints, replay
from benchmarks.scratch import scratch_project

_PARTS = ("notes", "docs", "subjects", "fingerprints", "cost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=_PARTS, help="by default, all that have their input")
    parser.add_argument("--data", type=Path, help=f"a folder that holds {repo_docs.NAME} and {datasets.DOCS}")
    parser.add_argument("--repository", type=Path, help="a clone whose commit subjects are to be the prompts")
    parser.add_argument("--rounds", type=int, default=40, help="processes to time for each kind of event")
    options = parser.parse_args()
    data = datasets.data_folder(options.data, repo_docs.NAME)
    if data is None and (options.data or options.part == "docs"):
        parser.error(f"{repo_docs.NAME} was not found; name its parent folder with --data")
    if options.part == "subjects" and not options.repository:
        parser.error("name a clone with --repository")
    parts = [options.part] if options.part else _PARTS
    with tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state  # for the conversations
        if data and "docs" in parts:
            _report(replay.on_docs(data))
        if options.repository and "subjects" in parts:
            _report(replay.on_commit_subjects(options.repository))
        for part, measure in (("notes", replay.on_notes), ("fingerprints", fingerprints.measure)):
            if part in parts:
                with scratch_project("default") as scratch:
                    _report(measure(scratch))
        if "cost" in parts:
            with scratch_project("default") as scratch:
                for kind, ratio in anyio.run(cost.measure, scratch, options.rounds).items():
                    print(f"{kind}: {ratio:.1f} times python -c pass")


def _report(counted: replay.Counted) -> None:
    rows = defaultdict(list)
    for row, counts in counted:
        rows[row].append(counts)
    for row, listed in sorted(rows.items()):
        print(f"{row}: {sum(listed):,} of {len(listed):,} ({sum(listed) / len(listed):.1%})", flush=True)


main()
