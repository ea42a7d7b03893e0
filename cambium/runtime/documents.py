"""Items as the index sees them. A document depends on its item and scope alone, and not on recall counts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from cambium.base import clock
from cambium.base.text import encodable
from cambium.notes.items import Held
from cambium_index.document import Document, Filter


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


def within(only: Filter, scopes: Iterable[str]) -> Filter:
    """The filter, narrowed to any of these scopes."""
    return replace(only, any_of=(*only.any_of, frozenset(_label("scope", scope) for scope in scopes)))


def _labels(tags: Iterable[str], **fields: str) -> Iterator[str]:
    pairs = [*(("tag", tag) for tag in tags), *fields.items()]
    return (_label(name, value[:300]) for name, value in pairs if value)


@lru_cache(maxsize=4_096)  # items share their labels, and so can share the strings
def _label(name: str, value: str) -> str:
    return str(encodable(f"{name}:{value.casefold()}"))
