"""Measures speed and memory, and writes speed.json, speed.md and a plot. Time never makes it fail."""

import argparse
import json
import tempfile
from pathlib import Path

import anyio
import numpy as np
from mcp import Client

from benchmarks import http_load
from benchmarks.scratch import MODEL_CACHE, WORK
from benchmarks.speed import report, serving, sites, yardsticks
from benchmarks.speed.report import Figures
from benchmarks.speed.sites import Site
from cambium_index.tuning import preparation
from cambium_models.running.encoder import Encoder

_ROUNDS = 10  # recall and its floor take turns, so that a busy moment hits both
_MAIN_SIZE = 10_000


async def at_any_size(place: Site, encoder: Encoder, queries: list[str], starts: int) -> Figures:
    recall, empty_call, encoding = [], [], []
    _, first_ever = await serving.start_up(serving.server(place), then_recall=True)  # this one saves the analysis
    async with serving.warm(serving.server(place)) as client, Client(serving.EMPTY) as empty:
        for part in (queries[start::_ROUNDS] for start in range(_ROUNDS)):
            recall += await serving.recalls(client, part)
            empty_call += [(await serving.call(empty, "nothing", query=query))[0] for query in part]
            encoding += yardsticks.times(encoder.query, part)
        memory = serving.resident_megabytes()
    start_ups = [
        (
            *await serving.start_up(serving.server(place), then_recall=True),
            *await serving.start_up(serving.EMPTY, then_recall=False),
        )
        for _ in range(starts)
    ]
    handshake, first_recall, empty_handshake, _ = np.median(start_ups, axis=0).tolist()
    return {
        "recall_p50": float(np.median(recall)),
        "recall_p99": float(np.quantile(recall, 0.99)),
        "encoding_p50": float(np.median(encoding)),
        "empty_call_p50": float(np.median(empty_call)),
        "memory_mb": memory,
        "handshake": handshake,
        "first_recall": first_recall,
        "first_recall_ever": first_ever,
        "empty_handshake": empty_handshake,
    }


async def while_writing(place: Site, encoder: Encoder, queries: list[str]) -> Figures:
    async with serving.warm(serving.server(place)) as client:
        round_trip = await serving.capture_then_recall(client, 30)
    write_and_embed = yardsticks.write_and_embed(place, encoder)
    times = await serving.disturbed(place, queries)
    return {
        "capture_then_recall": round_trip,
        "write_and_embed": write_and_embed,
        "disturbed_p50": float(np.median(times)),
        "disturbed_p99": float(np.quantile(times, 0.99)),
    }


def against_others(place: Site, encoder: Encoder, queries: list[str]) -> Figures:
    load = http_load.measure(place.clone, place.environment, queries, seconds=60)
    models = yardsticks.reference_models()
    ours, theirs = yardsticks.reindexing(models, 1_000)
    return {
        "http_one_client": load["single"]["throughput"],
        "http_32_clients": load["concurrent"]["throughput"],
        "http_errors": load["single"]["errors"] + load["concurrent"]["errors"],
        "stack_p50": float(np.median(yardsticks.assembled_stack(place, encoder, models, queries[:320]))),
        "reindex_items_per_second": ours,
        "encode_items_per_second": theirs,
        "ndcg_lost": yardsticks.ndcg_lost_by_compiling(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1_000, _MAIN_SIZE, 100_000])
    parser.add_argument("--quick", action="store_true", help="fewer queries, and only what any size measures")
    parser.add_argument("--out", type=Path, default=WORK)
    options = parser.parse_args()
    preparation.prepare(yardsticks.PROFILE, MODEL_CACHE, print)
    encoder = Encoder(yardsticks.PROFILE, MODEL_CACHE)
    queries = sites.queries()[: 50 if options.quick else 1_500]
    by_size: dict[int, Figures] = {}
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            place = sites.build(Path(folder), size)
            thorough = size == _MAIN_SIZE and not options.quick
            starts = 1 if options.quick else 9 if thorough else 3
            figures = anyio.run(at_any_size, place, encoder, queries if thorough else queries[:600], starts)
            if size >= _MAIN_SIZE and not options.quick:
                figures["same_as_exact"] = yardsticks.agreement_with_exact_scan(place, queries[:200])
            if thorough:
                figures |= anyio.run(while_writing, place, encoder, queries)
                figures |= against_others(place, encoder, queries)
        by_size[size] = {name: round(value, 4) for name, value in figures.items()}
        print(size, json.dumps(by_size[size]), flush=True)
    report.write(by_size, options.out)


main()
