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
from typing import Any

from benchmarks.faults.run import Run

_ROUND_OPERATIONS = 2_500


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.faults",
        description="Run real servers under faults, and check that they keep what they acknowledged.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--operations", type=int, default=10_000, help="tool calls in all")
    parser.add_argument("--kills", type=int, default=200, help="calls during which the server gets SIGKILL")
    parser.add_argument("--seed", type=int, default=1, help="fixes the choices; the interleaving still varies")
    parser.add_argument("--clones", type=int, default=3, help="teammates, up to 26")
    parser.add_argument("--servers", type=int, default=2, help="for each clone")
    parser.add_argument("--model", default=os.environ.get("CAMBIUM_MODEL") or "fast", help="as CAMBIUM_MODEL")
    parser.add_argument("--output", type=Path, default=Path("build/faults.json"), help="where the figures go")
    options = parser.parse_args()
    if min(options.operations, options.clones, options.servers) < 1 or options.clones > 26:
        parser.error("--operations, --clones and --servers must be at least 1, and --clones at most 26")
    if not 0 <= options.kills <= options.operations:
        parser.error("--kills must be between 0 and --operations")
    if options.model == "none":
        parser.error("with no model there are no index files to damage; give --model fast")
    return options


def _share(total: int, part: int, parts: int) -> int:
    return total // parts + (part < total % parts)


def main() -> int:
    options = _options()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="cambium-faults-"))
    rounds = math.ceil(options.operations / _ROUND_OPERATIONS)
    with closing(Run(folder, options.seed, options.clones, options.servers, options.model)) as run:
        run.prepare()
        began = time.monotonic()
        for part in range(rounds):
            run.play(_share(options.operations, part, rounds), _share(options.kills, part, rounds))
            run.audit()
            print(f"{run.played:,} operations in {time.monotonic() - began:.0f} s", file=sys.stderr)
            for check, found in run.ledger.violations.items():
                if found:
                    print(f"  {check}: {len(found)}, the latest: {found[-1]}", file=sys.stderr)
    setting = {name: getattr(options, name) for name in ("seed", "clones", "servers", "model")}
    cost = {"seconds": round(time.monotonic() - began), "cpu_seconds": round(sum(os.times()[:4]))}
    figures: dict[str, Any] = setting | {"cores": os.cpu_count()} | cost | run.figures()
    options.output.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
    print(json.dumps(figures["violations"]), f"The figures are in {options.output}.", sep="\n")
    if any(figures["violations"].values()):
        print(f"The repositories are kept in {folder}.")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
