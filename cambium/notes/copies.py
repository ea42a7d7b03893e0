"""Two items that say the same: telling exact copies, and making one item of two."""

from cambium.base import clock
from cambium.base.text import distinct
from cambium.notes import lifecycle
from cambium.notes.items import Item
from cambium.notes.merging import joined_verdicts

Key = tuple[str, ...]


def key(item: Item) -> Key:
    """What exact copies share. Their tags, asks and origins may differ."""
    return item.type, *(text.replace("\r\n", "\n").strip() for text in (item.content, item.why, item.valid_while))


def best_first(item: Item) -> tuple[bool, int, float]:
    """A sort key among copies, so that the same one goes on earning trust."""
    return not item.standing_endorsements, -lifecycle.credit(item), clock.seconds(item.created_at)


def combined(kept: Item, other: Item, at: str) -> Item:
    """`kept` with the asks, tags and trust of `other`. Doing it again adds only what is new."""
    trust, theirs = kept.trust, other.trust
    known = {(stamp.by, stamp.at) for stamp in trust.endorsements}
    stamps = [stamp for stamp in other.standing_endorsements if (stamp.by, stamp.at) not in known]
    taken = kept.merged_recalls.get(other.id, 0)
    trust = joined_verdicts(trust, theirs).changed(
        recalls=trust.recalls + max(0, theirs.recalls - taken),
        projects=distinct(trust.projects + theirs.projects),
        endorsements=sorted(trust.endorsements + stamps, key=lambda stamp: clock.seconds(stamp.at)),
    )
    lists = {
        "asks": distinct(kept.asks + other.asks),
        "tags": distinct(kept.tags + other.tags),
        "also_supersedes": [
            item_id for item_id in distinct(kept.also_supersedes + other.replaced_ids) if item_id != kept.id
        ],
    }
    whole = kept.changed(
        **{name: value for name, value in lists.items() if value},
        trust=trust,
        merged_recalls=kept.merged_recalls | {other.id: max(taken, theirs.recalls)},
    )
    if getattr(other, "files", None) and not getattr(kept, "files", None):
        whole = whole.changed(**other.model_dump(include={"files", "anchor"}))
    if any(dispute.id == other.id for dispute in kept.pending_successors):
        whole = whole.changed(pending_successors=[each for each in kept.pending_successors if each.id != other.id])
    return kept if whole == kept else whole.changed(updated_at=at)


def separated(kept: Item, other_id: str, at: str) -> Item:
    """Give back the recalls that a merge took. Asks and tags stay, since they may have been relied on."""
    if other_id not in kept.merged_recalls:
        return kept
    others = dict(kept.merged_recalls)
    recalls = max(0, kept.trust.recalls - others.pop(other_id))
    return kept.changed(merged_recalls=others, trust=kept.trust.changed(recalls=recalls), updated_at=at)


def retired(other: Item, kept_id: str, by: str, at: str) -> Item:
    return lifecycle.deprecated(other, by, at, f"Merged into {kept_id}", kept_id)
