"""Prometheus metrics. Labels come from fixed lists, so they hold nothing that a caller sent."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from cambium.runtime.workspace import Workspace
from cambium.stores.tracked_branch import TrackedBranch

_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self, space: Workspace, is_ready: Callable[[], bool]) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.request_seconds = Histogram(
            "cambium_request_seconds", "Time to answer a call, queueing included", buckets=_SECONDS, registry=registry
        )
        self.refusals = Counter("cambium_refusals", "Requests that were not served", ["reason"], registry=registry)
        self._tool_seconds = Histogram(
            "cambium_tool_seconds", "Time that a tool ran for", ["tool"], buckets=_SECONDS, registry=registry
        )
        self._tool_errors = Counter("cambium_tool_errors", "Calls that failed", ["tool"], registry=registry)
        self._recalls = Counter("cambium_recalls", "Recalls", ["outcome", "retrieval"], registry=registry)
        self._outcomes = {"answered": 0, "abstained": 0}
        self._counting = threading.Lock()
        abstention = Gauge("cambium_abstention_rate", "Share of recalls that abstained, so far", registry=registry)
        abstention.set_function(lambda: self._outcomes["abstained"] / max(1, sum(self._outcomes.values())))
        Gauge("cambium_ready", "1 once the index is warm", registry=registry).set_function(is_ready)
        age = Gauge("cambium_sync_age_seconds", "Time since the remote was last seen", ["scope"], registry=registry)
        for scope, store in space.shared.items():
            age.labels(scope).set_function(partial(_sync_age, store.branch))

    def record_call(self, tool: str, reply: Mapping[str, Any], seconds: float) -> None:
        self._tool_seconds.labels(tool).observe(seconds)
        outcome = outcome_of(reply)
        if outcome == "failed":
            self._tool_errors.labels(tool).inc()
        elif outcome in self._outcomes:
            self._recalls.labels(outcome, reply["retrieval"]).inc()
            with self._counting:
                self._outcomes[outcome] += 1

    def text(self) -> bytes:
        return generate_latest(self._registry)


def outcome_of(reply: Mapping[str, Any]) -> str:
    if "no_confident_match" in reply:
        return "abstained" if reply["no_confident_match"] else "answered"
    return "failed" if "error" in reply else "done"


def _sync_age(branch: TrackedBranch) -> float:
    """Infinite for a remote that was never reached, so that an alert on age fires; unknown if there is no remote."""
    seen = branch.sighting()
    if not seen.has_remote:
        return math.nan
    return math.inf if seen.synced_at is None else time.time() - seen.synced_at
