"""`python -m benchmarks.faults`: exits with 1 if any promise was broken."""

import argparse
import json
import math
import os
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.faults.figures import Figures
from benchmarks.faults.run import Run


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.faults",
        description="Run real servers under faults, and check that they keep what they acknowledged.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--operations", type=int, default=10_000, help="tool calls in all")
    parser.add_argument("--kills", type=int, default=200, help="calls during which the server gets SIGKILL")
    parser.add_argument("--epoch", type=int, default=5_000, help="calls on one set of repositories, before an audit")
    parser.add_argument("--seed", type=int, default=1, help="fixes the choices; the interleaving still varies")
    parser.add_argument("--clones", type=int, default=3, help="teammates, up to 26")
    parser.add_argument("--servers", type=int, default=2, help="for each clone")
    parser.add_argument("--model", default=os.environ.get("CAMBIUM_MODEL") or "fast", help="of the first clone")
    parser.add_argument("--output", type=Path, default=Path("build/faults.json"), help="where the figures go")
    options = parser.parse_args()
    if min(options.operations, options.epoch, options.clones, options.servers) < 1 or options.clones > 26:
        parser.error("--operations, --epoch, --clones and --servers must be at least 1, and --clones at most 26")
    if not 0 <= options.kills <= options.operations:
        parser.error("--kills must be between 0 and --operations")
    return options


def _share(total: int, part: int, parts: int) -> int:
    return total // parts + (part < total % parts)


def _cpu_seconds() -> int:
    """With the fork server, which is given the time of each process that it has seen end."""
    this = psutil.Process()
    return round(sum(sum(process.cpu_times()[:4]) for process in (this, *this.children())))


def main() -> int:
    options = _options()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="cambium-faults-"))
    epochs, figures, began = math.ceil(options.operations / options.epoch), Figures(), time.monotonic()
    for epoch in range(epochs):
        place, seed = folder / f"epoch-{epoch + 1}", f"{options.seed}:{epoch}"
        with closing(Run(place, seed, options.clones, options.servers, options.model)) as run:
            run.prepare()
            run.play(_share(options.operations, epoch, epochs), _share(options.kills, epoch, epochs))
            run.audit()
        figures.add(run)
        print(f"Epoch {epoch + 1} of {epochs} ended after {time.monotonic() - began:.0f} s", file=sys.stderr)
        for check, found in run.ledger.violations.items():
            if found:
                print(f"  {check}: {len(found)}, the first: {found[0]}", file=sys.stderr)
        if not any(run.ledger.violations.values()):
            shutil.rmtree(place, ignore_errors=True)
    setting = {name: getattr(options, name) for name in ("seed", "epoch", "clones", "servers", "model")}
    cost = {"cores": os.cpu_count(), "seconds": round(time.monotonic() - began), "cpu_seconds": _cpu_seconds()}
    summary = setting | cost | figures.summary()
    options.output.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    print(json.dumps(summary["violations"]), f"The figures are in {options.output}.", sep="\n")
    if any(figures.violations.values()):
        print(f"The repositories are kept in {folder}.")
        return 1
    shutil.rmtree(folder, ignore_errors=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
