"""What an item remembers of its record, and how it follows that record when it changes.

An earlier release may have made another item of the same source, and that must cost no trust: 196f173 took some
valid UTF-8 for Windows-1252, and kept images, imports and settings in a section's text.
"""

import re
from contextlib import suppress
from typing import Any, Literal, TypedDict, cast

from cambium.base import clock, limits
from cambium.base.text import distinct, one_line, tidy
from cambium.importers.record import Record
from cambium.notes import lifecycle
from cambium.notes.items import Item, Scope, ScopedItem, within_limits

READER = 2  # in `tracking`; an item without it was last read by an earlier release
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
Difference = Literal["edited", "retired", "revived"]


_FIXES: dict[Difference, str] = {
    "edited": "Use revise to take over the source's text, or verify_entry if this copy still holds.",
    "retired": "Use deprecate, or verify_entry if this copy still holds.",
    "revived": "This copy is deprecated, but its source is in force. Capture it again if it holds.",
}


class StaleCopy(TypedDict):
    id: str
    scope: Scope
    ref: str
    content: str
    change: Difference
    source_says: str
    fix: str


class Tracking(TypedDict, total=False):
    """Digests of the record as it was last read. They tell the source's edits from those made to the item."""

    project: str
    key: str
    body: str
    labels: str
    file: str
    twin: str
    asks: list[str]
    tags: list[str]  # those given at an import
    reader: int
    retired: bool  # it was the source that deprecated the item


def tracking(item: Item) -> Tracking:
    """The item's `tracking` field. It is empty if cambium-mcp made the item, or a hand edit has spoilt it."""
    value = (item.model_extra or {}).get("tracking")
    if not isinstance(value, dict) or not all(isinstance(value.get(name, []), list) for name in ("asks", "tags")):
        return Tracking()
    is_sound = all(isinstance(value.get(name, ""), str) for name in ("project", "key", "file", "twin"))
    return cast(Tracking, value) if is_sound else Tracking()


def tracking_of(record: Record, project: str, *, retired: bool) -> dict[str, Any]:
    seen = Tracking(
        project=project,
        key=record.key,
        body=record.body_digest,
        labels=record.labels_digest,
        file=record.file,
        twin=record.twin,
        asks=record.asks,
        tags=record.given_tags,
        reader=READER if record.page else 0,
        retired=retired,
    )
    return {name: value for name, value in seen.items() if value}


def reworded(item: Item, record: Record, by: str, at: str) -> Item:
    """The item with what changed in its source. What was revised or learned here stays until then."""
    seen = tracking(item)
    edits: dict[str, Any] = {}
    if seen.get("body") != record.body_digest:
        edits |= {"content": record.content, "why": record.why, "valid_while": record.valid_while or item.valid_while}
    if seen.get("labels") != record.labels_digest:
        learned = [ask for ask in item.asks if ask not in seen.get("asks", [])]
        asks = distinct([*record.asks, *learned])[: limits.ASKS]
        edits |= {"type": record.type, "kind": record.kind, "tags": record.tags, "asks": asks}
    if not edits:
        return item
    revised = within_limits(lifecycle.revised(item, by, at, edits))
    return revised.changed(trust=item.trust) if "content" in edits and _is_only_reread(item, record) else revised


def _is_only_reread(item: Item, record: Record) -> bool:
    seen = tracking(item)
    return item.content == record.typed or (bool(seen) and "reader" not in seen and is_older_reading(item, record))


def retired_by_source(item: Item) -> bool:
    """Whether its source deprecated the item. One that a person deprecated is never revived by its source."""
    if item.active:
        return False
    seen = tracking(item)
    return bool(seen.get("retired")) if seen else not item.deprecated_by


def says_the_same(item: Item, record: Record) -> bool:
    """Whether the item still says what the record does. Its reasons may have been added to."""
    bodies = {tidy(item.content), tidy(item.example)} - {""}
    return not bodies.isdisjoint((record.content, record.typed)) and record.why.startswith(tidy(item.why))


def difference(item: Item, record: Record) -> Difference | None:
    """How the source has moved away from a promoted copy, unless someone has verified that copy since."""
    changed = clock.seconds(record.time)
    if not item.active:
        return "revived" if not record.retired and changed > clock.seconds(item.deprecated_at) > 0 else None
    # Promoting and generalizing stamp an item too, but nobody compares it with its source then.
    stamps = (changed, clock.seconds(item.promoted_at), clock.seconds(item.revised_at))
    if changed and item.promoted_at and clock.seconds(item.last_verified) > max(stamps):
        return None
    if record.retired:
        return "retired"
    if tracking(item).get("body") == record.body_digest or says_the_same(item, record):
        return None
    was_revised_to_match = item.revised_at and item.content == record.content
    return None if was_revised_to_match else "edited"


def stale_copy(copy: ScopedItem, change: Difference, source_says: str) -> StaleCopy:
    scope, item = copy
    return StaleCopy(
        id=item.id,
        scope=scope,
        ref=item.source_ref,
        content=one_line(item.content, 300),
        change=change,
        source_says=one_line(source_says, 2_000),
        fix=_FIXES[change],
    )


def misread(text: str) -> str:
    return text.encode(errors="replace").decode("cp1252", errors="replace")


def as_meant(text: str) -> str:
    """Undoes `misread`, wherever the repair of mojibake had been in doubt."""

    def meant(run: re.Match[str]) -> str:
        with suppress(UnicodeError):
            return run[0].encode("cp1252").decode()
        return run[0]

    return text if text.isascii() else _NOT_ASCII.sub(meant, text)


def is_older_reading(item: Item, record: Record) -> bool:
    """Whether the body that an earlier release stored differs from the record's only in how it was read."""
    old = as_meant(item.content)
    if old == record.content:
        return True
    if not record.page:
        return False
    trail, _, body = old.partition("\n\n")
    lines = [line.strip() for line in body.split("\n")]
    is_still_there = all(text in record.page for text in (*trail.replace(" > ", " ").split(), *lines))
    new_body = record.content.partition("\n\n")[2]
    was_added_to = bool(new_body) and body != new_body and all(line in new_body for line in lines)
    return is_still_there and not (was_added_to and record.content.startswith(trail))
