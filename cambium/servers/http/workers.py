"""This spreads a server over several processes, since one Python process can use only one core.

The supervisor alone listens, and hands each connection to the ready worker that has the fewest. If the workers all
accepted for themselves, the first to wake would take a whole burst of lasting connections. The supervisor opens no
store and starts no thread, so it can fork at any time.
"""

import logging
import math
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from cambium.base.errors import CambiumError
from cambium.servers.http.metrics import PROCESS_ID, SharedCounts
from cambium_system.background import CORES

# Each message between the supervisor and a worker is one byte. After FAILED comes the reason.
CONNECTION, REBALANCE = b"c", b"b"
STARTED, READY, CLOSED, FAILED = b"S", b"R", b"C", b"!"
ALL_READY = "all ready"  # the key of the shared count that is 1 once every worker has been ready
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_RESTART_SECONDS = 1.0  # a worker that ends at once is started no more often than this
_BYTES_FOR_A_WORKER = 512 << 20
_log = logging.getLogger(__name__)


def default_count(limits: Path = Path("/sys/fs/cgroup")) -> int:
    """Return one worker for each core, or as many as a container's limits on CPU and memory allow."""
    count = CORES
    with suppress(OSError, ValueError):  # the file says "max" where there is no limit
        quota, period = map(int, (limits / "cpu.max").read_bytes().split())
        count = min(count, math.ceil(quota / period))
    with suppress(OSError, ValueError):
        count = min(count, int((limits / "memory.max").read_bytes()) // _BYTES_FOR_A_WORKER)
    return max(1, count)


@dataclass
class _Worker:
    """This is what the supervisor knows of a worker process."""

    number: int
    process_id: int
    channel: socket.socket
    has_started: bool = False
    is_ready: bool = False
    connections: int = 0


class Supervisor:
    """This starts the workers, hands them connections, replaces any that ends, and stops them."""

    def __init__(self, listener: socket.socket, counts: SharedCounts, work: Callable[[socket.socket], None]) -> None:
        """`work` runs in each worker, which ends when it returns. It must return once its channel is closed."""
        self._listener = listener
        self._counts = counts
        self._work = work
        self._workers: dict[socket.socket, _Worker] = {}
        self._children: set[int] = set()
        self._started_at = [-math.inf] * counts.workers
        self._signals, self._signalled = socket.socketpair()

    def run(self, on_started: Callable[[], None], stop_seconds: float) -> None:
        """Serve until a signal. `on_started` is called once, when calls can be answered."""
        self._listener.setblocking(False)
        self._signalled.setblocking(False)
        signal.set_wakeup_fd(self._signalled.fileno())
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        try:
            if self._supervise(until=self._can_answer):
                on_started()
                self._supervise(until=lambda: False)
        finally:
            self._stop(stop_seconds)

    def _supervise(self, until: Callable[[], bool]) -> bool:
        """Return false if a signal came first."""
        while not until():
            self._reap()
            self._start_missing()
            watched = [self._signals, *self._workers, *([self._listener] if self._can_answer() else [])]
            readable = select.select(watched, [], [], _RESTART_SECONDS)[0]
            if self._signals in readable:
                return False
            for source in readable:
                if source is self._listener:
                    self._hand_over()
                else:
                    self._hear(self._workers[source])
        return True

    def _can_answer(self) -> bool:
        return any(worker.has_started for worker in self._workers.values())

    def _start_missing(self) -> None:
        """The others wait until one is ready, so that the store is indexed once and they only open its files."""
        running = {worker.number for worker in self._workers.values()}
        is_indexed = any(self._counts[PROCESS_ID])
        if running and not is_indexed:
            return
        for number in range(self._counts.workers if is_indexed else 1):
            if number not in running and time.monotonic() >= self._started_at[number] + _RESTART_SECONDS:
                self._started_at[number] = time.monotonic()
                ours, theirs = socket.socketpair()
                if (process_id := os.fork()) == 0:
                    ours.close()
                    self._become_worker(number, theirs)
                theirs.close()
                ours.setblocking(False)
                self._workers[ours] = _Worker(number, process_id, ours)
                self._children.add(process_id)

    def _become_worker(self, number: int, channel: socket.socket) -> NoReturn:
        status = 1
        try:
            signal.set_wakeup_fd(-1)
            # A copy left open here would keep the port taken, or hide the supervisor's death from another worker.
            for inherited in (self._listener, self._signals, self._signalled, *self._workers):
                inherited.close()
            self._counts.worker = number
            self._work(channel)
            status = 0
        except CambiumError as error:
            channel.sendall(FAILED + os.fsencode(str(error)))
        except Exception:
            _log.exception("Worker %d failed", number)
        finally:
            os._exit(status)

    def _hand_over(self) -> None:
        try:
            connection = self._listener.accept()[0]
        except OSError:  # the client has gone already
            return
        started = [worker for worker in self._workers.values() if worker.has_started]
        with connection:
            for worker in sorted(started, key=lambda worker: (not worker.is_ready, worker.connections)):
                with suppress(OSError):  # it has just died, or it is stuck and its channel is full
                    socket.send_fds(worker.channel, [CONNECTION], [connection.fileno()])
                    worker.connections += 1
                    return

    def _hear(self, worker: _Worker) -> None:
        try:
            said = worker.channel.recv(1 << 16)
        except OSError:
            said = b""
        if not said or said.startswith(FAILED):
            self._forget(worker, os.fsdecode(said[1:]))
            return
        worker.connections -= said.count(CLOSED)
        worker.has_started |= STARTED in said
        if READY in said:
            # Lasting connections would otherwise never reach the new worker.
            for other in self._workers.values():
                with suppress(OSError):
                    other.channel.send(REBALANCE)
            worker.is_ready = True
            self._counts[PROCESS_ID][worker.number] = worker.process_id
            if all(self._counts[PROCESS_ID]):
                self._counts[ALL_READY][0] = 1

    def _forget(self, worker: _Worker, reason: str) -> None:
        del self._workers[worker.channel]
        worker.channel.close()
        self._counts[PROCESS_ID][worker.number] = 0
        if not (worker.has_started or self._workers):
            raise CambiumError(reason or "The server ended as it started. See the log above.")
        _log.warning("Worker %d has ended, and is replaced. %s", worker.number, reason)

    def _reap(self) -> None:
        """It waits for any child: as a container's first process, it also inherits a killed worker's git commands."""
        with suppress(ChildProcessError):
            while process_id := os.waitpid(-1, os.WNOHANG)[0]:
                self._children.discard(process_id)

    def _stop(self, seconds: float) -> None:
        signal.set_wakeup_fd(-1)
        for opened in (self._listener, self._signals, self._signalled, *self._workers):
            opened.close()
        deadline = time.monotonic() + seconds
        while self._children and time.monotonic() < deadline:
            time.sleep(0.02)
            self._reap()
        for process_id in self._children:
            os.kill(process_id, signal.SIGKILL)
