"""What people said of their recalls, kept in this clone: for recall, the review lists and `cambium calibrate`."""

from dataclasses import dataclass, field
from functools import lru_cache

from cambium.base.errors import CambiumError
from cambium.config.home import Home
from cambium.stores.logs import Log


@dataclass(frozen=True)
class Label:
    query: str
    item_id: str  # empty when nothing answered the query
    helpful: bool
    guess: str = ""
    text: str = field(default="", compare=False)  # the version of the text that was judged
    at: str = field(default="", compare=False)


_LOG = Log("labels", Label, 8 * 1024 * 1024)


def wording(query: str) -> str:
    """What two queries share if they differ only in case, spacing or closing punctuation."""
    return " ".join(query.casefold().split()).rstrip(" ?!.")


def record(home: Home, label: Label) -> None:
    _LOG.append(home, label)


def read(home: Home) -> list[Label]:
    """The newest label for each query and item. Of "this helped" and "nothing did", only the newer stands."""
    by_query: dict[str, dict[str, Label]] = {}
    for label in _LOG.read(home):
        known = by_query.setdefault(wording(label.query), {})
        if label.helpful:
            known.pop("", None)
        elif not label.item_id:
            for outdated in [item_id for item_id, earlier in known.items() if earlier.helpful]:
                del known[outdated]
        known[label.item_id] = label
    return [label for query, known in by_query.items() if query for label in known.values()]


def about(home: Home, item_ids: list[str]) -> list[Label]:
    """The labels of these items, if one of them was ever unhelpful. Labels that cannot be read stop no recall."""
    try:
        version = _LOG.version(home)
        if _unhelpful(home, version).isdisjoint(item_ids):
            return []
        return [label for label in _parsed(home, version) if label.item_id in item_ids]
    except (CambiumError, OSError) as error:
        home.warn(str(error))
        return []


@lru_cache(maxsize=8)
def _unhelpful(home: Home, version: object) -> frozenset[str]:
    return frozenset(label.item_id for label in _LOG.read(home, containing=b"false") if not label.helpful)


@lru_cache(maxsize=8)
def _parsed(home: Home, version: object) -> list[Label]:
    return read(home)
