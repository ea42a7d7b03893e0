"""How the time and memory of import_memory and distill grow with ten times the input.

Each case runs in a process of its own. Linear growth is a ratio near 10; quadratic would be near 100.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from cambium import Cambium

_AGENTS = 5
_COMMITS_PER_CLAIM = 3
_WARM_UP = 30

Arguments = dict[str, str]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # git's included
    megabytes: float  # the peak, above that of a process which has done the same on a tiny input
    second_run_cpu_seconds: float


def _question(number: int) -> str:
    return f"Why does job {number} stall on queue {number % 97}?"


def _answer(number: int) -> str:
    return f"Worker {number} holds its lease for {number % 60} minutes — restart it, then replay the café's backlog."


def _written(source: str, path: Path, text: str) -> Arguments:
    path.write_text(text, encoding="utf-8")
    return {"source": source, "path": str(path)}


def _json(project: Path, count: int) -> Arguments:
    records = [{"id": number, "title": _question(number), "text": _answer(number)} for number in range(count)]
    return _written("json", project / "export.json", json.dumps(records, indent=2))


def _markdown(project: Path, count: int) -> Arguments:
    sections = (f"## {_question(number)}\n\n{_answer(number)}\n\n" for number in range(count))
    return _written("markdown", project / "notes.md", "# Runbook\n\n" + "".join(sections))


def _csv(project: Path, count: int) -> Arguments:
    rows = (f'{_question(number)},"{_answer(number)}"\n' for number in range(count))
    return _written("csv", project / "faq.csv", "question,answer\n" + "".join(rows))


def _board(project: Path, commits: int) -> Arguments:
    """Agents take turns to claim, finish and release."""
    claims: dict[str, dict[str, str]] = {}
    stream = []
    for commit in range(commits):
        number, step = divmod(commit, _COMMITS_PER_CLAIM)
        agent, task = f"agent-{number % _AGENTS}", _question(number)
        if step == 0:
            claims[agent] = {"task": task, "branch": f"fix-{number}", "status": "in-progress"}
        elif step == 1:
            claims[agent] |= {"status": "done", "note": _answer(number)}
        else:
            del claims[agent]
        event = (f"claims '{task}'", "-> done", f"releases '{task}' (merged)")[step]
        message, board = f"agentsync: {agent} {event}", json.dumps({"claims": claims}, indent=2)
        stream.append(
            f"commit refs/heads/agentsync\ncommitter A <a@example.com> {1_700_000_000 + commit} +0000\n"
            f"data {len(message)}\n{message}\nM 100644 inline claims.json\ndata {len(board)}\n{board}\n"
        )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=project, input="".join(stream).encode(), check=True)
    return {}


# The tool, the writer of its input, and the smaller size.
CASES: dict[str, tuple[str, Callable[[Path, int], Arguments], int]] = {
    "json": ("import_memory", _json, 5_000),
    "markdown": ("import_memory", _markdown, 5_000),
    "csv": ("import_memory", _csv, 5_000),
    "board": ("distill", _board, 500),
}


def _prepared(case: str, project: Path, size: int) -> tuple[Path, Arguments]:
    subprocess.run(["git", "init", "--quiet", str(project)], check=True)
    return project, CASES[case][1](project, size)


def _open(project: Path) -> Cambium:
    settings = {"CAMBIUM_AGENT_ID": "agent-a", "CAMBIUM_MODEL": "none", "CAMBIUM_RELEASE_CAPTURE": "1"}
    return Cambium(project, settings | {"CAMBIUM_CONFIG_FILE": str(project / "no-config.json")})


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


def _measure(tool: str, tiny: tuple[Path, Arguments], real: tuple[Path, Arguments], expected: int) -> Cost:
    with _open(tiny[0]) as cambium:  # pays for the imports
        cambium.call(tool, **tiny[1])
    added = "new_items" if tool == "distill" else "imported"
    with _open(real[0]) as cambium:
        floor, cpu_before, started = _peak_megabytes(), _cpu_seconds(), time.perf_counter()
        first = cambium.call(tool, **real[1])
        megabytes, cpu_between, seconds = _peak_megabytes() - floor, _cpu_seconds(), time.perf_counter() - started
        second = cambium.call(tool, **real[1])
        cpu_after = _cpu_seconds()
    if (first[added], second[added]) != (expected, 0):
        raise SystemExit(f"{tool} added {first[added]} items and then {second[added]}, not {expected} and then 0.")
    return Cost(seconds, cpu_between - cpu_before, megabytes, cpu_after - cpu_between)


def cost_of(case: str, size: int) -> Cost:
    # A child's peak memory starts from its parent's, so inputs are written by another child.
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        tiny = _prepared(case, Path(folder, "tiny"), _WARM_UP)
        real = fresh.submit(_prepared, case, Path(folder, "real"), size).result()
        expected = (size + 1) // _COMMITS_PER_CLAIM if case == "board" else size
        return fresh.submit(_measure, CASES[case][0], tiny, real, expected).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="only this case; may be repeated")
    print("| case | size | seconds | CPU seconds | peak MB | second run, CPU seconds |\n|---|---|---|---|---|---|")
    for case in parser.parse_args().case or CASES:
        size = CASES[case][2]
        cells = [
            f"{small:.2f} → {large:.2f}" + (f" (×{large / small:.1f})" if small else "")
            for small, large in zip(cost_of(case, size), cost_of(case, 10 * size), strict=True)
        ]
        print(f"| {case} | {size:,} → {10 * size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
