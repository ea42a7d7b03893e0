"""Plays the operations in rounds, with an audit after each."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from benchmarks.faults import audit, workload
from benchmarks.faults.hazards import HAZARDS
from benchmarks.faults.ledger import Ledger
from benchmarks.faults.seat import Seat
from benchmarks.faults.server import Server
from benchmarks.faults.site import Site, Teammate
from cambium.notes.items import SCOPES
from cambium.writing.upkeep import PUSH_STAMP

T = TypeVar("T")
_OPERATIONS_PER_HAZARD = 70
_OPERATIONS_PER_MINUTE = 100  # of pretended time, for the limit on usage commits
_PROBES = 30
_PARTICULARS = re.compile(r"k-[0-9a-f]{8}|\b[0-9a-f]{12,}\b|/\S+|\d+")


class Run:
    def __init__(self, folder: Path, seed: int, clones: int, servers: int, model: str) -> None:
        """`servers` is for each clone."""
        self.site = Site(folder, clones, model)
        self.ledger = Ledger()
        self.seats = [Seat(self.site, teammate, self.ledger) for teammate in self.site.teammates * servers]
        self.faults: Counter[str] = Counter()
        self.played = 0
        self._seed = seed
        self._random = Random(seed)
        self._hazard_names = cycle(HAZARDS)

    def prepare(self) -> None:
        """Get the model ready, and let one server write the bytecode that the others may not."""
        teammate = self.site.teammates[0]
        self.site.command(teammate, "reindex")
        server = Server(teammate.project, self.site.environment(teammate), lambda log: None)
        server.call("status")
        server.close()

    def play(self, operations: int, kills: int) -> None:
        numbers = range(self.played, self.played + operations)
        doomed = set(self._random.sample(numbers, kills))
        schedule, taking = self._schedule(numbers), threading.Lock()

        def work(seat: Seat) -> None:
            while True:
                with taking:
                    number = next(schedule, None)
                if number is None:
                    return
                random = Random(f"{self._seed}:{number}")
                accounts, deprecated = self.ledger.within_reach(seat.teammate.agent), list(self.ledger.deprecated)
                tool, arguments = workload.choose(random, number, accounts, deprecated, doomed=number in doomed)
                seat.call(tool, arguments, random if number in doomed else None)

        _side_by_side(work, self.seats)
        self.played += operations
        self.faults["kill"] += kills

    def audit(self) -> None:
        site, ledger = self.site, self.ledger
        _side_by_side(lambda teammate: site.command(teammate, "sync"), site.teammates)
        copies = site.copies()
        audit.check_writes(ledger, copies)
        audit.check_counts(ledger, copies)
        _side_by_side(lambda seat: audit.check_deprecations(ledger, seat), self.seats)
        queries = workload.probe_queries(self._random, list(ledger.accounts.values()), _PROBES)

        def check_index(teammate: Teammate) -> None:
            audit.check_index(ledger, site, [seat for seat in self.seats if seat.teammate == teammate], queries)

        _side_by_side(check_index, site.teammates)

    def close(self) -> None:
        _side_by_side(Seat.close, self.seats)

    def figures(self) -> dict[str, Any]:
        ledger = self.ledger
        scopes = Counter(held[0][0] for held in self.site.copies().values())
        outcomes = sum(ledger.outcomes.values(), Counter[str]())
        writes = ("captured", "endorsed", "promoted", "revised", "generalized", "verified", "deprecated")
        errors = Counter(_PARTICULARS.sub("_", error)[:200] for error in ledger.errors.elements())
        return {
            "operations": self.played,
            "faults": dict(self.faults),
            "kills_before_the_reply": outcomes["killed"],
            "acknowledged_writes": sum(outcomes[status] for status in writes),
            "acknowledged_recall_counts": ledger.recalls.total(),
            "doubtful_recall_counts": ledger.doubtful_recalls.total(),
            "items": {scope: scopes[scope] for scope in SCOPES},
            "deprecated_items": len(ledger.deprecated),
            "violations": {check: len(found) for check, found in ledger.violations.items()},
            "outcomes": {tool: dict(counts) for tool, counts in sorted(ledger.outcomes.items())},
            "errors": dict(errors.most_common()),
            "violation_details": ledger.violations,
        }

    def _schedule(self, numbers: range) -> Iterator[int]:
        """The numbers, with one hazard in force for a part of each stretch of them."""
        stretch = max(1, min(_OPERATIONS_PER_HAZARD, len(numbers) // len(HAZARDS)))
        for start in range(0, len(numbers), stretch):
            part = numbers[start : start + stretch]
            calm = self._random.randint(len(part) // 3, len(part) * 3 // 4)
            with ExitStack() as in_force:
                for place, number in enumerate(part):
                    if place == calm:
                        name = next(self._hazard_names)
                        in_force.enter_context(HAZARDS[name](self.site, self.seats, self._random))
                        self.faults[name] += 1
                    if number % _OPERATIONS_PER_MINUTE == 0:
                        for teammate in self.site.teammates:
                            (teammate.home / PUSH_STAMP).unlink(missing_ok=True)
                    yield number


def _side_by_side(work: Callable[[T], None], subjects: Iterable[T]) -> None:
    with ThreadPoolExecutor(max_workers=64) as pool:
        list(pool.map(work, subjects))
