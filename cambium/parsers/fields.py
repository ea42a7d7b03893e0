"""Reads loosely typed fields, as exports, sheets and front matter have them."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cambium.base.text import split_tags

_RETIRED = re.compile(r"\W*(deprecated|super[sc]eded|obsolete)\b")


def folded(word: str) -> str:
    """Return one form for a keyword, whatever its case or width."""
    return unicodedata.normalize("NFKC", word).casefold()


@lru_cache(maxsize=256)
def plain_name(name: str) -> str:
    """Return one form for names such as `Created At`, `created-at` and `createdAt`."""
    return re.sub(r"[\W_]+", "", folded(name))


def as_text(value: object) -> str:
    """Return a string, or the lines of a list of strings. Anything else holds no text."""
    if isinstance(value, list):
        return "\n".join(member for member in value if isinstance(member, str)).strip()
    return value.strip() if isinstance(value, str) else ""


class Fields:
    """A record's fields. Each getter takes names in order of preference, and gives the first value that is set."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values: dict[str, Any] = {}
        for name in sorted(values, key=lambda name: not name.isalnum()):  # `id` before `_id`
            if values[name] not in (None, "", []):
                self._values.setdefault(plain_name(name), values[name])

    def value(self, name: str) -> Any:
        return self._values.get(name.replace("_", ""))

    def text(self, *names: str) -> str:
        return next(filter(None, (as_text(self.value(name)) for name in names)), "")

    def members(self, name: str) -> list[Any]:
        value = self.value(name)
        return [] if value is None else value if isinstance(value, list) else [value]

    def texts(self, *names: str) -> list[str]:
        lists = ([text for member in self.members(name) if (text := as_text(member))] for name in names)
        return next(filter(None, lists), [])

    @property
    def id(self) -> str:
        """Return the id, undoing how spreadsheets and data frames turn 12 into 12.0."""
        return re.sub(r"^(\d+)\.0$", r"\1", self.text("id", "uuid", "key"))

    @property
    def tags(self) -> list[str]:
        value = self.value("tags")
        return split_tags(value if isinstance(value, str) else self.texts("tags"))

    @property
    def retired(self) -> str:
        """Return why the record is marked as no longer true, if it is."""
        flagged = str(self.value("deprecated")).strip().casefold() in ("true", "yes", "1")
        if not (flagged or _RETIRED.match(folded(self.text("status")))):
            return ""
        return self.text("deprecated_reason") or "Its source marks it as deprecated."
