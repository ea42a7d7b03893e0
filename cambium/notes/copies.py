"""These functions make one item of two that say the same, and part them again."""

from collections.abc import Collection
from typing import Any

from cambium.base import clock, limits
from cambium.base.text import digest, distinct
from cambium.notes import lifecycle
from cambium.notes.entries import copy_key
from cambium.notes.items import Item
from cambium.notes.merging import joined_verdicts

Key = tuple[str, ...]
key = copy_key
DETAILS = ("why", "valid_while")
_LISTS = ("asks", "tags", "also_supersedes", "failures")


def best_first(item: Item) -> tuple[bool, int, float]:
    """Return a sort key among exact copies, so that the same one goes on earning trust."""
    return not item.standing_endorsements, -lifecycle.credit(item), clock.seconds(item.created_at)


def combined(kept: Item, other: Item, at: str, details: Collection[str] = ()) -> Item:
    """Return `kept` with the asks, tags and trust of `other`, and with those of its `details` that `kept` lacks.

    Doing it again adds only what is new. What was gained is recorded by its digest, so that it can be given back.
    """
    trust, theirs = kept.trust, other.trust
    known = {(stamp.by, stamp.at) for stamp in trust.endorsements}
    stamps = [stamp for stamp in other.standing_endorsements if (stamp.by, stamp.at) not in known]
    if kept.content.split() != other.content.split():  # nobody has vouched for the words that are kept
        stamps = [stamp.changed(outdated=True) for stamp in stamps]
    taken = kept.merged_recalls.get(other.id, 0)
    projects = [project for project in distinct(theirs.projects) if project not in trust.projects]
    trust = joined_verdicts(trust, theirs).changed(
        recalls=trust.recalls + max(0, theirs.recalls - taken),
        projects=trust.projects + projects,
        endorsements=sorted(trust.endorsements + stamps, key=lambda stamp: clock.seconds(stamp.at)),
    )
    whole = kept.changed(trust=trust, merged_recalls=kept.merged_recalls | {other.id: max(taken, theirs.recalls)})
    gained = [_part("projects", project) for project in projects]
    for name in _LISTS:
        ours, offered = _members(kept, name), other.replaced_ids if name == "also_supersedes" else _members(other, name)
        new = [member for member in distinct(offered) if member not in (*ours, kept.id)]
        if new := new[: max(0, limits.TAGS - len(ours))] if name == "tags" else new:
            whole = whole.changed(**{name: ours + new})
            gained += [_part(name, member) for member in new]
    for name in ("files", *details):
        if getattr(other, name, None) and not getattr(kept, name, None):
            whole = whole.changed(**other.model_dump(include={name, "anchor"} if name == "files" else {name}))
            gained.append(_part(name, getattr(other, name)))
    if any(dispute.id == other.id for dispute in kept.pending_successors):
        whole = whole.changed(pending_successors=[each for each in kept.pending_successors if each.id != other.id])
    if gained:
        parts = kept.extra("merged_parts", dict)
        whole = whole.changed(merged_parts=parts | {other.id: distinct([*parts.get(other.id, ()), *gained])})
    return kept if whole == kept else whole.changed(updated_at=at)


def was_gained(kept: Item, other_id: str, name: str, value: object) -> bool:
    """Say whether a value of a field came to an item when the other was merged into it."""
    return _part(name, value) in kept.extra("merged_parts", dict).get(other_id, ())


def separated(kept: Item, other: Item, at: str) -> Item:
    """Return `kept` without what it gained from `other`. Whatever has been added or reworded since then stays."""
    if other.id not in kept.merged_recalls:
        return kept

    def own(name: str, members: list[str]) -> list[str]:
        return [member for member in members if not was_gained(kept, other.id, name, member)]

    trust, theirs = kept.trust, other.trust
    stamps = {(stamp.by, stamp.at) for stamp in theirs.endorsements}
    verdicts = {
        name: dict(getattr(trust, name).items() - getattr(theirs, name).items())
        for name in ("helpful_by", "unhelpful_by")
        if getattr(trust, name)
    }
    fields: dict[str, Any] = {name: own(name, members) for name in _LISTS if (members := _members(kept, name))}
    fields |= {name: "" for name in (*DETAILS, "files") if was_gained(kept, other.id, name, getattr(kept, name, ""))}
    fields |= {"anchor": ""} if "files" in fields else {}
    for name, by_id in (("merged_recalls", kept.merged_recalls), ("merged_parts", kept.extra("merged_parts", dict))):
        fields[name] = {item_id: value for item_id, value in by_id.items() if item_id != other.id}
    trust = trust.changed(
        recalls=max(0, trust.recalls - kept.merged_recalls[other.id]),
        projects=own("projects", trust.projects),
        endorsements=[stamp for stamp in trust.endorsements if (stamp.by, stamp.at) not in stamps],
        **verdicts,
    )
    emptied = [name for name, value in fields.items() if not value and name not in ("why", "tags")]
    left = {name: value for name, value in fields.items() if name not in emptied}
    return kept.without(*emptied).changed(**left, trust=trust, updated_at=at)


def _members(item: Item, name: str) -> list[str]:
    value = getattr(item, name, None)
    return [member for member in value if isinstance(member, str)] if isinstance(value, list) else []


def _part(name: str, value: object) -> str:
    return digest(name, str(value))


def retired(other: Item, kept_id: str, by: str, at: str) -> Item:
    return lifecycle.deprecated(other, by, at, f"Merged into {kept_id}", kept_id)
