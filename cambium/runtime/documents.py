"""This turns items into the documents that the index holds. Recall counts are no part of a document."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from cambium.base import clock
from cambium.base.text import encodable
from cambium.following import anchors
from cambium.following.followed import source_of
from cambium.following.generated import generated_asks
from cambium.following.sources import DOCS, HISTORY
from cambium.notes.items import Item, ScopedItem
from cambium_index.document import Document, Filter

FOREIGN = "foreign"  # the label of what comes from another repository
STORED = Filter(without=frozenset([DOCS, "code", HISTORY, FOREIGN]))
_PLAIN_FOLDERS = {"", "doc", "docs", "documentation", "src", "source", "content"}  # these say nothing of the subject


def document(held: ScopedItem) -> Document:
    scope, item = held
    paths = _paths(item)
    keywords = [item.kind, *item.endorsement_notes, item.source_ref, *anchors.files_of(item)]
    labels = [*_labels(item.tags, scope=scope, type=item.type, kind=item.kind, project=item.project)]
    labels += {f"in:{name}" for path in paths for name in (path, *anchors.folders_above(path))}
    labels += [f"at:{path}" for path in anchors.files_of(item)]
    labels += [source.label(item)] if (source := source_of(item)) else []
    labels += [FOREIGN] if item.id.startswith(f"{item.project}:") else []
    return Document(
        key=item.id,
        text=searched_text(item),
        asks=tuple(encodable([ask for ask in (*item.asks, *generated_asks(item)) if ask.strip()])),
        keywords=encodable(" ".join(keywords)),
        topics=tuple(encodable([*_folders(item), *item.tags])),
        names=_names(item),
        labels=tuple(encodable(sorted(labels))),
        page=encodable(f"{item.project}:{page}") if (page := _page(item)) else "",
        time=clock.seconds(item.revised_at or item.created_at),
    )


def searched_text(item: Item) -> str:
    return str(encodable("\n".join(filter(None, (item.content, item.why, item.example, item.valid_while)))))


def wanted(tags: Iterable[str], since: float | None, **fields: str) -> Filter:
    return Filter(frozenset(_labels(tags, **fields)), since)


def without_history(only: Filter) -> Filter:
    return replace(only, without=only.without | {HISTORY})


def path_labels(path: str, former_names: Iterable[str]) -> frozenset[str]:
    """Return the labels of what is at or under a path, and of the notes on a folder above it."""
    anchored = (*anchors.folders_above(path), *former_names)
    return frozenset(encodable([f"in:{path}", *(f"at:{name}" for name in anchored)]))


def passes(held: ScopedItem, only: Filter) -> bool:
    found = document(held)
    is_recent = only.since is None or found.time >= only.since
    is_left_out = not only.without.isdisjoint(found.labels) or (only.keys is not None and found.key not in only.keys)
    return is_recent and not is_left_out and all(not choice.isdisjoint(found.labels) for choice in only.choices)


def _is_commit(item: Item) -> bool:
    return item.source.get("system") == HISTORY and source_of(item) is not None


def _page(item: Item) -> str:
    """Return the file that a section was read from."""
    return path if isinstance(path := item.source.get("path"), str) else ""


def _paths(item: Item) -> list[str]:
    return item.source["files"] if _is_commit(item) else list(filter(None, (_page(item), *anchors.files_of(item))))


def _folders(item: Item) -> list[str]:
    """Return the folders of a section's file, which tell payments/README.md from search/README.md."""
    return [folder for folder in _page(item).split("/")[:-1] if folder.casefold() not in _PLAIN_FOLDERS]


def _names(item: Item) -> tuple[str, ...]:
    commit = item.source["commit"] if _is_commit(item) else ""
    return tuple(filter(None, (item.id, item.source_ref, _page(item), commit, *(commit[:size] for size in (7, 8)))))


def _labels(tags: Iterable[str], **fields: str) -> Iterator[str]:
    pairs = [*(("tag", tag) for tag in tags), *fields.items()]
    return (_label(name, value[:300]) for name, value in pairs if value)


@lru_cache(maxsize=4_096)  # items share their labels, and so can share the strings
def _label(name: str, value: str) -> str:
    return str(encodable(f"{name}:{value.casefold()}"))
