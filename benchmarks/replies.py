"""Measure on repo-docs how often a reply shows the answer, how long a reply is, and how much of it is text.

python -m benchmarks.replies [--data FOLDER] [--stores FOLDER] [--model NAME] [--time]

The weights of excerpts were tuned on every other project, starting with the first. Quote the held-out rows.
Intervals are 95%, from resampling projects. A reply's characters are those of its JSON as MCP sends it.
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import fit, repo_docs
from benchmarks.scratch import WORK
from cambium.recall import excerpts, pipeline, reply
from cambium.runtime.call import Call
from cambium.servers.pages import compact

_RESAMPLES = 2_000


class Ratio(NamedTuple):
    figure: str
    part: float
    whole: float


def measured(call: Call, query: repo_docs.Query, guess: str) -> Iterator[Ratio]:
    """Ask one query as the recall tool does by default, and give what it adds to each figure."""
    found = pipeline.search(call, query.text, reply.DEFAULT_HITS, pipeline.filters(call), guess=guess)
    built = reply.build(call, found, reply.DEFAULT_CHARACTERS, explain=False, trim=True)
    texts = [hit["content"] for hit in built["results"]] + [hit["content"] for hit in built["weak_matches"]]
    size = len(compact({**built, "warnings": []}))
    if query.relevant:
        yield Ratio("answer shown", query.is_shown(texts), 1)
        yield Ratio("answer in the hits' whole texts", query.is_shown(held.item.content for _, held in found.hits), 1)
    yield Ratio("characters", size, 1)
    yield Ratio("share that is text", sum(map(len, texts)), size)


def interval(sums: list[tuple[float, float]]) -> tuple[float, float, float]:
    """Return a ratio with its bounds, given each project's numerator and denominator."""
    table = np.array(sums, float)
    drawn = table[np.random.default_rng(0).integers(len(table), size=(_RESAMPLES, len(table)))].sum(axis=1)
    low, high = np.quantile(drawn[:, 0] / drawn[:, 1], (0.025, 0.975))
    return table[:, 0].sum() / table[:, 1].sum(), low, high


def timed(call: Call, query: repo_docs.Query) -> tuple[float, float]:
    """Return the seconds that the search and its excerpts take."""
    start = time.perf_counter()
    found = pipeline.search(call, query.text, reply.DEFAULT_HITS, pipeline.filters(call), guess=query.guess)
    searched = time.perf_counter()
    excerpts.select(found, reply.DEFAULT_CHARACTERS)
    return searched - start, time.perf_counter() - searched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--stores", type=Path, default=WORK / repo_docs.NAME, help="keeps the embedded repositories")
    parser.add_argument("--model", default="default")
    parser.add_argument("--only", choices=("tuned", "held out"))
    parser.add_argument("--time", action="store_true", help="also time the excerpts, on each query's first asking")
    options = parser.parse_args()
    if not (projects := [project for project in repo_docs.projects(options.data) if project.queries]):
        parser.exit(1, "repo-docs was not found. Run python -m benchmarks.repo_docs, or give --data.\n")
    sums: dict[tuple[str, str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(lambda: [0.0, 0.0]))
    seconds, calibrations = [], fit.held_out(options.model, options.data)
    for number, project in enumerate(projects):
        if options.only not in (None, side := "held out" if number % 2 else "tuned"):
            continue
        with project.opened(options.stores, options.model) as scratch:
            scratch.calibrate(calibrations[project.name])
            seconds += [timed(Call(scratch.session), query) for query in project.queries if options.time]
            for query in project.queries:
                for asked, guess in (("with a guess", query.guess), ("bare", "")):
                    for figure, part, whole in measured(Call(scratch.session), query, guess):
                        total = sums[side, asked, figure][project.name]
                        total[:] = total[0] + part, total[1] + whole
    print("| projects | asked | figure | value | interval |\n|---|---|---|---|---|")
    for row, by_project in sorted(sums.items()):
        form = ",.0f" if row[2] == "characters" else ".1%"
        value, low, high = interval([(part, whole) for part, whole in by_project.values()])
        print(f"| {' | '.join(row)} | {value:{form}} | {low:{form}} to {high:{form}} |")
    if seconds:
        search, selection = (1_000 * statistics.median(column) for column in zip(*seconds, strict=True))
        print(f"\nMedians with a guess: the search {search:.2f} ms, its excerpts {selection:.2f} ms.")


if __name__ == "__main__":
    main()
