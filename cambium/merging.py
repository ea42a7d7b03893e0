"""Two copies of one item made into one. Merging the same copy again changes nothing, so a retry is safe."""

from cambium import clock, lifecycle
from cambium.items import Endorsement, Item, Trust

_WORDING = ("content", "why", "tags", "asks", "valid_while", "example", "revised_at")
_VERIFICATION = ("last_verified", "last_verified_note")
_RETIREMENT = ("status", "deprecated_at", "deprecated_by", "deprecated_reason", "superseded_by")


def merged(kept: Item | None, arriving: Item) -> Item:
    """`kept`, with all that `arriving` knows besides. The later revision's wording wins, and retirement wins."""
    if kept is None:
        return arriving
    order = clock.seconds(arriving.revised_at) - clock.seconds(kept.revised_at)
    newer, older = (arriving, kept) if order > 0 else (kept, arriving)
    fields = arriving.without("promotion", *_WORDING, *_VERIFICATION).stored() | kept.stored()
    fields |= _pick(newer, _WORDING)
    if order == 0 and (asks := _union(kept.asks, arriving.asks)):
        fields["asks"] = asks
    if clock.seconds(arriving.last_verified) > clock.seconds(kept.last_verified):
        fields |= _pick(arriving, _VERIFICATION)
    if kept.active and not arriving.active:
        fields |= _pick(arriving, _RETIREMENT)

    same_body = older.content in (newer.content, newer.example)
    history = kept.history + [entry for entry in arriving.history if entry not in kept.history]
    if not same_body and all(entry.get("content") != older.content for entry in history):
        history.append(lifecycle.former_body(older, newer.created_by, newer.updated_at))
    if history:
        fields["history"] = history
    trust = _merged_counts(kept.trust, arriving.trust)
    if endorsements := _merged_endorsements(newer, older, same_body):
        trust = trust.changed(endorsements=endorsements)
    result = Item.model_validate(fields)
    return result if trust == result.trust else result.changed(trust=trust)


def _pick(item: Item, names: tuple[str, ...]) -> dict[str, object]:
    return {name: getattr(item, name) for name in names if name in item.model_fields_set}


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
        trust.recalls - sum(trust.recalls_by_clone.values()) - len(trust.recall_marks) for trust in (kept, arriving)
    )
    counts = {
        "recalls": unattributed + sum(clones.values()) + len(marks),
        "projects": _union(kept.projects, arriving.projects),
        "recall_marks": marks,
        "recalls_by_clone": clones,
    }
    unknown = (arriving.model_extra or {}) | (kept.model_extra or {})
    return kept.changed(**unknown, **{name: value for name, value in counts.items() if value})


def _merged_endorsements(newer: Item, older: Item, same_body: bool) -> list[Endorsement]:
    def stamp(endorsement: Endorsement) -> tuple[str, str, str]:
        return endorsement.by, endorsement.at, endorsement.note

    known = set(map(stamp, newer.trust.endorsements))
    others = [
        endorsement if same_body else endorsement.changed(outdated=True)
        for endorsement in older.trust.endorsements
        if stamp(endorsement) not in known
    ]
    if not others:
        return newer.trust.endorsements
    return sorted(newer.trust.endorsements + others, key=lambda endorsement: clock.seconds(endorsement.at))
