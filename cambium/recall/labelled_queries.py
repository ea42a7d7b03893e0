"""This reads a team's file of queries with their right answers, for `cambium eval` and `cambium calibrate`."""

import re
from dataclasses import dataclass
from pathlib import Path

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.base.text import tidy
from cambium.importers import json_file
from cambium.importers.record import Problems
from cambium.parsers.fields import plain_name
from cambium.recall import labels

_FORM = '{"query": "...", "relevant": ["k-1a2b3c4d", "docs/page.md#Heading"]}, with [] if nothing should answer'
_IDS = re.compile(r"\s*+(?:\w++-[\w-]++\s*+)+")


@dataclass(frozen=True)
class LabelledQuery:
    text: str
    relevant: frozenset[str]  # ids, followed files or headings; empty if it is unanswerable
    kind: str
    group: str  # queries that are not independent of each other, for splits and the bootstrap
    guess: str = ""


def read(path: Path, problems: Problems) -> list[LabelledQuery]:
    """Read JSON Lines or a JSON array. A query that is given twice counts once, with the labels of both."""
    queries: dict[str, LabelledQuery] = {}
    for where, value in json_file.values(path, problems):
        fields = {plain_name(name): member for name, member in value.items()} if isinstance(value, dict) else {}
        text, given = fields.get("query") or fields.get("text"), fields.get("relevant")
        ids = _listed(given) if isinstance(given, str) else given
        # A missing or misspelt `relevant` must not pass for "unanswerable".
        if not (isinstance(text, str) and isinstance(ids, list) and all(isinstance(member, str) for member in ids)):
            raise CambiumError(f"{where[0].upper()}{where[1:]} is not of the form {_FORM}.")
        if not isinstance(guess := fields.get("guess") or "", str):
            raise CambiumError(f"In {where}: the guess must be text.")
        try:
            text, guess = limits.checked_query(tidy(text)), limits.checked_guess(tidy(guess))
        except CambiumError as error:
            raise CambiumError(f"In {where}: {error}") from None
        wording = labels.wording(text)
        relevant = frozenset(map(str.strip, ids)) | (queries[wording].relevant if wording in queries else frozenset())
        guess = guess or (queries[wording].guess if wording in queries else "")
        kind = str(fields.get("class") or "")
        queries[wording] = LabelledQuery(text, relevant, kind, min(relevant, default=wording), guess)
    if not queries:
        raise CambiumError(f"{path} holds no queries. Give one on each line, as {_FORM}.")
    return list(queries.values())


def _listed(text: str) -> list[str]:
    """Split labels that were typed as one text. A heading may hold commas and spaces, and a path spaces."""
    before, mark, heading = text.partition("#")
    *others, last = before.split(",")
    parts = filter(str.strip, (*others, last + mark + heading))
    return [word for part in parts for word in (part.split() if _IDS.fullmatch(part) else [part])]
