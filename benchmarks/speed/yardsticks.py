"""The measures that need no stdio server. Times are in milliseconds."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

import numpy as np

from benchmarks.scratch import scratch_project
from benchmarks.speed.report import Figures
from benchmarks.speed.sites import Site, pieces_of
from cambium.notes.items import Item
from cambium.recall.pipeline import search
from cambium.runtime.call import Call, no_progress
from cambium.runtime.session import Session
from cambium_index.vectors import vector_index
from cambium_models.profiles import PROFILES
from cambium_models.running import reference

T = TypeVar("T")
PROFILE = PROFILES["default"]


def times(work: Callable[[T], object], inputs: Iterable[T]) -> list[float]:
    found = []
    for given in inputs:
        began = time.perf_counter()
        work(given)
        found.append((time.perf_counter() - began) * 1000)
    return found


def median_time(work: Callable[[T], object], inputs: Iterable[T]) -> float:
    return float(np.median(times(work, inputs)))


def agreement_with_exact_scan(place: Site, count: int) -> Figures:
    """The share of the top 10 that is the same when every vector is scored."""
    session = Session(overrides=place.settings)
    try:
        call = Call(session)
        call.read(searchable=True)
        call.space.search.engine.embed_all(no_progress)
        found = []
        for exact_up_to in (vector_index.EXACT_UP_TO, sys.maxsize):
            with patch.object(vector_index, "EXACT_UP_TO", exact_up_to):
                searches = (search(call, query, 10) for query in place.texts.queries[:count])
                found.append([{hit.key for hit, _ in one.hits} for one in searches])
    finally:
        session.close()
    return {
        "same_as_exact": float(np.mean([len(quick & whole) / len(whole) for quick, whole in zip(*found, strict=True)]))
    }


def http(place: Site, seconds: float) -> Figures:
    from benchmarks import http_load

    load = http_load.measure(place.clone, place.environment, place.texts.queries, seconds)
    single, concurrent = load["single"], load["concurrent"]
    return {
        "http_one_client": single["throughput"],
        "http_32_clients": concurrent["throughput"],
        "http_server_cpu_per_call": concurrent["server_cpu_ms_per_call"],
        "http_errors": single["errors"] + concurrent["errors"],
    }


def reindexing(items: list[Item]) -> Figures:
    """Items a second: a full reindex, and sentence-transformers' `encode` on the same texts with the same models."""
    with tempfile.TemporaryDirectory() as folder, scratch_project("default", Path(folder)) as scratch:
        scratch.hold(items[:1])
        scratch.write(items)
        [ours] = times(lambda engine: engine.reindex(no_progress, full=True), [scratch.engine])
    texts = list(dict.fromkeys(piece.text for item in items for piece in pieces_of(item)))
    models = [reference.load(reference.download(model)) for model in PROFILE.models]
    times(lambda model: model.encode(texts[:8]), models)
    theirs = sum(times(lambda model: model.encode(texts), models))
    return {"reindex_rate": len(items) / ours * 1000, "reference_rate": len(items) / theirs * 1000}
