"""This holds the numbers that all of a server's worker processes share."""

import mmap
import threading
from collections.abc import Hashable, Iterable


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
