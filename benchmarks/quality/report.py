"""Outcomes as JSON, Markdown tables and plots."""

import json
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.quality.studies import FALSE_RATE, NO_ASKS, WITH_ASKS, Measured
from benchmarks.quality.systems import BM25, DENSE, MINILM_CUT_OFF, MINILM_FUSED, OURS
from cambium_index.tuning import metrics
from cambium_index.tuning.metrics import Outcome

PLOT = "quality.png"
_COLUMNS = ("ndcg@10", "mrr", "hit@5", "right", "wrong", "false", "calibration_error")
_BASELINES = {BM25: "#8c8c8c", DENSE: "#56b4e9", MINILM_CUT_OFF: "#e69f00", MINILM_FUSED: "#cc79a7"}
_OUR_COLOUR = "#00694d"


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
        "Brackets hold 95% bootstrap intervals. Cambium answers at its shipped threshold; each baseline at the best "
        f"cut-off for {FALSE_RATE:.0%} false answers, chosen in hindsight.",
    ]
    for table, members in groupby(zip(ordered, figures, strict=True), key=lambda pair: pair[0].table):
        lines += ["", f"## {table.capitalize()}", "", f"| | | queries | {' | '.join(_COLUMNS)} |", "|---" * 10 + "|"]
        for found, summary in members:
            cells = (_cell(summary[name]) if name in summary else "" for name in _COLUMNS)
            lines.append(f"| {found.row} | {found.system} | {len(found.outcomes)} | {' | '.join(cells)} |")
    folder.mkdir(parents=True, exist_ok=True)
    if "notes" in tables:
        _plot([found for found in measured if found.table == "notes"], folder / PLOT)
        lines += ["", f"![Risk against coverage, and reliability]({PLOT})"]
    (folder / "quality.json").write_text(json.dumps(rows, indent=1) + "\n", encoding="utf-8")
    (folder / "quality.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _cell(figure: metrics.Figure) -> str:
    return f"{figure['value']:.3f} ({figure['low']:.2f}–{figure['high']:.2f})"


def _plot(measured: list[Measured], path: Path) -> None:
    figure = Figure(figsize=(12, 7.2), layout="constrained")
    for asks, (trade, risk, reliability) in zip((WITH_ASKS, NO_ASKS), figure.subplots(2, 3), strict=True):
        for found in (found for found in measured if found.row == asks):
            _curves(trade, risk, found)
            if found.system == OURS:
                _reliability(reliability, found.outcomes)
        trade.set(title=f"Right against false answers, {asks}", xlim=(0, 0.5), ylim=(0, 1))
        trade.set(xlabel="unanswerable queries answered", ylabel="answerable queries answered rightly")
        trade.axvline(FALSE_RATE, color="black", linewidth=0.6, linestyle=":")
        risk.set(title=f"Risk against coverage, {asks}", xlim=(0, 1), ylim=(0, 0.7))
        risk.set(xlabel="all queries answered", ylabel="answers that are not right")
        reliability.set(title=f"Reliability of the top hit, {asks}", xlabel="relevance", ylabel="share that is right")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=90)


def _curves(trade: Axes, risk: Axes, found: Measured) -> None:
    outcomes = sorted(found.outcomes, key=lambda outcome: -outcome.confidence)
    answerable = sum(bool(outcome.relevant) for outcome in outcomes)
    right = np.cumsum([outcome.top_is_right for outcome in outcomes])
    false = np.cumsum([not outcome.relevant for outcome in outcomes])
    # No cut-off can fall between equal scores.
    ends = np.flatnonzero(np.diff([outcome.confidence for outcome in outcomes], append=-np.inf))
    colour, width = _BASELINES.get(found.system, _OUR_COLOUR), 2.2 if found.system == OURS else 1.1
    trade.plot(false[ends] / false[-1], right[ends] / answerable, color=colour, linewidth=width, label=found.system)
    risk.plot((ends + 1) / len(outcomes), 1 - right[ends] / (ends + 1), color=colour, linewidth=width)
    if found.system == OURS:
        last = sum(outcome.answered for outcome in outcomes) - 1
        trade.plot(false[last] / false[-1], right[last] / answerable, "o", color="black", label="shipped threshold")
        risk.plot((last + 1) / len(outcomes), 1 - right[last] / (last + 1), "o", color="black")


def _reliability(axes: Axes, outcomes: list[Outcome]) -> None:
    confidence = np.array([outcome.confidence for outcome in outcomes])
    right = np.array([outcome.top_is_right for outcome in outcomes])
    bins = [metrics.bin_of(confidence) == place for place in np.unique(metrics.bin_of(confidence))]
    shares = np.array([right[members].mean() for members in bins])
    margins = 1.96 * np.sqrt(shares * (1 - shares) / [members.sum() for members in bins])
    axes.plot((0, 1), (0, 1), color="black", linewidth=0.6, linestyle=":")
    axes.errorbar([confidence[members].mean() for members in bins], shares, margins, marker="o", color=_OUR_COLOUR)
