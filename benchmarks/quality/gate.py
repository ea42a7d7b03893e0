"""Fails when quality on the bundled test projects drops below the committed baseline.

python -m benchmarks.quality.gate [--accept]
"""

import json
import sys
from pathlib import Path

from benchmarks.quality import studies
from benchmarks.scratch import scratch_project
from cambium_index.tuning import metrics

BASELINE = Path(__file__).parent / "baseline.json"
# How much worse each figure may be, signed. Another CPU rounds int8 differently, which moves a few queries.
_ALLOWED = {"ndcg@10": -0.008, "right": -0.02, "false": 0.015, "calibration_error": 0.015}

Figures = dict[str, dict[str, float]]


def measure() -> Figures:
    with scratch_project("default") as scratch:
        outcomes = {asks: studies.on_notes(scratch, asks) for asks in (studies.WITH_ASKS, studies.NO_ASKS)}
    summaries = {asks: metrics.summarise(found) for asks, found in outcomes.items()}
    return {asks: {name: summary[name]["value"] for name in _ALLOWED} for asks, summary in summaries.items()}


def drops(found: Figures, baseline: Figures) -> list[str]:
    return [
        f"{name} {asks} is {found[asks][name]}, against a baseline of {expected}"
        for asks, figures in baseline.items()
        for name, expected in figures.items()
        if (found[asks][name] - expected) / _ALLOWED[name] > 1
    ]


def main() -> None:
    found = measure()
    print(json.dumps(found))
    if "--accept" in sys.argv[1:]:
        BASELINE.write_text(json.dumps(found, indent=2) + "\n", encoding="utf-8")
    elif worse := drops(found, json.loads(BASELINE.read_bytes())):
        sys.exit("Quality dropped: " + "; ".join(worse))


if __name__ == "__main__":
    main()
