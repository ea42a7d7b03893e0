"""These are the Prometheus metrics, summed over all workers. Labels come from fixed lists, never from a caller."""

import math
import mmap
import os
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import accumulate, product
from typing import Any, Literal, get_args

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from cambium.runtime.workspace import Workspace
from cambium.stores.tracked_branch import TrackedBranch
from cambium.tools import TOOLS

Reason = Literal["host", "origin", "token", "rate", "size", "method", "path", "scope", "body", "unfinished"]
PROCESS_ID = "process id"  # the key under which each worker that is ready has its id

_REQUEST = ""  # stands in the place of a tool's name, for the time of a whole request
_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
_BOUNDS = (*map(str, _SECONDS), "+Inf")
_RECALLS = list(product(("answered", "abstained"), ("hybrid", "keyword")))
_NOT_SUMMED = ("process_start_time_seconds", "process_max_fds")


class SharedCounts:
    """This is a table in memory that survives a fork, with a cell for each key and worker.

    A worker writes only its own cells, so there is no lock between processes for a killed one to leave behind. A worker
    that replaces it goes on from its numbers.
    """

    def __init__(self, keys: Iterable[Hashable], workers: int) -> None:
        self.workers = workers
        self.worker = 0  # which one this process is
        keys = list(dict.fromkeys(keys))
        table = memoryview(mmap.mmap(-1, 8 * len(keys) * workers)).cast("d")
        self._cells = {key: table[row * workers : (row + 1) * workers] for row, key in enumerate(keys)}
        self._adding = threading.Lock()

    def __getitem__(self, key: Hashable) -> "memoryview[float]":
        """Return each worker's number."""
        return self._cells[key]

    def add(self, key: Hashable, amount: float = 1) -> None:
        with self._adding:
            self._cells[key][self.worker] += amount


def keys() -> list[Hashable]:
    """List what the metrics keep in the shared counts."""
    timed = product((_REQUEST, *TOOLS), (*_BOUNDS, "sum", "errors"))
    return [PROCESS_ID, *timed, *_RECALLS, *get_args(Reason)]


class Metrics:
    """This records what one worker does, and reports what all have done."""

    def __init__(self, counts: SharedCounts, space: Workspace, is_ready: Callable[[], bool]) -> None:
        self._counts = counts
        self._space = space
        self._is_ready = is_ready

    def record_request(self, seconds: float) -> None:
        self._record_time(_REQUEST, seconds)

    def record_refusal(self, reason: Reason) -> None:
        self._counts.add(reason)

    def record_call(self, tool: str, reply: Mapping[str, Any], seconds: float) -> None:
        self._record_time(tool, seconds)
        outcome = outcome_of(reply)
        if outcome != "done":
            self._counts.add((tool, "errors") if outcome == "failed" else (outcome, reply["retrieval"]))

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        requests = HistogramMetricFamily("cambium_request_seconds", "Time to answer a call, queueing included")
        requests.add_metric([], *self._histogram(_REQUEST))
        tools = HistogramMetricFamily("cambium_tool_seconds", "Time that a tool ran for", labels=["tool"])
        errors = CounterMetricFamily("cambium_tool_errors", "Calls that failed", labels=["tool"])
        for tool in TOOLS:
            if self._total((tool, "sum")):
                tools.add_metric([tool], *self._histogram(tool))
                errors.add_metric([tool], self._total((tool, "errors")))
        refusals = CounterMetricFamily("cambium_refusals", "Requests that were not served", labels=["reason"])
        for reason in get_args(Reason):
            refusals.add_metric([reason], self._total(reason))
        recalls = CounterMetricFamily("cambium_recalls", "Recalls", labels=["outcome", "retrieval"])
        for labels in _RECALLS:
            recalls.add_metric(labels, self._total(labels))
        age = GaugeMetricFamily("cambium_sync_age_seconds", "Time since the remote was last seen", labels=["scope"])
        for scope, store in self._space.shared.items():
            age.add_metric([scope], _sync_age(store.branch))
        yield from (requests, tools, errors, refusals, recalls, age)

        abstained = sum(self._total(labels) for labels in _RECALLS if labels[0] == "abstained")
        share = abstained / max(1, sum(map(self._total, _RECALLS)))
        workers = {int(process_id) for process_id in self._counts[PROCESS_ID] if process_id}
        yield GaugeMetricFamily("cambium_abstention_rate", "Share of recalls that abstained, so far", share)
        yield GaugeMetricFamily("cambium_ready", "1 once the index is warm", self._is_ready())
        yield GaugeMetricFamily("cambium_workers", "Worker processes that are ready", len(workers))
        yield from _of_processes(sorted({os.getpid(), *workers}))

    def _record_time(self, name: str, seconds: float) -> None:
        self._counts.add((name, _BOUNDS[bisect_left(_SECONDS, seconds)]))
        self._counts.add((name, "sum"), seconds)

    def _histogram(self, name: str) -> tuple[list[tuple[str, float]], float]:
        counts = accumulate(self._total((name, bound)) for bound in _BOUNDS)
        return list(zip(_BOUNDS, counts, strict=True)), self._total((name, "sum"))

    def _total(self, key: Hashable) -> float:
        return sum(self._counts[key])


def outcome_of(reply: Mapping[str, Any]) -> str:
    if "no_confident_match" in reply:
        return "abstained" if reply["no_confident_match"] else "answered"
    return "failed" if "error" in reply else "done"


def _of_processes(process_ids: list[int]) -> list[Metric]:
    """Return the usual metrics of a process, for these processes together."""
    totals: dict[str, Metric] = {}
    for process_id in process_ids:
        for metric in ProcessCollector(pid=process_id.__int__, registry=None).collect():
            total = totals.setdefault(metric.name, metric)
            if total is not metric and metric.name not in _NOT_SUMMED:
                total.samples[0] = total.samples[0]._replace(value=total.samples[0].value + metric.samples[0].value)
    return list(totals.values())


def _sync_age(branch: TrackedBranch) -> float:
    """The age is infinite for a remote that was never reached, so that an alert fires, and unknown for no remote."""
    seen = branch.remote_state()
    if not seen.has_remote:
        return math.nan
    return math.inf if seen.synced_at is None else time.time() - seen.synced_at
