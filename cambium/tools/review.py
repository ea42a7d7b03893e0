"""These tools list what is ready to be shared or waits for a person, and clear rows: review_promotions and dismiss."""

import heapq
from collections.abc import Callable
from typing import Annotated, Literal, TypedDict

from pydantic import Field

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.base.text import distinct
from cambium.following.generated import generated_asks
from cambium.notes import lifecycle, specificity, succession
from cambium.notes.entries import Facet
from cambium.notes.items import Item, Scope, ScopedItem
from cambium.notes.secret_check import secret_kinds
from cambium.notes.versions import version
from cambium.recall import dismissals, feedback, gaps
from cambium.runtime.call import Call
from cambium.stores.catalog import Catalog
from cambium.tools import gates
from cambium.tools.registry import tool
from cambium.tools.shapes import AskList
from cambium.writing import editing

_QUERIES_SHOWN = 3
_MOST_NEEDING_ASKS = 10
_MOST_UNUSED_READ = 200  # of the items that nobody has used, to fill up that list


class Row(TypedDict):
    id: str
    version: str
    scope: Scope
    content: str


class Unhelpful(Row):
    queries: list[str]
    said_by: list[str]


class Disputed(Row):
    replacements: list[str]


class Unfinished(Row):
    left_in: Scope
    finish_with: str  # a tool


class Attention(TypedDict):
    unhelpful: list[Unhelpful]
    disputed: list[Disputed]
    unfinished: list[Unfinished]


class Candidate(TypedDict):
    id: str
    version: str
    content: str
    recalls: int
    endorsements: int
    projects: list[str]


class NeedsGeneralization(Candidate, specificity.Specificity):
    scope: Scope


class NeedsAsks(TypedDict):
    id: str
    version: str
    scope: Scope
    content: str
    recalls: int


class PendingPullRequest(TypedDict):
    id: str
    pr: str | None


class ReviewReply(Attention):
    threshold: int
    eligible_for_team: list[Candidate]
    eligible_for_org: list[Candidate]
    org_prs_pending: list[PendingPullRequest]
    org_needs_generalization: list[NeedsGeneralization]
    org_configured: bool
    needs_asks: list[NeedsAsks]


@tool("read", idempotent=True)
def review_promotions(call: Call) -> ReviewReply:
    """List what is ready for team or org scope, what waits in a pull request, what needs general wording or asks,
    and what is unhelpful, disputed or unfinished. Changes nothing."""
    needed = call.space.settings.promote_recalls
    catalog = call.read()
    active, for_team = _worth_reading(catalog), gates.ready_for_team(call, catalog)

    def those(scope: Scope, test: Callable[[Item], object]) -> list[Item]:
        chosen = (held for held in active if held.scope == scope and test(held.item))
        return [item for _, item in sorted(chosen, key=lifecycle.most_used_first)]

    for_org = those("team", lambda item: lifecycle.earned_org(item) and not item.promotion)
    in_org = those("org", lambda item: True)
    to_assess = [*(ScopedItem("team", item) for item in for_org), *(ScopedItem("org", item) for item in in_org)]
    without_asks = (held for held in active if not any(map(str.strip, [*held.item.asks, *generated_asks(held.item)])))
    return {
        "threshold": needed,
        "eligible_for_team": [_candidate(item) for item in those("local", lambda item: item.id in for_team)],
        "eligible_for_org": [_candidate(item) for item in gates.ready_for_org(catalog, for_org)],
        "org_prs_pending": [
            {"id": item.id, "pr": (item.promotion or {}).get("pr")}
            for item in those("team", lambda item: item.promotion)
        ],
        "org_needs_generalization": [
            {**_candidate(item), **found, "scope": scope}
            for scope, item in to_assess
            if (found := specificity.assess(item))["project_local_signals"]
        ],
        "org_configured": "org" in call.space.shared,
        "needs_asks": [
            NeedsAsks(id=item.id, version=version(item), scope=scope, content=item.content, recalls=item.trust.recalls)
            for scope, item in heapq.nsmallest(_MOST_NEEDING_ASKS, without_asks, lifecycle.most_used_first)
        ],
        **_needing_attention(call, catalog, active),
    }


def _worth_reading(catalog: Catalog) -> list[ScopedItem]:
    """Return the active items that a list may show. The others, which are most of a large store, are not parsed."""
    ids = set(catalog.ids_where("org", lambda facet: facet.active))
    for scope in ("local", "team"):
        ids |= catalog.used(scope)
        ids.update(catalog.ids_where(scope, lambda facet: {"promotion", "pending_successors"} & set(facet.fields)))
        ids.update(catalog.ids_where(scope, lambda facet: _lacks(facet, "asks"), _MOST_UNUSED_READ))
        ids.update(catalog.ids_where(scope, lambda facet: _lacks(facet, "asks", "generated_asks"), _MOST_UNUSED_READ))
    served = (next(catalog.copies(item_id), None) for item_id in sorted(ids))
    return [held for held in served if held and held.item.active]


def _lacks(facet: Facet, *fields: str) -> bool:
    return facet.active and set(fields).isdisjoint(facet.fields)


def _needing_attention(call: Call, catalog: Catalog, active: list[ScopedItem]) -> Attention:
    unhelpful = [
        Unhelpful(
            **_row(held),
            queries=[query for query in queries[-_QUERIES_SHOWN:] if not secret_kinds(query)],
            said_by=lifecycle.doubters(held.item),
        )
        for item_id, queries in feedback.unhelpful(call, catalog, active).items()
        if (held := catalog.get(item_id))
    ]
    disputed = [
        Disputed(**_row(held), replacements=[dispute.id for dispute in disputes])
        for held in sorted((held for held in active if held.item.pending_successors), key=lifecycle.most_used_first)
        if (disputes := succession.open_disputes(held.item, catalog.get))
    ]
    unfinished = [
        Unfinished(**_row(served), left_in=copy.scope, finish_with="promote" if served.item.active else "deprecate")
        for copy, served in gates.left_behind(catalog)
    ]
    return {"unhelpful": unhelpful, "disputed": disputed, "unfinished": unfinished}


def _row(held: ScopedItem) -> Row:
    return Row(id=held.item.id, version=version(held.item), scope=held.scope, content=held.item.content)


def _candidate(item: Item) -> Candidate:
    return Candidate(
        id=item.id,
        version=version(item),
        content=item.content,
        recalls=item.trust.recalls,
        endorsements=len(lifecycle.endorsers(item)),
        projects=item.trust.projects,
    )


class DismissReply(TypedDict):
    status: Literal["dismissed"]


@tool("write", idempotent=True)
def dismiss(
    call: Call,
    query: Annotated[str, Field(description="A gap's query")] = "",
    ids: Annotated[AskList, Field(description="Two items that are no duplicates, or one listed as unhelpful")] = (),
) -> DismissReply:
    """Take a row off this clone's review lists. Changes no item."""
    named = distinct(list(ids))
    if bool(query) == bool(named) or len(named) > 2:
        raise CambiumError("Give either a gap's query, or one or two ids.")
    if named:
        keys = [dismissals.of_items(*(editing.locate(call.space, item_id).item for item_id in named))]
    elif not (keys := list(map(dismissals.of_query, gaps.grouped_with(call, limits.checked_query(query))))):
        call.warn("No gap has that query; it may have been dismissed already.")
    if keys:
        dismissals.record(call.space.home, keys)
    return {"status": "dismissed"}
