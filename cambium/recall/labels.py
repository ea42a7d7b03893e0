"""What people said of their recalls, kept in this clone: for recall, the review lists and `cambium calibrate`."""

import json
from dataclasses import dataclass, field
from functools import lru_cache

from cambium.base.files import FileIdentity
from cambium.config.home import Home
from cambium.stores.line_log import LineLog


@dataclass(frozen=True)
class Label:
    query: str
    item_id: str  # empty when nothing answered the query
    helpful: bool
    guess: str = ""
    text: str = field(default="", compare=False)  # the version of the text that was judged
    at: str = field(default="", compare=False)


_LOG = LineLog("labels", Label, 4 * 1024 * 1024)
_FILES = ("labels.old.jsonl", "labels.jsonl")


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


def about(home: Home, item_ids: list[str]) -> list[Label]:
    """The labels of these items, if one of them was ever unhelpful. Otherwise no label is parsed."""
    state = tuple(home.kept(name).identity() for name in _FILES)
    unhelpful = _unhelpful_lines(home, state)
    if not any(json.dumps(item_id, ensure_ascii=False).encode() in unhelpful for item_id in item_ids):
        return []
    return [label for label in _parsed(home, state) if label.item_id in item_ids]


@lru_cache(maxsize=4)
def _unhelpful_lines(home: Home, state: tuple[FileIdentity | None, ...]) -> bytes:
    lines = (line for name in _FILES for line in (home.kept(name).read() or b"").splitlines())
    return b"".join(line for line in lines if b"false" in line)


@lru_cache(maxsize=4)
def _parsed(home: Home, state: tuple[FileIdentity | None, ...]) -> list[Label]:
    return read(home)
