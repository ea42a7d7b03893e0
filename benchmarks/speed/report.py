"""The figures as JSON, as a table of ratios, and as a plot."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

Figures = dict[str, float]  # times are in milliseconds
Row = tuple[str, float, str, float]  # what is measured and its figure; the yardstick and its figure

PEERS = {"lancedb": "LanceDB", "sqlite": "sqlite-vec and FTS5"}


def write(by_size: dict[int, Figures], note: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["# Speed", "", note, "", "| Items | Measure | Cambium | Yardstick | Ratio |", "|---|---|---|---|---|"]
    for size, found in by_size.items():
        for measure, ours, yardstick, theirs in _rows(found, by_size):
            cells = f"{size:,}", measure, _shown(ours), f"{yardstick}: {_shown(theirs)}", f"{ours / theirs:.3g}"
            lines.append(f"| {' | '.join(cells)} |")
    (folder / "speed.json").write_text(json.dumps(by_size, indent=1) + "\n", encoding="utf-8")
    (folder / "speed.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def plot(by_size: dict[int, Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    sizes, figures = list(by_size), list(by_size.values())
    axes.plot(sizes, [found["recall_p99"] for found in figures], "o--", color="#00694d", alpha=0.5, label="recall p99")
    axes.plot(sizes, [found["recall_p50"] for found in figures], "o-", color="#00694d", label="recall p50")
    axes.plot(sizes, list(map(_floor, figures)), ":", color="black", label="floor: encoding and an empty call")
    axes.set(xscale="log", xlabel="items", ylabel="milliseconds, through a stdio client", ylim=(0, None))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=90)


def _rows(own: Figures, by_size: dict[int, Figures]) -> Iterator[Row]:
    """Those whose figures have been measured."""

    def row(measure: str, name: str, yardstick: str, other: str, size: int | None = None) -> Callable[[], Row]:
        return lambda: (measure, own[name], yardstick, (by_size[size] if size else own)[other])

    def round_trip(found: Figures) -> float:
        return found["capture"] + found["recall_after_capture"]

    rows = [
        row("Handshake, ms", "handshake", "an empty server's", "empty_handshake"),
        row("First hybrid recall, ms", "first_recall", "that handshake", "empty_handshake"),
        row("The same with no keyword index, ms", "first_recall_ever", "that handshake", "empty_handshake"),
        row("Private memory, MB", "private_mb", "at 1,000 items", "private_mb", 1_000),
        row("Private memory, MB", "private_mb", "resident", "resident_mb"),
        lambda: ("Recall p50, ms", own["recall_p50"], "the floor", _floor(own)),
        lambda: ("With a guess, ms", own["guess_p50"], "its floor", own["encoding_both_p50"] + own["empty_call_p50"]),
        row("Recall p50, ms", "recall_p50", "at 10,000 items", "recall_p50", 10_000),
        lambda: ("Hits in the top 10, %", own["same_as_exact"] * 100, "an exact scan's", 100),
        *(
            row("Recall p50 in process, ms", "cambium_in_process_p50", PEERS[peer], f"{peer}_in_process_p50")
            for peer in PEERS
        ),
        *(row("nDCG@10", "cambium_ndcg", PEERS[peer], f"{peer}_ndcg") for peer in PEERS),
        row("`cambium recall` beside a server, ms", "command", "`python -c pass`", "bare_python"),
        row("HTTP with 32 clients, calls/s", "http_32_clients", "one client", "http_one_client"),
        lambda: ("Capture, then recall, ms", round_trip(own), "at 1,000 items", round_trip(by_size[1_000])),
        lambda: ("Capture, then recall, ms", round_trip(own), "writing the file", own["durable_write"]),
        row("Recall p99 while disturbed, ms", "disturbed_p99", "its p50", "disturbed_p50"),
        row("The gaps list, ms", "gaps_first", "one recall", "gaps_recall_p50"),
        row("The gaps list again, ms", "gaps_again", "one recall", "gaps_recall_p50"),
        row("Reindex, items/s", "reindex_rate", "sentence-transformers", "reference_rate"),
    ]
    for make in rows:
        with suppress(KeyError):
            yield make()


def _floor(found: Figures) -> float:
    return found["encoding_p50"] + found["empty_call_p50"]


def _shown(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
