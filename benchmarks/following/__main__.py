"""python -m benchmarks.following [--data FOLDER]: the cost of following; with the data, its quality instead."""

import argparse
from pathlib import Path

from benchmarks.following import quality, scale
from cambium_index.tuning.metrics import summarise

_CELL = "{value:.3f} ({low:.2f} to {high:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds docs-faq and gitbugs")
    parser.add_argument("--pages", type=int, default=2_000)
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    if options.data is None:
        for name, figure in scale.measure(options.model, options.pages).items():
            print(f"{name}: {figure}")
        return
    print("| Layout | Guess | nDCG@10 | Right | False |\n|---|---|---|---|---|")
    for layout, guess, outcomes in quality.measure(options.data, options.model, options.pages):
        figures = summarise(outcomes)
        cells = (_CELL.format(**figures[name]) for name in ("ndcg@10", "right", "false"))
        print(f"| {layout} | {'yes' if guess else 'no'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
