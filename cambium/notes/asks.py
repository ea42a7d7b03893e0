"""An item's asks come from its authors, from feedback or from a model. These functions tell them apart."""

from collections.abc import Collection

from cambium.base.text import digest
from cambium.notes.items import Item


def text_hash(item: Item) -> str:
    return digest(item.content, item.why)


def generated_asks(item: Item) -> list[str]:
    """Return the asks that a model wrote, which count only while the text is the one that it read."""
    stored = item.extra("generated_asks", dict)
    is_current = stored.get("text") in (text_hash(item), item.extra("typed_hash", str)) if stored else False
    asks = stored.get("asks") if is_current else None
    return [ask for ask in asks if isinstance(ask, str)] if isinstance(asks, list) else []


def with_learned(item: Item, asks: Collection[str], at: str) -> Item:
    """Add asks that feedback gave. It is no revision: what the item says is unchanged, so it does not count as new."""
    if not (new := [ask for ask in asks if ask not in item.asks]):
        return item
    marks = [*map(digest, learned(item)), *map(digest, new)]
    return item.changed(asks=[*item.asks, *new], learned_asks=marks, updated_at=at)


def learned(item: Item) -> list[str]:
    """Return the asks that feedback added, and that it may therefore take back."""
    return [ask for ask in item.asks if digest(ask) in item.extra("learned_asks", list)]
