"""What a hook needs from the stores, in a server or in the hook's own process. None of it is counted or logged."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, zip_longest
from typing import Any

from cambium.agents.hooks.tool_use import FAILURE_LINE
from cambium.agents.hooks.wording import MOST_CHARACTERS, MOST_NOTES, Note, primer_text
from cambium.base import clock, files, limits
from cambium.base.errors import CambiumError
from cambium.base.text import encodable
from cambium.following.citing import citation
from cambium.notes.items import ScopedItem
from cambium.recall.pipeline import filters, find
from cambium.runtime.call import Call
from cambium.tools import run

FALSE_ANSWER_RATE = 0.02
_MOST_ANCHORED = 50  # enough to have some left that the conversation has not seen
_LONGEST_LINE = 500
_LAST_LINES = 3
_TROUBLE = (
    r"(?i)\b(?:error|exception|fail(?:ed|ure)|fatal|denied|refused|cannot|can't|could not|unable|not found)\b|\?$"
)


def answer(call: Call, job: Mapping[str, Any]) -> object:
    kind = job["job"]
    if kind == "primer":
        reply = run(call.session, "session_primer", {}, agent=call.agent)
        if call.space.home.path.is_dir():
            with suppress(OSError):
                record(call, "session-start", reply)
        return primer_text(reply)
    if kind == "stop":
        return not _has_captured(call, job["since"])
    return _anchored(call, job["paths"]) if kind == "file" else _recalled(call, job["text"])


def record(call: Call, event: str, reply: Mapping[str, Any]) -> None:
    """Nobody sees a hook's output, so its last reply is kept."""
    path = call.space.home.path / "hooks" / f"{event}.json"
    files.replace(path, json.dumps({"at": clock.now(), **reply}, indent=2).encode())


def _recalled(call: Call, text: str) -> list[Note]:
    rate = min(FALSE_ANSWER_RATE, call.space.settings.false_answer_rate)
    query = encodable(_condensed(text))
    reply = find(call, query, MOST_NOTES, filters(call), explain=False, count=False, false_answer_rate=rate)
    return [_note(result) for result in reply["results"] if result["type"] != "need"]


def _condensed(text: str) -> str:
    """A text that is too long for a query keeps its errors and questions, wherever they are, and its two ends."""
    if len(text) <= limits.QUERY_CHARACTERS:
        return text
    lines = list(dict.fromkeys(piece for line in text.splitlines() for piece in _pieces(line) if piece.strip()))
    places = list(range(len(lines)))
    failures, troubles = (
        [place for place in places if sign.search(lines[place])] for sign in map(re.compile, (FAILURE_LINE, _TROUBLE))
    )
    details = [place + 1 for place in failures if lines[place].endswith(":") and lines[place + 1 :]]
    ends = places[:1] + places[-_LAST_LINES:]
    kept: set[int] = set()
    room = limits.QUERY_CHARACTERS
    for place in chain.from_iterable(map(_from_both_ends, (ends, failures, details, troubles))):
        if place not in kept:
            if (room := room - len(lines[place]) - 1) < 0:
                break
            kept.add(place)
    return "\n".join(lines[place] for place in sorted(kept))


def _pieces(line: str) -> list[str]:
    return re.findall(rf".{{1,{_LONGEST_LINE}}}(?: |$)|.{{{_LONGEST_LINE}}}", line)


def _from_both_ends(places: list[int]) -> Iterator[int]:
    return chain.from_iterable(zip(reversed(places), places, strict=True))


def _anchored(call: Call, paths: list[str]) -> list[Note]:
    anchored, catalog = call.space.anchored, call.read()
    by_file: list[list[ScopedItem]] = []
    for path in paths:
        with suppress(CambiumError):  # it is outside the repository
            if name := anchored.path(path):
                by_file.append(anchored.notes_at(catalog, name))
    in_turn = {held.item.id: held for held in chain.from_iterable(zip_longest(*by_file)) if held}
    return [
        _note(held.item.model_dump() | {"scope": held.scope, "may_be_stale": anchored.why_stale(catalog, held)})
        for held in [held for held in in_turn.values() if held.item.type != "need"][:_MOST_ANCHORED]
    ]


def _note(found: Mapping[str, Any]) -> Note:
    source = found["source"]
    origin = " ".join(str(source[name]) for name in ("system", "ref") if source.get(name))
    parts = {
        "(May be stale: {})": found.get("may_be_stale"),
        "{}": found["content"],
        "Why: {}": found["why"],
        "Valid while: {}": found.get("valid_while"),
        "Example: {}": found.get("example"),
    }
    return Note(
        id=found["id"],
        scope=found["scope"],
        source=next(iter(citation(source)), origin or "unknown source"),
        text=" ".join(form.format(part) for form, part in parts.items() if part)[: 2 * MOST_CHARACTERS],
    )


def _has_captured(call: Call, since: float) -> bool:
    return any(
        item.source.get("system") == "manual" and item.type != "need" and clock.seconds(item.created_at) >= since
        for item in call.space.local.snapshot().items.values()
    )
