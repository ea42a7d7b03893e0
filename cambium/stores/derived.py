"""A read-only store whose items are worked out from something else, such as the files at a commit."""

import threading
from collections.abc import Callable

from cambium.config.home import Home
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores import codec


class DerivedStore:
    def __init__(self, home: Home, name: str) -> None:
        self._name = name
        self._deriving = threading.Lock()
        self._latest: tuple[str | None, Snapshot] = None, Snapshot()

    def at(self, version: str, derive: Callable[[Draft], object]) -> Snapshot:
        """`derive` runs only for a new version. It edits a draft of an earlier one, or an empty draft, into this."""
        with self._deriving:
            if version != self._latest[0]:
                derive(draft := Draft(self._latest[1]))
                self._latest = version, codec.encode(draft, self._name)[1]
            return self._latest[1]
