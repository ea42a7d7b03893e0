"""These functions join two copies of one item. Merging the same copy again changes nothing, so a retry is safe."""

from typing import Any

from cambium.base import clock
from cambium.notes import lifecycle, succession
from cambium.notes.items import Endorsement, Item, Trust
from cambium.notes.secret_check import holds_secret
from cambium.notes.snapshot import Draft, Snapshot

_BODY = ("content", "example")
_DETAILS = ("why", "tags", "asks", "valid_while")
_FILES = ("files", "anchor")
_WORDING = (*_BODY, *_DETAILS, "revised_at")
_VERIFICATION = ("last_verified", "last_verified_note")
_RETIREMENT = ("status", "deprecated_at", "deprecated_by", "deprecated_reason", "superseded_by")


def replay(draft: Draft, fork: Snapshot, head: Snapshot, *, keep_edits: bool = False) -> None:
    """Repeat on a draft, item by item, what changed between two versions of a file.

    An item that the draft no longer has stays away, unless `keep_edits` is set and more than its counts changed.
    """
    before, after = Draft(fork).base.items, Draft(head).base.items
    for item in after.values():
        origin, current = before.get(item.id), draft.get(item.id)
        if item != origin and (current or not origin or (keep_edits and substance(item) != substance(origin))):
            draft.put(item if current == origin else merged(current, item, origin))
    for item_id in before.keys() - set(head.items.table.ids):
        if draft.get(item_id) == before[item_id]:
            draft.remove(item_id)


def admitted(draft: Draft, kept: Item | None, arriving: Item) -> Item:
    """Put a promoted item into a draft, where it takes the place of what it supersedes."""
    if kept is None:
        succession.retire_replaced(draft, arriving)
    return draft.put(merged(kept, arriving))


def substance(item: Item) -> dict[str, object]:
    """Return what an item says and who vouches for it, without its recall counts and bookkeeping."""
    endorsements = [endorsement.stored() for endorsement in item.trust.endorsements]
    return _omit(item, ("trust", "updated_at", "promotion")) | {"endorsements": endorsements}


def merged(kept: Item | None, arriving: Item, origin: Item | None = None) -> Item:
    """Return `kept` with all that `arriving` adds. Retirement wins, and wording that loses goes to the history.

    Wording that only one of them has changed since `origin` is taken from that one, whatever the clocks say.
    Otherwise the later revision's wins.
    """
    if kept is None:
        return arriving
    order = clock.seconds(arriving.revised_at) - clock.seconds(kept.revised_at)
    latest = arriving if order > 0 else kept

    def editor_of(name: str) -> Item:
        edited = [copy for copy in (kept, arriving) if origin and getattr(copy, name, 0) != getattr(origin, name, 0)]
        return edited[0] if len(edited) == 1 else latest

    # A rule outranks the case that it was drawn from.
    newer = kept if arriving.content == kept.example and not arriving.example else editor_of("content")
    older = arriving if newer is kept else kept
    fields = _omit(arriving, ("promotion", *_WORDING, *_VERIFICATION)) | kept.stored()
    fields |= _pick(newer, _BODY) | _pick(latest, ("revised_at",))
    for name in (*_DETAILS, "pending_successors"):
        fields |= _pick(editor_of(name), (name,))
    fields |= _pick(editor_of("anchor"), _FILES)
    both_may_add = origin is None or origin.asks not in (kept.asks, arriving.asks)
    if order == 0 and both_may_add and (asks := _union(kept.asks, arriving.asks)):
        fields["asks"] = asks
    for name in ("failures", "learned_asks"):
        if (ours := kept.extra(name, list)) and (theirs := arriving.extra(name, list)):
            fields[name] = ours + [member for member in theirs if member not in ours]
    if clock.seconds(arriving.last_verified) > clock.seconds(kept.last_verified):
        fields |= _pick(arriving, _VERIFICATION)
    history = kept.history + [entry for entry in arriving.history if entry not in kept.history]
    if kept.active != arriving.active:
        retired, active = (arriving, kept) if kept.active else (kept, arriving)
        fields = {name: value for name, value in fields.items() if name not in _RETIREMENT}
        fields |= _pick(active if is_restored(retired, active) else retired, _RETIREMENT)

    same_body = older.content in (newer.content, newer.example)
    if (
        not same_body
        and not (origin and origin.content == older.content)
        and all(entry.get("content") != older.content for entry in history)
    ):
        history.append(lifecycle.former(older, newer.created_by, newer.updated_at, ["content"]))
    bodies = (fields["content"], fields.get("example"), *(entry.get("content") for entry in history))
    if older.example and older.example not in bodies:
        case = older.changed(content=older.example)
        history.append(lifecycle.former(case, newer.created_by, newer.updated_at, ["content"]))
    for copy in (kept, arriving):
        if lost := [name for name in _DETAILS if _is_lost(name, copy, fields, history, origin)]:
            history.append(lifecycle.former(copy, latest.created_by, latest.updated_at, lost))
    if history:
        fields["history"] = history
    trust = _merged_counts(kept.trust, arriving.trust)
    if endorsements := _merged_endorsements(newer, older, same_body):
        trust = trust.changed(endorsements=endorsements)
    result = Item.model_validate(fields)
    return result if trust == result.trust else result.changed(trust=trust)


def is_restored(retired: Item, active: Item) -> bool:
    """Say whether the active copy is active because the other copy's retirement was undone."""
    undone = (entry.get("deprecated_at") for entry in active.history if entry.get("status") == retired.status)
    return retired.deprecated_at in undone


def joined_verdicts(kept: Trust, arriving: Trust) -> Trust:
    """Return `kept` with each agent's newest feedback from either side."""
    for name in ("helpful_by", "unhelpful_by"):
        ours, theirs = getattr(kept, name), getattr(arriving, name)
        if newer := {agent: at for agent, at in theirs.items() if clock.seconds(at) > clock.seconds(ours.get(agent))}:
            kept = kept.changed(**{name: ours | newer})
    return kept


def _is_lost(name: str, copy: Item, fields: dict[str, Any], history: list[dict[str, Any]], origin: Item | None) -> bool:
    value = getattr(copy, name)
    if not value or value == fields.get(name) or (origin and getattr(origin, name) == value) or holds_secret(value):
        return False
    elsewhere = [fields.get(name), *(entry.get(name) for entry in history)]
    if isinstance(value, list):
        return not any(isinstance(other, list) and all(text in other for text in value) for other in elsewhere)
    return value not in elsewhere


def _pick(item: Item, names: tuple[str, ...]) -> dict[str, object]:
    return {name: getattr(item, name) for name in names if name in item.model_fields_set}


def _omit(item: Item, names: tuple[str, ...]) -> dict[str, object]:
    return {name: value for name, value in item.stored().items() if name not in names}


def _union(first: list[str], second: list[str]) -> list[str]:
    return first + [text for text in dict.fromkeys(second) if text not in first]


def _merged_counts(kept: Trust, arriving: Trust) -> Trust:
    clones = {
        clone: max(kept.recalls_by_clone.get(clone, 0), arriving.recalls_by_clone.get(clone, 0))
        for clone in kept.recalls_by_clone | arriving.recalls_by_clone
    }
    marks = _union(kept.recall_marks, arriving.recall_marks)
    # Recalls of unknown origin may be the same ones in both copies, so they are not added up.
    unattributed = max(
        trust.recalls
        + sum(trust.recalls_withdrawn.values())
        - sum(trust.recalls_by_clone.values())
        - len(trust.recall_marks)
        for trust in (kept, arriving)
    )
    withdrawn = kept.recalls_withdrawn | arriving.recalls_withdrawn
    counts = {
        "recalls": unattributed + sum(clones.values()) + len(marks) - sum(withdrawn.values()),
        "recalls_withdrawn": withdrawn,
        "projects": _union(kept.projects, arriving.projects),
        "recall_marks": marks,
        "recalls_by_clone": clones,
    }
    unknown = (arriving.model_extra or {}) | (kept.model_extra or {})
    changes = {name: value for name, value in counts.items() if value or getattr(kept, name)}
    return joined_verdicts(kept, arriving).changed(**unknown, **changes)


def _merged_endorsements(newer: Item, older: Item, same_body: bool) -> list[Endorsement]:
    def stamp(endorsement: Endorsement) -> tuple[str, str, str]:
        return endorsement.by, endorsement.at, "" if endorsement.at else endorsement.note  # a note may have stayed

    known = set(map(stamp, newer.trust.endorsements))
    others = [
        endorsement if same_body else endorsement.changed(outdated=True)
        for endorsement in older.trust.endorsements
        if stamp(endorsement) not in known
    ]
    if not others:
        return newer.trust.endorsements
    return sorted(newer.trust.endorsements + others, key=lambda endorsement: clock.seconds(endorsement.at))
