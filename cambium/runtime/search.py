"""Keeps the index in step with the stores, whoever changed them, and turns items into its documents."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from cambium.base import clock
from cambium.base.text import encodable
from cambium.notes.items import Held, Scope
from cambium.notes.snapshot import Snapshot
from cambium.stores.catalog import Catalog
from cambium.stores.scopes import Scopes
from cambium_index.document import Document, Filter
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
        self._indexed: dict[Scope, Snapshot] = {}

    def follow(self) -> Catalog:
        """Bring the index up to the stores' present state, and return that state."""
        with self._following:
            catalog = self._catalog()
            changed = {
                item_id
                for scope, snapshot in catalog.snapshots.items()
                for item_id in _differences(self._indexed.get(scope), snapshot)
            }
            if changed:
                served = {item_id: catalog.get(item_id) for item_id in changed}
                active = {item_id: held for item_id, held in served.items() if held and held.item.active}
                self.engine.update(map(document, active.values()), changed - active.keys())
            self._indexed = dict(catalog.snapshots)
            return catalog

    def warm_up(self) -> None:
        self.engine.start()
        self.follow()
        self.engine.embed_in_background()


def document(held: Held) -> Document:
    scope, item = held
    keywords = [item.kind, *item.endorsement_notes, item.source_ref]
    return Document(
        key=item.id,
        text=encodable("\n".join(part for part in (item.content, item.why, item.example, item.valid_while) if part)),
        asks=tuple(encodable([ask for ask in item.asks if ask.strip()])),
        keywords=encodable(" ".join(keywords)),
        topics=tuple(encodable(item.tags)),
        names=(item.id, item.source_ref) if item.source_ref else (item.id,),
        labels=tuple(_labels(item.tags, scope=scope, type=item.type, kind=item.kind, project=item.project)),
        time=clock.seconds(item.revised_at or item.created_at),
    )


def wanted(tags: Iterable[str], since: float | None, **fields: str) -> Filter:
    return Filter(frozenset(_labels(tags, **fields)), since)


def _labels(tags: Iterable[str], **fields: str) -> Iterator[str]:
    pairs = [*(("tag", tag) for tag in tags), *fields.items()]
    return (_label(name, value[:300]) for name, value in pairs if value)


@lru_cache(maxsize=4_096)  # items share their labels, and so can share the strings
def _label(name: str, value: str) -> str:
    return str(encodable(f"{name}:{value.casefold()}"))


def _differences(old: Snapshot | None, new: Snapshot) -> Iterable[str]:
    """The ids that were added, edited or removed. An entry whose bytes are unchanged is the same object."""
    if old is new:
        return ()
    before = old.items if old else {}
    edited = [item_id for item_id, item in new.items.items() if before.get(item_id) is not item]
    return [*edited, *(before.keys() - new.items.keys())]
