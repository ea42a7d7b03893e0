"""Recognises what an earlier release made of a source that has not changed, so that an upgrade costs no trust.

Release 196f173 took some valid UTF-8 for Windows-1252, and kept images, imports and settings in a section's text.
"""

import re
from contextlib import suppress

from cambium.importers.record import Record
from cambium.notes.items import Item

READER = 2  # in `tracking`; an item without it was last read by an earlier release
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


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
    """For an item that an earlier release read: whether its body differs from the record's only by the reading."""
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
