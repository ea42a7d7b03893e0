"""The one owner of threads, and the one way to start work that outlives the process."""

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_log = logging.getLogger(__name__)


class Stopped(BaseException):
    """Unwinds a task whose owner has closed. It is no `Exception`, so that nothing records it as a failure."""


class Task(threading.Thread):
    def __init__(self, name: str, work: Callable[[], object], grace: float) -> None:
        super().__init__(name=name, daemon=True)
        self.began = time.monotonic()
        self.grace = grace
        self.stop_at = math.inf
        self._work = work

    def run(self) -> None:
        try:
            self._work()
        except Stopped:
            _log.debug("%s was stopped", self.name)
        except Exception:
            _log.exception("The background task %s failed", self.name)


def checkpoint() -> None:
    """End the calling task if its time is up. Whatever waits or loops for long calls this."""
    task = threading.current_thread()
    if isinstance(task, Task) and time.monotonic() >= task.stop_at:
        raise Stopped


class Background:
    """Starts, names and stops threads. Once `close` has returned, none of them is left."""

    def __init__(self) -> None:
        self.closing = threading.Event()
        self._tasks: list[Task] = []
        self._pools: dict[str, ThreadPoolExecutor] = {}
        self._starting = threading.RLock()

    def start(self, name: str, work: Callable[[], object], *, grace: float = 0) -> Task | None:
        """Start a task, unless the owner is closing. It may go on for `grace` seconds after closing begins."""
        with self._starting:
            if self.closing.is_set():
                return None
            task = Task(name, work, grace)
            task.start()
            self._tasks = [*filter(Task.is_alive, self._tasks), task]
            return task

    def start_once(self, name: str, work: Callable[[], object], *, grace: float = 0) -> Task | None:
        """The running task of this name, or else a new one."""
        with self._starting:
            return self.running(name) or self.start(name, work, grace=grace)

    def running(self, name: str) -> Task | None:
        return next((task for task in self._tasks if task.name == name and task.is_alive()), None)

    def submit(self, pool: str, workers: int, work: Callable[[], T]) -> "Future[T]":
        """A short computation on the named pool. A call that outlasts the owner does it on its own thread."""
        with self._starting:
            if not self.closing.is_set():
                if pool not in self._pools:
                    self._pools[pool] = ThreadPoolExecutor(workers, pool)
                return self._pools[pool].submit(work)
        checkpoint()
        done: Future[T] = Future()
        done.set_result(work())
        return done

    def close(self, timeout: float = 0) -> None:
        """Stop each task at a checkpoint, after its own grace or `timeout` seconds, whichever is longer."""
        with self._starting:
            for task in self._tasks:
                task.stop_at = min(task.stop_at, time.monotonic() + max(task.grace, timeout))
            self.closing.set()
        for task in self._tasks:
            task.join()
        for pool in self._pools.values():
            pool.shutdown()


def outlive(module: str, *arguments: object, log: Path | None = None) -> int:
    """Run a module in a process that goes on after this one has ended, and return its id."""
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]  # -P: import nothing from the project
    # Whoever reads our output must not be kept waiting for the child's.
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, str(log or os.devnull), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    return os.posix_spawn(sys.executable, command, os.environ, file_actions=streams, setsid=True)
