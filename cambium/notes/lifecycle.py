"""Each rule of the trust lifecycle is a pure function on items here. The rules hold in every scope."""

import re
from typing import Any

from cambium.base import clock
from cambium.notes.items import Endorsement, Item, Scope, ScopedItem
from cambium.notes.secret_check import holds_secret, secret_kinds

_HELPFUL_RECALLS = 2  # less than the default gate, so that one person's word alone does not pass it
_CHECK_LASTS_SECONDS = 90 * 86_400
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
    """Return the item retired. Deprecating it again keeps the first stamp."""
    if item.status != "deprecated":
        item = item.changed(
            status="deprecated", deprecated_at=at, deprecated_by=by, deprecated_reason=reason, updated_at=at
        )
    return item.changed(superseded_by=successor) if successor else item


def revived(item: Item, at: str) -> Item:
    cleared = item.without("deprecated_at", "deprecated_by", "deprecated_reason", "superseded_by")
    return cleared.changed(status="active", updated_at=at)


def revised(item: Item, by: str, at: str, edits: dict[str, Any]) -> Item:
    """Return the item with these edits, and the old values in its history. A new body outdates endorsements."""
    edits = {name: value for name, value in edits.items() if getattr(item, name, None) != value}
    if not edits:
        return item
    entry = former(item, by, at, list(edits))
    if "asks" in edits:
        entry["asks_added"] = [ask for ask in edits["asks"] if ask not in item.asks and not secret_kinds(ask)]
    if "content" in edits:
        outdated = [endorsement.changed(outdated=True) for endorsement in item.trust.endorsements]
        edits["trust"] = item.trust.changed(endorsements=outdated)
        if item.scope == "local" and item.last_verified_note:  # it is about the old body, and must not leave with this
            entry["last_verified_note"] = item.last_verified_note
            item = item.without("last_verified_note")
    return item.changed(**edits, history=[*item.history, entry], revised_at=at, updated_at=at)


def former(item: Item, by: str, at: str, fields: list[str]) -> dict[str, Any]:
    """Return an entry for the history. `fields` says what was replaced; the body is always there for old readers."""
    values = item.model_dump(include={"why", *fields} - {"content"})
    # Taking a secret out of a detail must leave the item fit to share.
    kept = {name: value for name, value in values.items() if not holds_secret(value)}
    entry = {"content": item.content, "why": "", **kept, "replaced_by": by, "replaced_at": at}
    entry["fields"] = [name for name in fields if name in kept or name == "content"]
    if "content" in fields and item.standing_endorsements:
        entry["endorsed_at"] = [endorsement.at for endorsement in item.standing_endorsements]
    return entry


def generalized(item: Item, by: str, at: str, statement: str) -> Item:
    """Return the item with a rule as its body. The first body becomes the example, and later ones history."""
    if statement == item.content:
        return item
    if item.example:
        item = item.changed(history=[*item.history, former(item, by, at, ["content"])])
    else:
        item = item.changed(example=item.content, generalized_at=at)
    return item.changed(content=statement, revised_at=at, updated_at=at)


def promoted(item: Item, scope: Scope, at: str) -> Item:
    return item.without("promotion").changed(scope=scope, promoted_at=at, last_verified=at, updated_at=at)


def endorsers(item: Item) -> list[Endorsement]:
    """Return each person's newest endorsement of the present body."""
    return list({stamp.by.strip().casefold(): stamp for stamp in item.standing_endorsements}.values())


def helped(item: Item) -> list[str]:
    """Return the agents whose last word on the item was that it helped."""
    return _last_said(item.trust.helpful_by, item.trust.unhelpful_by)


def doubters(item: Item) -> list[str]:
    """Return the agents whose last word was that it did not help, unless it was verified or revised since."""
    said = item.trust.unhelpful_by
    reviewed = max(clock.seconds(checked_at(item)), clock.seconds(item.revised_at))
    return [agent for agent in _last_said(said, item.trust.helpful_by) if clock.seconds(said[agent]) > reviewed]


def _last_said(these: dict[str, str], those: dict[str, str]) -> list[str]:
    return [agent for agent, at in these.items() if clock.seconds(at) > clock.seconds(those.get(agent))]


def credit(item: Item) -> int:
    """Return what counts towards team scope, measured in recalls."""
    return item.trust.recalls + _HELPFUL_RECALLS * len(helped(item))


def earned_team(item: Item, recalls_needed: int) -> bool:
    return item.active and (credit(item) >= recalls_needed or bool(item.standing_endorsements))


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


def checked_at(item: Item) -> str:
    """Return when someone last verified the item, or "" if nobody has since its promotion.

    A promotion stamps `last_verified` too, as generalizing once did, though nobody need have looked at the premise.
    """
    stamp = item.last_verified or ""
    restated = [item.generalized_at, item.revised_at, *(entry.get("replaced_at") for entry in item.history)]
    return "" if stamp == item.promoted_at or (stamp in restated and not item.last_verified_note) else stamp


def is_due(item: Item) -> bool:
    """Say whether the item's premise should be checked again."""
    return clock.seconds(clock.now()) - clock.seconds(checked_at(item)) >= _CHECK_LASTS_SECONDS


def staleness(item: Item) -> tuple[float, float, str]:
    """Return a sort key that puts items which were never verified first, and then the oldest check."""
    return clock.seconds(item.last_verified), clock.seconds(item.created_at), item.id


def most_used_first(held: ScopedItem) -> tuple[int, float, str]:
    return -credit(held.item), -clock.seconds(held.item.created_at), held.item.id
