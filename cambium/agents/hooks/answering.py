"""This does the jobs for which a hook needs the stores, in a server or a worker. It counts and logs nothing."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

from cambium.agents.hooks.wording import MOST_CHARACTERS, MOST_NOTES, Answer, Note, Pointer, primer_text
from cambium.base import clock, limits
from cambium.base.errors import CambiumError
from cambium.base.text import encodable
from cambium.following.catalog import is_foreign, others_of
from cambium.following.citing import citation
from cambium.following.followed import is_followed
from cambium.notes import fingerprint, succession
from cambium.notes.copies import best_first
from cambium.notes.items import ScopedItem
from cambium.recall import excerpts, pipeline
from cambium.recall.found import Found
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium.tools import capture_failures, run
from cambium.tools.reports import may_show_unasked

FALSE_ANSWER_RATE = 0.02
_HITS = 2 * MOST_NOTES  # some may be needs
_MOST_ANCHORED = 50  # enough to have some left that the conversation has not seen
_LONGEST_LINE = 500
_LAST_LINES = 3
_SHARED_WORDS = 3  # that make the first note worth a pointer, for an error
_LONGEST_HEADINGS = 70


def answer(call: Call, job: Mapping[str, Any]) -> object:
    match job["job"]:
        case "primer":
            with suppress(OSError):  # earlier releases kept the last primer, with the text of its notes
                (call.space.home.path / "hooks" / "session-start.json").unlink()
            return primer_text(run(call.session, "session_primer", {}, agent=call.agent))
        case "stop":
            return not _has_captured(call, job["since"])
        case "file":
            return _for_files(call, job["paths"])
        case "failure":
            return _for_failure(call, encodable(job["text"]), encodable(job["command"]), is_sure=job["sure"])
    found = _search(call, encodable(job["text"]))
    return _answer(call, found.catalog, _confident(call, found), _on_topic(found))


def _for_failure(call: Call, output: str, command: str, *, is_sure: bool) -> Answer:
    """Answer for a failure. If the command may not have failed at all, only a fingerprint counts."""
    catalog = call.read()
    same, alike = _with_fingerprint(call, catalog, output, command)
    if same:
        return _answer(call, catalog, [_note(call, catalog, held) for held in same[:MOST_NOTES]], [])
    if not (is_sure or re.search(fingerprint.TROUBLE, output)):  # it most likely passed, so no note may take it
        return Answer(notes=[], pointers=[])
    # The search comes first because it waits for the model, which `remember` uses.
    found, failure = _search(call, output) if is_sure else None, fingerprint.of(output, command)
    if failure.general and command:
        capture_failures.remember(call.space, failure, command)
    if found is None:
        return Answer(notes=[], pointers=[])
    # An error and the note that explains it are worded too differently for the cut-off that prompts get.
    first = [held for _, held in found.hits[:1] if not is_followed(held.item)]
    first = [held for held in first if capture_failures.shared_words(held.item, failure) >= _SHARED_WORDS]
    return _answer(call, catalog, _confident(call, found), [*first, *alike, *_on_topic(found)])


def _with_fingerprint(
    call: Call, catalog: Catalog, output: str, command: str
) -> tuple[list[ScopedItem], list[ScopedItem]]:
    """Return the notes on this very failure, and those on a failure that has most of its lines in common with it."""
    stores = [("", snapshot) for snapshot in catalog.snapshots.values()]
    stores += [(origin.prefix, snapshot) for origin, snapshot in others_of(catalog).layers]
    ids = {prefix + item.id for prefix, snapshot in stores for item in snapshot.having(fingerprint.FIELD)}
    if not ids:
        return [], []
    hashes, may_show = fingerprint.hashes(output, command), may_show_unasked(call)
    same, alike = list[ScopedItem](), list[ScopedItem]()
    for held in sorted(filter(None, map(catalog.get, sorted(ids))), key=lambda held: best_first(held.item)):
        share = max((fingerprint.share_found(one, hashes) for one in fingerprint.in_note(held.item)), default=0)
        if share >= 0.5 and held.item.active and may_show(held) and not succession.arrived(held, catalog.get):
            (same if share == 1 else alike).append(held)
    return same, alike


def _search(call: Call, text: str) -> Found:
    rate = min(FALSE_ANSWER_RATE, call.space.settings.false_answer_rate)
    found = pipeline.search(call, _condensed(text), _HITS, rate=rate)
    may_show = may_show_unasked(call)
    hits = [(hit, held) for hit, held in found.hits if may_show(held) and hit.key not in found.refuted]
    return replace(found, hits=hits[:MOST_NOTES])


def _confident(call: Call, found: Found) -> list[Note]:
    if not (hits := [(hit, held) for hit, held in found.hits if hit.confident]):
        return []
    shown = excerpts.select(replace(found, hits=hits), MOST_CHARACTERS * 3 // 4)  # the rest is for the frame
    return [
        _note(call, found.catalog, held, excerpt.text if is_followed(held.item) else "")
        for (_, held), excerpt in zip(hits, shown, strict=True)
    ]


def _on_topic(found: Found) -> list[ScopedItem]:
    """Return the places to point at. One hit on topic vouches for those near it, unless the query has its answer."""
    is_open = not found.is_answered and any(hit.on_topic for hit, _ in found.hits)
    return [held for hit, held in found.hits if hit.on_topic or (is_open and hit.near)]


def _answer(call: Call, catalog: Catalog, notes: list[Note], places: list[ScopedItem]) -> Answer:
    shown = {note["id"] for note in notes}
    others = {held.item.id: held for held in places if held.item.id not in shown and call.space.settings.pointers}
    pointers = [_pointer(call, catalog, held) for held in list(others.values())[: MOST_NOTES - len(notes)]]
    return Answer(notes=notes, pointers=pointers)


def _condensed(text: str) -> str:
    """Cut a text that is too long for a query to its errors and questions, wherever they are, and its two ends."""
    if len(text) <= limits.QUERY_CHARACTERS:
        return text
    lines = list(dict.fromkeys(piece for line in text.splitlines() for piece in _pieces(line) if piece.strip()))
    places = list(range(len(lines)))
    failures, troubles = (
        [place for place in places if sign.search(lines[place])]
        for sign in map(re.compile, (fingerprint.ERROR_LINE, rf"{fingerprint.TROUBLE}|\?$"))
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


def _for_files(call: Call, paths: list[str]) -> Answer:
    anchored, catalog = call.space.anchored, call.read()
    by_file: list[list[ScopedItem]] = []
    for path in paths:
        with suppress(CambiumError):  # it is outside the repository
            if name := anchored.path(path):
                by_file.append(anchored.notes_at(catalog, name))
    in_turn = {held.item.id: held for held in chain.from_iterable(zip_longest(*by_file)) if held}
    shown = list(filter(may_show_unasked(call), in_turn.values()))[:_MOST_ANCHORED] if in_turn else []
    return Answer(notes=[_note(call, catalog, held) for held in shown], pointers=[])


def _note(call: Call, catalog: Catalog, held: ScopedItem, excerpt: str = "") -> Note:
    item = held.item
    origin = " ".join(str(item.source[name]) for name in ("system", "ref") if item.source.get(name))
    parts = {"(May be stale: {})": call.space.anchored.why_stale(catalog, held), "{}": excerpt or item.content}
    if not excerpt:
        parts |= {"Why: {}": item.why, "Valid while: {}": item.valid_while, "Example: {}": item.example}
    return Note(
        id=item.id,
        scope=held.scope,
        source=_in_project(catalog, held, next(iter(citation(item.source)), origin or "unknown source")),
        text=" ".join(form.format(part) for form, part in parts.items() if part)[: 2 * MOST_CHARACTERS],
    )


def _pointer(call: Call, catalog: Catalog, held: ScopedItem) -> Pointer:
    source = held.item.source
    place = ":".join(str(source[name]) for name in ("path", "line") if source.get(name))
    # A section is known by its innermost headings, and a note or a commit by its opening words.
    title = str(source.get("heading") or held.item.content.strip().partition("\n")[0][:_LONGEST_LINE])
    while source.get("heading") and len(title) > _LONGEST_HEADINGS and " > " in title:
        title = title.partition(" > ")[2]
    mark = "(may be stale) " if call.space.anchored.why_stale(catalog, held) else ""
    return Pointer(id=held.item.id, place=place and _in_project(catalog, held, place), title=mark + title)


def _in_project(catalog: Catalog, held: ScopedItem, place: str) -> str:
    """Name the project before a place that is in another repository."""
    return f"{held.item.project}: {place}" if is_foreign(catalog, held.item.id) else place


def _has_captured(call: Call, since: float) -> bool:
    return any(
        item.source.get("system") == "manual" and item.type != "need" and clock.seconds(item.created_at) >= since
        for item in call.space.local.snapshot().items.values()
    )
