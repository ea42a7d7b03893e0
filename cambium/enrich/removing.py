"""This takes generated asks out of the stores again. People's asks stay."""

from cambium.enrich.running import sole_run
from cambium.enrich.worklog import Worklog
from cambium.following.overlay import ATTACHED
from cambium.notes.items import Scope
from cambium.notes.snapshot import Draft
from cambium.runtime.call import Call

_FIELD = "generated_asks"


def remove(call: Call, only: Scope | None, *, dry_run: bool) -> dict[str, object]:
    """Remove generated asks, including those for an earlier text and those of retired items."""
    snapshots = call.read(fetch=True).snapshots
    scopes = [scope for scope in snapshots if only in (None, scope)]
    counts = {scope: len(snapshots[scope].having(_FIELD)) for scope in scopes}
    if dry_run:
        return {"status": "dry_run", "items_by_store": counts}
    reply: dict[str, object] = {"status": "removed", "items_by_store": counts}
    with sole_run(call):
        Worklog(call.space.home).clear()
        for scope in filter(counts.__getitem__, scopes):
            counts[scope], proposal = call.space.stores[scope].write(_strip, "Remove generated asks", call.warn)
            reply |= {"status": "proposed", **proposal} if proposal else {}
    return reply


def _strip(draft: Draft) -> int:
    ids = {item.id for item in draft.base.having(_FIELD)} | draft.edits.keys()  # a pull request may have added some
    items = [item for item in map(draft.get, ids) if item and _FIELD in (item.model_extra or {})]
    for item in items:
        if item.status == ATTACHED and not (item.asks or item.tags):
            draft.remove(item.id)
        else:
            draft.put(item.without(_FIELD))
    return len(items)
