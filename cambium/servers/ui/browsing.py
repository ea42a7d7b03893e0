"""What the pages for looking around show. None of them counts a recall."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cambium.base import clock, limits
from cambium.base.errors import CambiumError, Refusal
from cambium.notes.items import SCOPES, Item, Scope
from cambium.recall import finding
from cambium.runtime.call import Call
from cambium.servers.ui.explanation import explained
from cambium.servers.ui.paging import paged
from cambium.tools import reports
from cambium.writing import editing

Query = Mapping[str, str]
Context = dict[str, Any]

_HITS = 10
_LEADS = 5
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
    held = call.read().active()
    totals = []
    for scope in SCOPES:
        recalls = [entry.item.trust.recalls for entry in held if entry.scope == scope]
        totals.append(ScopeTotals(scope, len(recalls), sum(count > 0 for count in recalls), sum(recalls)))
    recalled = [entry for entry in held if entry.item.trust.recalls > 0]
    return {
        "totals": totals,
        "review": reports.review_promotions(call),
        "premises": sum(entry.scope != "local" and bool(entry.item.valid_while) for entry in held),
        "most_recalled": sorted(recalled, key=lambda entry: _ORDERS["most recalled"](entry.item))[:_MOST_RECALLED],
    }


def search(call: Call, query: Query) -> Context:
    text, scope = query.get("q", ""), chosen(query, "scope", "auto", *SCOPES)
    if not text.strip():
        return {"scope": scope, "reply": None}
    try:
        limits.checked_query(text)
    except CambiumError as error:
        raise Refusal("bad_query", str(error)) from None
    reply = finding.find(call, text, _HITS, finding.filters(call, scope), explain=True, count=False)
    catalog = call.space.catalog()

    def row(hit: finding.Result | finding.WeakMatch) -> Context:
        return {**hit, "held": catalog.get(hit["id"]), "explanation": explained(text, hit.get("explanation", {}))}

    return {
        "scope": scope,
        "reply": reply,
        "answers": [found for found in map(row, reply["results"]) if found["held"]],
        "leads": [found for found in map(row, reply["weak_matches"][:_LEADS]) if found["held"]],
    }


def items(call: Call, query: Query) -> Context:
    scope = chosen(query, "scope", "all", *SCOPES)
    status = chosen(query, "status", "active", "deprecated")
    order = chosen(query, "order", *_ORDERS)
    held = [entry for entry in call.read() if scope in ("all", entry.scope)]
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
    return {"held": held, "also_in": [copy.scope for copy in copies if copy.scope != held.scope]}
