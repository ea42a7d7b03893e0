"""What the overview, the list of items and an item's page show. None of them counts a recall."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.following import attachments, reporting
from cambium.following.catalog import view_of
from cambium.notes.items import SCOPES, Item, Scope
from cambium.runtime.call import Call
from cambium.servers.ui import freshness, history, pending
from cambium.servers.ui.paging import paged
from cambium.tools import reports
from cambium.tools.review import review_promotions
from cambium.writing import editing

Query = Mapping[str, str]
Context = dict[str, Any]

_MOST_RECALLED = 5
_ORDERS: dict[str, Callable[[Item], tuple[float, str]]] = {
    "newest": lambda item: (-clock.seconds(item.created_at), item.id),
    "oldest": lambda item: (clock.seconds(item.created_at), item.id),
    "most recalled": lambda item: (-item.trust.recalls, item.id),
}


class ScopeTotals(NamedTuple):
    scope: Scope
    held: int
    recalled: int  # items recalled at least once
    recalls: int


def chosen(query: Query, name: str, *choices: str) -> str:
    """The first choice is the default."""
    return query[name] if query.get(name) in choices else choices[0]


def overview(call: Call, query: Query) -> Context:
    catalog = call.read()
    held, followed = catalog.active(), view_of(catalog)
    totals = []
    for scope in SCOPES:
        recalls = [entry.item.trust.recalls for entry in held if entry.scope == scope]
        totals.append(ScopeTotals(scope, len(recalls), sum(count > 0 for count in recalls), sum(recalls)))
    recalled = [entry for entry in held if entry.item.trust.recalls > 0]
    review = review_promotions(call)
    unfetched = any(copy.failing and not copy.synced_at for copy in freshness.copies(call.space))
    return {
        "totals": totals,
        "unreadable": unfetched or any(snapshot.damage or snapshot.warnings for snapshot in catalog.snapshots.values()),
        "has_retired": not held and any(entry.item.status != attachments.STATUS for entry in catalog),
        "followed": reporting.in_words(followed) if followed.docs.items or followed.history.items else "",
        "review": review,
        "ready_for_org": len(pending.ready_for_org(review)),
        "premises": len(pending.due_for_a_check(reports.stale_report(call)["entries"])),
        "most_recalled": sorted(recalled, key=lambda entry: _ORDERS["most recalled"](entry.item))[:_MOST_RECALLED],
    }


def items(call: Call, query: Query) -> Context:
    scope = chosen(query, "scope", "all", *SCOPES)
    status = chosen(query, "status", "active", "deprecated")
    order = chosen(query, "order", *_ORDERS)
    held = [entry for entry in call.read() if scope in ("all", entry.scope) and entry.item.status != attachments.STATUS]
    held = [entry for entry in held if entry.item.active == (status == "active")]
    held.sort(key=lambda entry: _ORDERS[order](entry.item))
    return {
        "filters": {"scope": scope, "status": status, "order": order},
        "orders": list(_ORDERS),
        "page": paged(held, query.get("page", "")),
    }


def item(call: Call, query: Query) -> Context:
    call.read()
    try:
        held = editing.locate(call.space, query.get("id", ""))
    except CambiumError:
        advice = "No item has this id. It may be in a teammate's local scope; try a search for its words."
        raise Refusal("not_found", advice) from None
    copies = call.space.catalog().copies(held.item.id)
    also_in = [copy.scope for copy in copies if copy.scope != held.scope]
    return {"held": held, "also_in": also_in, "steps": history.steps(held.item)}
