"""Outcomes as JSON, Markdown tables and plots."""

import json
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.quality.studies import BARE, GUESS, UNSEEN, WHOLE_DOCS, Measured
from benchmarks.quality.systems import BM25, FALSE_RATE, MINILM_CUT_OFF, OURS
from cambium_index.tuning import metrics
from cambium_index.tuning.metrics import Outcome

PLOT = "quality.png"
_COLUMNS = ("ndcg@10", "hit@1", "hit@5", "right", "wrong", "false", "precision", "calibration_error")
_BASELINES = {BM25: "#8c8c8c", MINILM_CUT_OFF: "#e69f00"}
_OUR_ROWS = {BARE: "#56b4e9", GUESS: "#009e73"}


def write(measured: list[Measured], folder: Path) -> None:
    tables = list(dict.fromkeys(found.table for found in measured))
    ordered = sorted(measured, key=lambda found: tables.index(found.table))
    figures = [metrics.summarise(found.outcomes, calibrated=found.system not in _BASELINES) for found in ordered]
    rows = [
        {"table": found.table, "row": found.row, "system": found.system, "queries": len(found.outcomes), **summary}
        for found, summary in zip(ordered, figures, strict=True)
    ]
    lines = [
        "# Recall quality",
        "",
        "Brackets hold 95% bootstrap intervals by project. Cambium answers at its own threshold; each baseline at the "
        f"best cut-off for {FALSE_RATE:.0%} false answers, chosen in hindsight.",
    ]
    for table, members in groupby(zip(ordered, figures, strict=True), key=lambda pair: pair[0].table):
        lines += ["", f"## {table.capitalize()}", "", f"| | | queries | {' | '.join(_COLUMNS)} |", "|---" * 11 + "|"]
        for found, summary in members:
            cells = (_cell(summary[name]) if name in summary else "" for name in _COLUMNS)
            lines.append(f"| {found.row} | {found.system} | {len(found.outcomes)} | {' | '.join(cells)} |")
    folder.mkdir(parents=True, exist_ok=True)
    plotted = [found for found in measured if found.table == f"{WHOLE_DOCS}, {UNSEEN}" and found.row in _OUR_ROWS]
    if plotted := [found for found in plotted if found.system in (OURS, *_BASELINES)]:
        _plot(plotted, folder / PLOT)
        lines += ["", f"![Right against false answers, and reliability]({PLOT})"]
    (folder / "quality.json").write_text(json.dumps(rows, indent=1) + "\n", encoding="utf-8")
    (folder / "quality.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _cell(figure: metrics.Figure) -> str:
    return f"{figure['value']:.3f} ({figure['low']:.2f}–{figure['high']:.2f})"


def _plot(measured: list[Measured], path: Path) -> None:
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    trade, reliability = figure.subplots(1, 2)
    for found in measured:
        colour = _BASELINES.get(found.system, _OUR_ROWS[found.row])
        _curve(trade, found, colour)
        if found.system == OURS:
            _reliability(reliability, found.outcomes, colour)
    trade.set(title="Whole docs; a dot marks the threshold", xlim=(0, 0.5), ylim=(0, 1))
    trade.set(xlabel="unanswerable queries answered", ylabel="answerable queries answered rightly")
    trade.axvline(FALSE_RATE, color="black", linewidth=0.6, linestyle=":")
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    reliability.set(title="Reliability of the top hit", xlabel="relevance", ylabel="share that is right", ylim=(0, 1))
    figure.savefig(path, dpi=90)


def _curve(axes: Axes, found: Measured, colour: str) -> None:
    outcomes = sorted(found.outcomes, key=lambda outcome: -outcome.confidence)
    answerable = sum(bool(outcome.relevant) for outcome in outcomes)
    right = np.array([outcome.top_is_right for outcome in outcomes]) / answerable
    false = np.array([not outcome.relevant for outcome in outcomes]) / (len(outcomes) - answerable)
    label = f"{OURS}, {found.row}" if found.system == OURS else found.system
    axes.plot(false.cumsum(), right.cumsum(), color=colour, linewidth=2 if found.system == OURS else 1.1, label=label)
    answered = [outcome.answered for outcome in outcomes]
    axes.plot(false[answered].sum(), right[answered].sum(), "o", color=colour)


def _reliability(axes: Axes, outcomes: list[Outcome], colour: str) -> None:
    confidence = np.array([outcome.confidence for outcome in outcomes])
    right = np.array([outcome.top_is_right for outcome in outcomes])
    bins = [metrics.bin_of(confidence) == place for place in np.unique(metrics.bin_of(confidence))]
    shares = np.array([right[members].mean() for members in bins])
    axes.plot((0, 1), (0, 1), color="black", linewidth=0.6, linestyle=":")
    axes.plot([confidence[members].mean() for members in bins], shares, marker="o", color=colour)
