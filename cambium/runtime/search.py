"""Keeps the index in step with the stores, whoever changed them."""

import threading
from collections.abc import Iterable
from contextlib import suppress

from cambium.notes.snapshot import Snapshot
from cambium.runtime.documents import document
from cambium.stores.catalog import Catalog
from cambium.stores.scopes import Scopes
from cambium_index.serving.engine import Engine


class Search:
    def __init__(self, scopes: Scopes, patience: float) -> None:
        home, settings = scopes.home, scopes.settings
        with suppress(OSError):  # on a read-only disk the index lives in memory, and says so
            home.create()
        self.engine = Engine(
            home.path / "index",
            home.path / "calibrations",
            settings.cache,
            settings.model,
            scopes.background,
            patience=patience,
        )
        self._catalog = scopes.catalog
        self._following = threading.Lock()
        self._indexed: dict[object, Snapshot] = {}

    def follow(self) -> Catalog:
        """Bring the index up to the stores' present state, and return that state."""
        with self._following:
            catalog = self._catalog()
            snapshots: dict[object, Snapshot] = dict([*catalog.snapshots.items(), *enumerate(catalog.followed)])
            changed = {
                item_id
                for scope, snapshot in snapshots.items()
                for item_id in _differences(self._indexed.get(scope), snapshot)
            }
            if changed:
                served = {item_id: catalog.get(item_id) for item_id in changed}
                active = {item_id: held for item_id, held in served.items() if held and held.item.active}
                self.engine.update(map(document, active.values()), changed - active.keys())
            self._indexed = snapshots
            return catalog

    def warm_up(self) -> None:
        self.engine.start()
        self.follow()
        self.engine.embed_in_background()


def _differences(old: Snapshot | None, new: Snapshot) -> Iterable[str]:
    """The ids that were added, edited or removed. An entry whose bytes are unchanged is the same object."""
    if old is new:
        return ()
    before = old.items if old else {}
    edited = [item_id for item_id, item in new.items.items() if before.get(item_id) is not item]
    return [*edited, *(before.keys() - new.items.keys())]
