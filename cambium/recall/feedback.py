"""Feedback decides which queries an item no longer answers, and which of its recalls it keeps."""

import hashlib
from collections.abc import Iterable

from cambium.base import clock, limits
from cambium.notes import lifecycle, versions
from cambium.notes.items import Item, ScopedItem
from cambium.recall import dismissals, labels
from cambium.recall.labels import Label
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium_index.scoring.queries import particular

_MOST_COMPARED = 20  # each may cost an embedding


def gist(query: str) -> str:
    return particular(query, limits.ASK_CHARACTERS)


def trace(call: Call, query: str) -> str:
    """Return what the journal keeps of a query. If queries are not to be logged, that is only a hash."""
    if call.space.settings.gap_log:
        return gist(query)
    return "#" + hashlib.sha256(labels.wording(gist(query)).encode()).hexdigest()[:12]


def record(call: Call, held: ScopedItem, query: str, *, helpful: bool) -> None:
    """Add a verdict to the item's trust. An unhelpful one takes back the recalls that such queries earned."""
    space, item = call.space, held.item
    if held.scope == "org" or not any(space.catalog().copies(item.id)):  # these earn no recalls either
        return
    earned_by = space.journal.queries(item.id)
    same = [] if helpful else [trace(call, query), *_rewordings(call, item, gist(query), earned_by)]
    space.journal.judge(item.id, call.agent, clock.now(), helpful=helpful, queries=same)
    space.upkeep.start()


def is_refuted(call: Call, item: Item, query: str) -> bool:
    """Say whether feedback found that the item does not answer the query, or a rewording of it."""
    given = labels.about(call.space.home, [item.id, *item.merged_recalls])  # an exact copy has the same text
    standing = sorted((label for label in given if _stands(label, item)), key=lambda label: label.at)
    if all(label.helpful for label in standing):
        return False
    newest = {labels.wording(gist(label.query)): label for label in standing}
    if exact := newest.get(asked := labels.wording(gist(query))):
        return not exact.helpful
    same = set(_rewordings(call, item, asked, list(newest)[-_MOST_COMPARED:]))
    return not next((label.helpful for label in reversed(standing) if labels.wording(gist(label.query)) in same), True)


def unhelpful(call: Call, catalog: Catalog, shared: Iterable[ScopedItem] = ()) -> dict[str, list[str]]:
    """Return the items that await review, each with the queries that it failed in this clone."""
    dismissed = dismissals.read(call.space.home)
    found: dict[str, list[str]] = {}
    for label in labels.read(call.space.home):
        held = None if label.helpful or not label.item_id else catalog.get(label.item_id)
        if held and held.item.active and _stands(label, held.item):
            checked = clock.seconds(lifecycle.checked_at(held.item))
            reviewed = max(checked, dismissed.get(dismissals.of_items(held.item), 0))
            if not reviewed or clock.seconds(label.at) > reviewed:
                found.setdefault(label.item_id, []).append(gist(label.query))
    for item in (item for _, item in shared if item.trust.unhelpful_by):
        said = [
            clock.seconds(item.trust.unhelpful_by[agent]) for agent in lifecycle.doubters(item) if agent != call.agent
        ]
        if said and max(said) > dismissed.get(dismissals.of_items(item), 0):
            found.setdefault(item.id, [])
    return found


def _stands(label: Label, item: Item) -> bool:
    """Say whether a label is about the item's present text. An older release did not record which text it judged."""
    return label.text == versions.of_text(item) if label.text else not item.revised_at


def _rewordings(call: Call, item: Item, query: str, others: list[str]) -> list[str]:
    if not others:
        return []
    from cambium_index.compare.rewording import rewordings

    said = " ".join([item.content, item.why, item.example, item.valid_while, *item.tags])
    same = rewordings(call.space.search.engine, query, others, said)
    return [other for other, is_same in zip(others, same, strict=True) if is_same]
