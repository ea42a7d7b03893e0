"""What people said of their recalls, kept in this clone for `cambium calibrate`."""

from dataclasses import dataclass

from cambium.config.home import Home
from cambium.stores.line_log import LineLog


@dataclass(frozen=True)
class Label:
    query: str
    item_id: str  # empty when nothing answered the query
    helpful: bool


_LOG = LineLog("labels", Label, 4 * 1024 * 1024)


def wording(query: str) -> str:
    """What two queries share if they differ only in case, spacing or closing punctuation."""
    return " ".join(query.casefold().split()).rstrip(" ?!.")


def record(home: Home, label: Label) -> None:
    _LOG.append(home, label)


def read(home: Home) -> list[Label]:
    """The newest label for each query and item. Of "this helped" and "nothing did", only the newer stands."""
    by_query: dict[str, dict[str, Label]] = {}
    for label in _LOG.read(home)[0]:
        known = by_query.setdefault(wording(label.query), {})
        if label.helpful:
            known.pop("", None)
        elif not label.item_id:
            for outdated in [item_id for item_id, earlier in known.items() if earlier.helpful]:
                del known[outdated]
        known[label.item_id] = label
    return [label for query, known in by_query.items() if query for label in known.values()]
