"""Rows of the review lists that someone in this clone waved away. Only digests are kept."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from cambium.base import clock
from cambium.config.home import Home
from cambium.notes import versions
from cambium.notes.items import Item
from cambium.recall import labels
from cambium.stores.line_log import LineLog


@dataclass(frozen=True)
class Dismissal:
    keys: tuple[str, ...]
    at: str


_LOG = LineLog("dismissed", Dismissal, 256 * 1024)


def of_query(query: str) -> str:
    return _digest(labels.wording(query))


def of_items(*items: Item) -> str:
    """It lapses when the text of one of them changes."""
    return _digest(sorted((item.id, versions.of_text(item)) for item in items))


def record(home: Home, keys: Iterable[str]) -> None:
    _LOG.append(home, Dismissal(tuple(keys), clock.now()))


def read(home: Home) -> dict[str, float]:
    """When each key was last dismissed."""
    return {key: clock.seconds(dismissal.at) for dismissal in _LOG.read(home)[0] for key in dismissal.keys}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
