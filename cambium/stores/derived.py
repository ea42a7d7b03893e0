"""A read-only store whose items are worked out from something else, such as the files at a commit."""

from collections.abc import Callable

from cambium.config.home import Home
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores import codec
from cambium.stores.saved_snapshot import SavedSnapshot


class DerivedStore:
    def __init__(self, home: Home, name: str) -> None:
        self._name = name
        self._saved = SavedSnapshot(home.path / "index" / f"{name}.entries", name, home.create, always=True)

    def at(self, version: str, derive: Callable[[Draft], object]) -> Snapshot:
        """`derive` runs only for a new version. It edits a draft of an earlier one, or an empty draft, into this."""

        def make(earlier: Snapshot) -> Snapshot:
            derive(draft := Draft(earlier.in_memory() or Snapshot()))
            return codec.encode(draft, self._name)[1]

        return self._saved.at(version, make)
