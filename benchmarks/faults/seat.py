"""A place for one server, which is started again whenever it is killed."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from random import Random
from typing import Any

from benchmarks.faults.ledger import Ledger
from benchmarks.faults.server import Reply, Server, ServerLost
from benchmarks.faults.site import Site, Teammate
from benchmarks.faults.workload import SYNC

_KEPT_BACK = ("The history of ", "This clone keeps ")  # what a promotion leaves behind
_NEVER = datetime.min.replace(tzinfo=UTC)


class Seat:
    def __init__(self, site: Site, teammate: Teammate, ledger: Ledger) -> None:
        self.teammate = teammate
        self._site = site
        self._ledger = ledger
        self._server: Server | None = None
        self._file_limit: int | None = None
        self._calling = threading.Lock()
        self._synced_at = _NEVER
        self._durations: dict[str, float] = {}

    def call(self, tool: str, arguments: Mapping[str, Any], killer: Random | None = None) -> Reply:
        """Make a call and enter it in the ledger. With `killer`, the server dies at a random point of it."""
        with self._calling:
            return self._call(tool, arguments, killer)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """End the server after its present call, and hold up the next one."""
        with self._calling:
            self.close()
            yield

    def _call(self, tool: str, arguments: Mapping[str, Any], killer: Random | None) -> Reply:
        agent = self.teammate.agent
        try:
            server = self._server or self._start()
            with self._ledger.calling(agent, tool, arguments) as attempt:
                if killer:
                    self._server = None
                    delay = killer.uniform(0, self._durations.get(tool, 0.1))
                    reply = server.kill_during(tool, arguments, delay, with_git=killer.random() < 0.5)
                else:
                    started = time.monotonic()
                    reply = server.call(tool, **arguments)
                    self._durations[tool] = time.monotonic() - started
                if reply and "warnings" in reply:  # every other warning says that something is degraded
                    reply["warnings"] = [line for line in reply["warnings"] if not line.startswith(_KEPT_BACK)]
                self._ledger.enter(attempt, reply)
        except ServerLost as error:
            self._ledger.violate("crashes", f"a server of {agent}: {error}")
            self.close()
            return {"error": str(error)}
        if reply and tool == "recall":
            self._ledger.check_served(agent, reply, self._synced_at)
        if reply and (tool, arguments) == SYNC and reply.get("warnings") == [] and self._ledger.is_undisturbed(attempt):
            self._synced_at = attempt.began
        return reply or {"error": "killed"}

    def limit_files(self, size: int | None) -> None:
        self._file_limit = size
        if server := self._server:
            server.limit_files(size)

    def close(self) -> None:
        server, self._server = self._server, None
        if server:
            server.close()

    def _start(self) -> Server:
        environment = self._site.environment(self.teammate)
        self._server = server = Server(self.teammate.project, environment, self._log)
        self._synced_at = _NEVER
        server.limit_files(self._file_limit)
        return server

    def _log(self, text: str) -> None:
        if "Traceback" in text:
            self._ledger.violate("crashes", f"a server of {self.teammate.agent} logged: {text[-3000:]}")
