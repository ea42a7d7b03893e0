"""This is the one gate for all that leaves the clone, since what git has pushed cannot be taken back.

Every item that a change puts into a team or org draft passes through it, and commit messages and pull requests are made
from what comes out. It refuses a change that must not happen, and keeps in this clone the parts that may not go along.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from cambium.base import limits
from cambium.base.errors import CambiumError, Refusal
from cambium.base.text import counted, one_line
from cambium.notes import lifecycle, specificity
from cambium.notes.asks import generated_asks
from cambium.notes.items import ATTACHED, Item, Scope
from cambium.notes.secret_check import ADDRESS, MASK, Doubt, private_parts, redacted, texts_in
from cambium.notes.snapshot import Change, Draft, Store, T, Warn
from cambium.stores import kept_back

Entry = dict[str, Any]  # of an item's history

# These name who did something, as git's own author line does. An e-mail address there is the user's chosen name.
_SIGNATURES = ("created_by", "deprecated_by", "replaced_by", "by", "recall_marks")
_REVISABLE = ("content", "why", "valid_while", "tags", "asks", "files")
_WORDING = (*_REVISABLE, "example", "asks_added", "deprecated_reason")
_RESTORATION = ("status", "deprecated_at", "superseded_by", "replaced_by", "replaced_at")
_ATTACHMENT = ("content", "asks", "tags", "generated_asks", "attached_to")
_MENDS = {"endorsements": "Endorse it with another note", "last_verified_note": "Verify it with another note"}
_CAPTURE_AGAIN = "Capture the item again without it"


class Force(IntEnum):
    """This says how much of the gate the user has chosen to skip. History and unfit asks stay either way."""

    NONE = 0
    TRUST = 1  # the scope's own rules
    ALL = 2  # the check for secrets too


class Notice(str):
    """This warning says what the gate did. Unlike the other warnings of a write, it means that nothing failed."""


class Screened(NamedTuple):
    item: Item  # as it may leave
    asks: dict[str, str]  # those that stay, each with the reason
    history: list[Entry]  # that stays
    remarks: list[str]  # the endorsers' notes that stay


class _ScreenedDraft(Draft):
    """This stands in for a draft, and screens each item on its way there. Nothing but items reaches that draft."""

    def __init__(self, draft: Draft, screen: Callable[[Item | None, Item], Item]) -> None:
        super().__init__(draft.base)
        self.edits = draft.edits
        self._draft = draft
        self._screen = screen

    def get(self, item_id: str) -> Item | None:
        return self._draft.get(item_id)

    def put(self, item: Item) -> Item:
        return self._draft.put(self._screen(self.get(item.id), item))


@dataclass(frozen=True)
class Gate:
    scope: Scope
    project: str  # the clone's; empty if there is only an org clone
    recalls_needed: int  # for team scope
    local: Store
    published: Callable[[Collection[str]], set[str]]  # of these sections' and commits' ids, those that the remote has

    def run(self, change: Change[T], draft: Draft, force: Force, warn: Warn, *, dry_run: bool = False) -> T:
        """Make a change to a draft. What stays is stored before anything is pushed, so that it is never lost."""
        staying: list[Item] = []
        sections: dict[str, Item] = {}  # the attachments that say something new, by what they are attached to

        def screen(before: Item | None, item: Item) -> Item:
            if item == before:
                return item
            passed, asks, history, remarks = screened = self.screen(before, item, force)
            if asks or history or remarks:
                staying.append(kept_back.record(item, asks, history, remarks))
            if item.status == ATTACHED and _adds_to_attachment(before, passed):
                sections[str(item.extra("attached_to", dict).get("id"))] = passed
            for line in _notices(before, screened):
                warn(Notice(line))
            return passed

        result = change(_ScreenedDraft(draft, screen))
        for section_id in sections.keys() - self.published(sections) if sections else ():
            if force < Force.ALL:
                raise Refusal(
                    "not_eligible", f"The remote lacks the text of {section_id}, so nothing about it is shared."
                )
            staying.append(sections[section_id])
            draft.edits.pop(sections[section_id].id, None)
        if staying and not dry_run:
            kept_back.keep(self.local, staying)
        return result

    def screen(self, before: Item | None, item: Item, force: Force = Force.NONE) -> Screened:
        """Split an item into what may leave and what stays, or refuse it. `before` is the store's present copy."""
        if force < Force.TRUST and (item.status != ATTACHED or self.scope == "org"):
            self._check_body(before, item)
        shared_history, own_history = _split_history(before, item)
        item, remarks = _without_old_remarks(before, item)
        if force < Force.ALL:
            refuse_private(item, before)
        had = before.asks if before else []
        new_asks = [ask for ask in item.asks if ask not in had]
        room = limits.ASKS - (len(item.asks) - len(new_asks)) if before else len(new_asks)
        asks = self.withheld(item, new_asks, room)
        if asks:
            item = item.changed(asks=[ask for ask in item.asks if ask not in asks])
            shared_history = [_without_asks(entry, asks) for entry in shared_history]
        if shared_history != item.history:
            item = item.changed(history=shared_history) if shared_history else item.without("history")
        return Screened(self._with_fit_generated_asks(before, item), asks, own_history, remarks)

    def withheld(self, item: Item, asks: Iterable[str], room: int) -> dict[str, str]:
        """Return those of an item's new asks that must stay, each with the reason. `room` is how many more fit."""
        return unfit_asks(asks, room, lambda ask: self._ties(ask, item.project, self.project))

    def _check_body(self, before: Item | None, item: Item) -> None:
        """Apply the scope's own rules to a body that is new to it, whichever tool brings it."""
        if before is None and self.scope == "team" and not lifecycle.earned_team(item, self.recalls_needed):
            raise too_few_recalls(item, self.recalls_needed)
        if self.scope != "org" or (before and before.content == item.content):
            return
        if before is None and not lifecycle.earned_org(item):
            message = f"Org scope needs an endorsement of {item.id}'s present body. Endorse it first."
            raise Refusal("not_eligible", message)
        if signals := self.new_ties(before, item):
            remedy = (
                "State it as a general rule" if before else "Promote it with org_content that states the general rule"
            )
            raise Refusal(
                "not_generalized",
                f"{item.id} is tied to its project: it {'; it '.join(signals[:3])}. {remedy}.",
                project_local_signals=signals,
                suggested_org_statement=lifecycle.newest_endorsement_note(item),
            )

    def new_ties(self, before: Item | None, item: Item) -> list[str]:
        """Return what ties a body to a project. What the stored body has already is not held against an edit."""
        if before is None:
            return self._ties(item.content, item.project)
        known = self._ties(before.content, item.project, self.project)
        return [tie for tie in self._ties(item.content, item.project, self.project) if tie not in known]

    def _ties(self, text: str, *projects: str) -> list[str]:
        if self.scope != "org":
            return []
        return list(
            dict.fromkeys(tie for project in set(projects) for tie in specificity.project_signals(text, project))
        )

    def _with_fit_generated_asks(self, before: Item | None, item: Item) -> Item:
        stored = item.extra("generated_asks", dict)
        if not stored or item.status == ATTACHED or (before and before.extra("generated_asks", dict) == stored):
            return item
        if not (asks := generated_asks(item)):  # they were made from an earlier text, and may repeat it
            return item.without("generated_asks")
        unfit = self.withheld(item, asks, len(asks))
        return item.changed(generated_asks=stored | {"asks": [ask for ask in asks if ask not in unfit]})


def unfit_asks(asks: Iterable[str], room: int, ties: Callable[[str], list[str]] = lambda ask: []) -> dict[str, str]:
    """Return the asks that an item must not hold, each with the reason."""
    reasons = {}
    for ask in asks:
        if MASK in ask or private_parts(ask, Doubt.MUCH):
            reasons[ask] = "it appears to hold a secret or an e-mail address"
        elif found := ties(ask):
            reasons[ask] = f"it {found[0]}, which org scope does not allow"
        elif (room := room - 1) < 0:
            reasons[ask] = f"the item has the limit of {limits.ASKS} asks; it joins them once there is room"
    return reasons


def too_few_recalls(item: Item, needed: int) -> Refusal:
    message = (
        f"{item.id} has {lifecycle.credit(item)} of the {needed} recalls that team scope needs, and no endorsement. "
        "Endorse it, or promote it with force."
    )
    return Refusal("not_eligible", message, code="too_few_recalls")


def not_written(scope: Scope, error: CambiumError) -> str:
    """Return the reason why something stays, for a write that failed."""
    return f"{scope} scope could not be written; it is shared at a later sync ({str(error).rstrip('.')})"


def refuse_private(item: Item, before: Item | None = None) -> None:
    """Refuse an item that holds a secret or a personal address. One that the same field had `before` may stay."""
    old = set(_texts(before)) if before else set()
    found = [
        (name, kind, value)
        for name, text in set(_texts(_without_old_remarks(before, item)[0])) - old
        for kind, value in _private_values(text)
        if not (kind == ADDRESS and name in (*_SIGNATURES, "asks"))  # an ask can stay behind by itself
    ]
    known = {(name, value) for name, text in old for _, value in _private_values(text)} if found else set()
    known |= {("example", value) for name, value in known if name == "content"}  # generalizing moves the body there
    if not (new := [(name, kind) for name, kind, value in found if (name, value) not in known]):
        return
    fields, kinds = sorted({name for name, _ in new}), sorted({kind for _, kind in new})
    what = "a personal address" if kinds == [ADDRESS] else f"a secret ({', '.join(kinds)})"
    mend = "Revise it out" if set(fields) <= set(_REVISABLE) else _MENDS.get(fields[0], _CAPTURE_AGAIN)
    remedy = "Leave it out of this change." if before else f"{mend}, or promote it with force if it may be shared."
    raise Refusal(
        "not_eligible",
        f"{item.id} appears to hold {what} in its {' and '.join(fields)}, which would stay in git history. {remedy}",
        code="secret",
        id=item.id,
        secrets=kinds,
    )


def holds_private_past(item: Item) -> bool:
    """Say whether an item's asks or history hold what even force would not have let through."""
    earlier = texts_in([entry.get(name) for entry in item.history for name in _WORDING])
    found = {value for text in earlier for _, value in _private_values(text)}
    return any(map(private_parts, item.asks)) or bool(found and found - _private_wording(item))


def _texts(item: Item) -> Iterator[tuple[str, str]]:
    """Yield each text of an item but its history, with the name of the field that holds it."""

    def walk(field: str, value: object) -> Iterator[tuple[str, str]]:
        if isinstance(value, str):
            yield field, value
        elif isinstance(value, list):
            for member in value:
                yield from walk(field, member)
        elif isinstance(value, dict):
            for key, member in value.items():
                yield from walk(key if key in (*_SIGNATURES, "endorsements") else field or key, member)

    return walk("", item.model_dump(exclude_unset=True, exclude={"history"}))


def _private_values(text: str) -> set[tuple[str, str]]:
    return {(part.kind, text[part.start : part.end]) for part in private_parts(text)}


def _private_wording(item: Item) -> set[str]:
    texts = texts_in([getattr(item, name, None) for name in _WORDING])
    return {value for text in texts for _, value in _private_values(text)}


def _split_history(before: Item | None, item: Item) -> tuple[list[Entry], list[Entry]]:
    """Return the entries that the store may have, and those that stay. A store's history holds only its own past."""
    if not item.history or (before and before.history == item.history):
        return item.history, []
    had = before.history if before else []
    own = {"", *texts_in([before.stored(), item.asks])} if before else set()
    shared: list[Entry] = []
    staying: list[Entry] = []
    for entry in item.history:
        if entry in had or (before and own.issuperset(texts_in([entry.get(name) for name in _WORDING]))):
            shared.append(entry)
            continue
        staying.append(entry)
        # That a retirement was undone must be known in every scope, or a promotion would retire the item again.
        if "status" in entry and all(entry.get("replaced_at") != other.get("replaced_at") for other in had):
            stamps = {name: entry[name] for name in _RESTORATION if name in entry}
            shared.append({"content": item.content, "why": "", **stamps, "fields": ["status"]})
    still_said = _private_wording(item)
    return [_purged(entry, still_said) for entry in shared], staying


def _without_old_remarks(before: Item | None, item: Item) -> tuple[Item, list[str]]:
    """Take out the new notes that were made on an earlier body, which they often repeat, and return them too.

    An endorsement's note that is private goes as well, once its author has endorsed the item again.
    """
    known = {stamp.note for stamp in before.trust.endorsements} if before else set()
    newest = lifecycle.endorsers(item)
    old = [
        stamp
        for stamp in item.trust.endorsements
        if stamp.note and stamp.note not in known and stamp not in newest
        if stamp not in item.standing_endorsements or private_parts(stamp.note)
    ]
    remarks = [stamp.note for stamp in old]
    if old:
        stamps = [stamp.changed(note="") if stamp in old else stamp for stamp in item.trust.endorsements]
        item = item.changed(trust=item.trust.changed(endorsements=stamps))
    return item, remarks


def _purged(entry: Entry, still_said: set[str]) -> Entry:
    """Mask in an entry what is private and has left the item. A field that is masked cannot be brought back."""

    def has_left(value: object) -> bool:
        return any(found not in still_said for text in texts_in(value) for _, found in _private_values(text))

    if not (names := [name for name in _WORDING if has_left(entry.get(name))]):
        return entry
    fields = entry["fields"] if isinstance(entry.get("fields"), list) else ["content", "why"]
    rest = {name: value for name, value in entry.items() if name not in names}
    return {"content": redacted(str(entry.get("content", "")), Doubt.SOME), "why": "", **rest} | {
        "fields": [name for name in fields if name not in names]
    }


def _without_asks(entry: Entry, asks: Collection[str]) -> Entry:
    added = entry.get("asks_added")
    return entry | {"asks_added": [ask for ask in added if ask not in asks]} if isinstance(added, list) else entry


def _adds_to_attachment(before: Item | None, item: Item) -> bool:
    def said(attachment: Item) -> set[str]:
        return set(texts_in([getattr(attachment, name, None) for name in _ATTACHMENT]))

    return before is None or not said(item) <= said(before)


def _notices(before: Item | None, screened: Screened) -> Iterator[str]:
    item, asks, history, remarks = screened
    for ask, reason in asks.items():
        yield f"The ask {one_line(redacted(ask), 80)!r} stays in this clone, where it still works, because {reason}."
    if history:
        yield f"The history of {item.id} ({counted(len(history), 'earlier version')}) stays in this clone."
    if remarks:
        yield f"This clone keeps {counted(len(remarks), 'note')} from earlier endorsements of {item.id}."
    if before and before.history != item.history and _private_wording(before) - _private_wording(item):
        yield (
            f"The secret or address is gone from {item.id} and its history, but git's history still has it. "
            "Replace a secret that was shared."
        )
