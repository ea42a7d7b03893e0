"""Each rule of the trust lifecycle, as a pure function on items. They hold in every scope."""

import re
from typing import Any

from cambium.base import clock
from cambium.notes.items import Endorsement, Item, Scope

_RULE_WORDS = 4
_RULE_CHARACTERS = 20
# However many of these a note strings together, it approves and states no rule.
_APPROVAL = re.compile(
    r"\b(lgtm|(looks|seems|sounds) (good|fine|right|correct|great)|(to|for|by) me|ship it|thank(s| you)|makes sense"
    r"|(i )?(agreed?|approved?|confirm(ed)?)|(good|nice|great) (catch|find|work))\b[\s,.;:!]*",
    re.IGNORECASE,
)


def endorsed(item: Item, by: str, at: str, note: str) -> Item:
    endorsements = [*item.trust.endorsements, Endorsement(by=by, at=at, note=note)]
    return item.changed(trust=item.trust.changed(endorsements=endorsements), updated_at=at)


def verified(item: Item, at: str, note: str) -> Item:
    # An older note described an older check, so it must not stand beside the new date.
    noted = item.changed(last_verified_note=note) if note else item.without("last_verified_note")
    return noted.changed(last_verified=at, updated_at=at)


def deprecated(item: Item, by: str, at: str, reason: str, successor: str = "") -> Item:
    """Deprecating again keeps the first stamp."""
    if item.status != "deprecated":
        item = item.changed(
            status="deprecated", deprecated_at=at, deprecated_by=by, deprecated_reason=reason, updated_at=at
        )
    return item.changed(superseded_by=successor) if successor else item


def revived(item: Item, at: str) -> Item:
    cleared = item.without("deprecated_at", "deprecated_by", "deprecated_reason", "superseded_by")
    return cleared.changed(status="active", updated_at=at)


def revised(item: Item, by: str, at: str, edits: dict[str, Any]) -> Item:
    """A new body sends the old one to the history, and outdates the endorsements that it had earned."""
    edits = {name: value for name, value in edits.items() if getattr(item, name) != value}
    if not edits:
        return item
    if "content" in edits:
        outdated = [endorsement.changed(outdated=True) for endorsement in item.trust.endorsements]
        edits["history"] = [*item.history, former_body(item, by, at)]
        edits["trust"] = item.trust.changed(endorsements=outdated)
    return item.changed(**edits, revised_at=at, updated_at=at)


def former_body(item: Item, by: str, at: str) -> dict[str, Any]:
    return {"content": item.content, "why": item.why, "replaced_by": by, "replaced_at": at}


def generalized(item: Item, by: str, at: str, statement: str) -> Item:
    """The first body becomes the example; a statement that a later one replaces goes to the history."""
    if statement == item.content:
        return item
    if item.example:
        item = item.changed(history=[*item.history, former_body(item, by, at)])
    return item.changed(
        content=statement, example=item.example or item.content, last_verified=at, revised_at=at, updated_at=at
    )


def promoted(item: Item, scope: Scope, at: str) -> Item:
    return item.without("promotion").changed(scope=scope, promoted_at=at, last_verified=at, updated_at=at)


def earned_team(item: Item, recalls_needed: int) -> bool:
    return item.active and (item.trust.recalls >= recalls_needed or bool(item.standing_endorsements))


def earned_org(item: Item) -> bool:
    return item.active and bool(item.standing_endorsements)


def newest_endorsement_note(item: Item) -> str:
    return next(reversed(item.endorsement_notes), "").strip()


def states_a_rule(note: str) -> bool:
    note = _APPROVAL.sub("", note).strip()
    # Scripts that are written without spaces say more in fewer characters.
    if not note.isascii() and " " not in note:
        return len(note) >= _RULE_CHARACTERS // 2
    return len(note.split()) >= _RULE_WORDS and len(note) >= _RULE_CHARACTERS


def staleness(item: Item) -> tuple[float, float, str]:
    """A sort key: never verified first, then the oldest check."""
    return clock.seconds(item.last_verified), clock.seconds(item.created_at), item.id
