"""The few stored items of one sort, looked for again only when a store has changed."""

from cambium.notes.items import Held
from cambium.notes.snapshot import Snapshot
from cambium.stores.catalog import Catalog


class Selection:
    def __init__(self, field: str) -> None:
        self._field = field
        self._latest: tuple[list[Snapshot], list[Held]] = [], []

    def of(self, catalog: Catalog) -> list[Held]:
        """Every copy that has the field. It is the same list for as long as they are the same."""
        snapshots, (before, found) = list(catalog.snapshots.values()), self._latest
        if list(map(id, snapshots)) != list(map(id, before)):
            now = [
                Held(scope, item)
                for scope, snapshot in catalog.snapshots.items()
                for item in snapshot.having(self._field)
            ]
            found = found if now == found else now
            self._latest = snapshots, found
        return found
