"""The figures as JSON, as a table against their targets, and as a plot."""

import json
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.speed.sites import REAL_VECTORS_UP_TO

Figures = dict[str, float]


def write(by_size: dict[int, Figures], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lines = [
        "# Speed",
        "",
        f"Vectors are real up to {REAL_VECTORS_UP_TO:,} items, and synthetic beyond.",
        "",
        "| items | measure | result | against | ratio | target |",
        "|---|---|---|---|---|---|",
        *(f"| {size:,} | {' | '.join(row)} |" for size in by_size for row in _rows(by_size[size], by_size.get(10_000))),
        "",
        "![Recall latency against store size](speed.png)",
    ]
    (folder / "speed.json").write_text(json.dumps(by_size, indent=1) + "\n", encoding="utf-8")
    (folder / "speed.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    _plot(by_size, folder / "speed.png")


def _rows(found: Figures, at_10_000: Figures | None) -> Iterator[tuple[str, ...]]:
    def ratio(measure: str, ours: float, name: str, theirs: float, target: str, unit: str = "ms") -> tuple[str, ...]:
        return measure, f"{ours:,.1f} {unit}", f"{name}, {theirs:,.1f}", f"{ours / theirs:.2f}", target

    p50, empty = found["recall_p50"], found["empty_handshake"]
    main = found is at_10_000
    yield ratio("recall p50", p50, "the floor", _floor(found), "≤ 1.5" if main else "")
    if at_10_000 and not main:
        yield ratio("recall p50", p50, "at 10,000 items", at_10_000["recall_p50"], "≤ 3")
    yield ratio("spawn to handshake", found["handshake"], "an empty server", empty, "≤ 1.3")
    yield ratio("spawn to first hybrid recall", found["first_recall"], "that handshake", empty, "≤ 3" if main else "")
    yield ratio("the same, with no saved analysis", found["first_recall_ever"], "that handshake", empty, "")
    yield "resident memory", f"{found['memory_mb']:,.0f} MB", "", "", "≤ 450 MB" if main else "≤ 1.5 GB"
    if "same_as_exact" in found:
        yield "top 10 the same as an exact scan", f"{found['same_as_exact']:.1%}", "", "", "≥ 99%"
    if "stack_p50" in found:
        parts = found["write_and_embed"] + p50
        ours, theirs = found["reindex_items_per_second"], found["encode_items_per_second"]
        yield ratio("recall p50", p50, "sentence-transformers and LanceDB", found["stack_p50"], "≤ 0.5")
        yield ratio("recall p99, disturbed", found["disturbed_p99"], "its p50", found["disturbed_p50"], "≤ 4")
        yield ratio("capture, then recall", found["capture_then_recall"], "write, embed and recall", parts, "≤ 2")
        yield ratio("full reindex", ours, "sentence-transformers", theirs, "≥ 1.8", "items/s")
        yield "nDCG@10 lost by compiling", f"{found['ndcg_lost']:.4f}", "", "", "≤ 0.005"
        yield ratio(
            "HTTP, 32 clients", found["http_32_clients"], "one client", found["http_one_client"], "≥ 1", "calls/s"
        )
        yield "HTTP errors", f"{found['http_errors']:.0f}", "", "", "0"


def _floor(found: Figures) -> float:
    return found["encoding_p50"] + found["empty_call_p50"]


def _plot(by_size: dict[int, Figures], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    sizes, figures = list(by_size), list(by_size.values())
    axes.plot(sizes, [found["recall_p99"] for found in figures], "o--", color="#00694d", alpha=0.5, label="recall p99")
    axes.plot(sizes, [found["recall_p50"] for found in figures], "o-", color="#00694d", label="recall p50")
    axes.plot(sizes, list(map(_floor, figures)), ":", color="black", label="floor: encoding and an empty call")
    for size, found in by_size.items():
        if "stack_p50" in found:
            axes.plot(size, found["stack_p50"], "s", color="#e69f00", label="sentence-transformers and LanceDB, p50")
    axes.set(xscale="log", xlabel="items", ylabel="milliseconds, through a stdio client", ylim=(0, None))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=90)
