"""The rows of the review lists that someone in this clone has dismissed. Only digests are kept."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from cambium.base import clock
from cambium.config.home import Home
from cambium.notes import versions
from cambium.notes.items import Item
from cambium.recall import labels
from cambium.stores.logs import Log


@dataclass(frozen=True)
class Dismissal:
    keys: tuple[str, ...]
    at: str
    withdrawn: bool = False


_LOG = Log("dismissed", Dismissal, 512 * 1024)


def of_query(query: str) -> str:
    return _digest(labels.wording(query))


def of_items(*items: Item) -> str:
    """The key of a row about these items, which lapses when the text of one of them changes."""
    return _digest(sorted((item.id, versions.of_text(item)) for item in items))


def record(home: Home, keys: Iterable[str]) -> None:
    _LOG.append(home, Dismissal(tuple(keys), clock.now()))


def withdraw(home: Home, keys: Iterable[str]) -> None:
    _LOG.append(home, Dismissal(tuple(keys), clock.now(), withdrawn=True))


def read(home: Home) -> dict[str, float]:
    """When each key that stands dismissed was last dismissed."""
    latest = {key: dismissal for dismissal in _LOG.read(home) for key in dismissal.keys}
    return {key: clock.seconds(dismissal.at) for key, dismissal in latest.items() if not dismissal.withdrawn}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
