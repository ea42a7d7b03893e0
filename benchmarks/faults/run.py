"""One epoch: fresh repositories, operations under faults, and an audit."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from random import Random
from typing import TypeVar

from benchmarks.faults import audit, workload
from benchmarks.faults.hazards import HAZARDS, Scene
from benchmarks.faults.ledger import Ledger
from benchmarks.faults.seat import Seat
from benchmarks.faults.site import Site, Teammate
from cambium.writing.upkeep import PUSH_STAMP

T = TypeVar("T")
_OPERATIONS_PER_HAZARD = 200
_OPERATIONS_PER_COUNT_COMMIT = 500  # stands for the hours between them
_PROBES = 30


class Run:
    def __init__(self, folder: Path, seed: str, clones: int, servers: int, model: str) -> None:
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
        """Get the model ready."""
        if error := self.site.command(self.site.teammates[0], "reindex").get("error"):
            raise RuntimeError(error)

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
                agent, dies = seat.teammate.agent, number in doomed
                accounts, deprecated = self.ledger.within_reach(agent), list(self.ledger.deprecated)
                tool, arguments = workload.choose(random, number, agent, accounts, deprecated, doomed=dies)
                seat.call(tool, arguments, random if dies else None)

        _side_by_side(work, self.seats)
        self.played += operations
        self.faults["kill"] += kills

    def audit(self) -> None:
        site, ledger = self.site, self.ledger
        for teammate in site.teammates:
            if error := site.command(teammate, "sync").get("error"):
                ledger.violate("crashes", f"{teammate.agent} could not sync: {error}")
        for account in ledger.accounts.values():
            account.in_transit = False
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
                        in_force.enter_context(HAZARDS[name](Scene(self.site, self.seats, self.ledger, self._random)))
                        self.faults[name] += 1
                    if number % _OPERATIONS_PER_COUNT_COMMIT == 0:
                        for teammate in self.site.teammates:
                            (teammate.home / PUSH_STAMP).unlink(missing_ok=True)
                    yield number


def _side_by_side(work: Callable[[T], None], subjects: Iterable[T]) -> None:
    with ThreadPoolExecutor(max_workers=64) as pool:
        list(pool.map(work, subjects))
