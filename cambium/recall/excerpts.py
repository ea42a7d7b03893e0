"""Cuts a reply's texts to the passages that matched, so that an agent can judge every hit and read little."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from cambium.notes.items import ScopedItem
from cambium.recall.found import Found

if TYPE_CHECKING:
    from cambium_index.document import Hit

_BYTES_FOR_EACH_HIT = 900  # five, with a warning or two, stay under 5 KB
_FEWEST_HITS = 5
_COUNTED_QUERY = 300  # characters: a longer query is the caller's own doing, and must not crowd out the leads
_LONGEST_TEXT = 2_000  # characters
_SHORTEST_TEXT = 120
_SHARE_OF_THE_FIRST = 3
_TEXTS = ("content", "why", "example", "valid_while")


class _Text(NamedTuple):
    row: dict[str, Any]
    field: str
    share: int
    passage: str


class Excerpt(NamedTuple):
    """This is what a reader is shown of one hit."""

    text: str
    line: int | None  # where the text begins in its file, for a section of a page
    truncated: bool


def select(found: Found, max_chars: int) -> list[Excerpt]:
    """Return one excerpt for each hit, of at most `max_chars` characters together."""
    from cambium.runtime.documents import searched_text
    from cambium_index.scoring import excerpt

    selected = []
    for hit, held in found.hits:
        whole = searched_text(held.item)
        text = _within(whole, excerpt.best(whole, hit.clues), max_chars // len(found.hits))
        selected.append(Excerpt(text, held.item.source.get("line"), text != whole))
    return selected


def shorten(reply: Mapping[str, Any], found: Iterable[tuple["Hit", ScopedItem]]) -> None:
    """In place. A weak match shows the passage that matched; a result is whole while there is room."""
    from cambium.runtime.documents import searched_text
    from cambium_index.scoring import excerpt
    from cambium_index.vectors.passages import heading

    rows = {row["id"]: cast(dict[str, Any], row) for row in (*reply["results"], *reply["weak_matches"])}
    texts: list[_Text] = []
    for place, (hit, held) in enumerate(found):
        row, whole = rows[hit.key], searched_text(held.item)
        passage = excerpt.best(whole, hit.clues)
        if not hit.confident and passage != whole:
            row |= {"content": passage, "truncated": True}
            if (title := heading(whole)) and not passage.startswith(title):
                row["heading"] = title
        elif not hit.confident and held.item.why:
            row["why"] = held.item.why
        share = 1 if place else _SHARE_OF_THE_FIRST
        texts += [_Text(row, field, share, passage) for field in _TEXTS if row.get(field)]

    counted = {name: value for name, value in reply.items() if name not in ("results", "weak_matches")}
    counted["query"] = reply["query"][:_COUNTED_QUERY]
    frames = [
        row | dict.fromkeys(row.keys() & {*_TEXTS, "explanation"}, "") | {"truncated": True} for row in rows.values()
    ]
    room = _BYTES_FOR_EACH_HIT * max(len(rows), _FEWEST_HITS) - _size([counted, frames])
    shares = sum(text.share for text in texts)
    # The short ones first, so that the room they leave goes to the long ones.
    for row, field, share, passage in sorted(texts, key=lambda text: len(text.row[text.field]) / text.share):
        if (shown := _within(row[field], passage, room * share // shares)) != row[field]:
            row |= {field: shown, "truncated": True}
        room, shares = room - _size(shown), shares - share


def _within(text: str, passage: str, room: int) -> str:
    """The text, or as much as fits in so many bytes: from the passage on, if that would otherwise be lost."""
    if len(text) <= _SHORTEST_TEXT or (len(text) <= _LONGEST_TEXT and _size(text) <= room):
        return text
    start = max(0, text.find(passage.partition("\n")[0] if passage not in text else passage))
    opening = _opening(text, room)
    return opening if start + len(passage) <= len(opening) else _opening(text[start:], room)


def _opening(text: str, room: int) -> str:
    length = min(len(text), _LONGEST_TEXT)
    while length > _SHORTEST_TEXT and (size := _size(text[:length])) > room:
        length = max(_SHORTEST_TEXT, min(length - 1, length * room // size))
    last_space = text.rfind(" ", length * 3 // 4, length + 1)
    return text[: last_space if last_space > 0 and length < len(text) else length]


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
