"""review_promotions: what is ready to be shared, and what waits for a person."""

from typing import TypedDict

from cambium.following.generated import generated_asks
from cambium.notes import lifecycle, specificity
from cambium.notes.items import Item, Scope, ScopedItem
from cambium.notes.versions import version
from cambium.runtime.call import Call
from cambium.tools import attention, gates
from cambium.tools.registry import tool

_MOST_NEEDING_ASKS = 10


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


class ReviewReply(attention.Attention):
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
    held = sorted(catalog.active(), key=lifecycle.most_used_first)
    for_team = gates.ready_for_team(call, catalog)
    team = [item for scope, item in held if scope == "team"]
    for_org = [item for item in team if lifecycle.earned_org(item) and not item.promotion]
    to_assess = [ScopedItem("team", item) for item in for_org] + [entry for entry in held if entry.scope == "org"]
    without_asks = [entry for entry in held if not any(map(str.strip, [*entry.item.asks, *generated_asks(entry.item)]))]
    return {
        "threshold": needed,
        "eligible_for_team": [_candidate(item) for scope, item in held if scope == "local" and item.id in for_team],
        "eligible_for_org": [_candidate(item) for item in gates.ready_for_org(catalog, for_org)],
        "org_prs_pending": [{"id": item.id, "pr": item.promotion.get("pr")} for item in team if item.promotion],
        "org_needs_generalization": [
            {**_candidate(item), **found, "scope": scope}
            for scope, item in to_assess
            if (found := specificity.assess(item))["project_local_signals"]
        ],
        "org_configured": "org" in call.space.shared,
        "needs_asks": [
            NeedsAsks(id=item.id, version=version(item), scope=scope, content=item.content, recalls=item.trust.recalls)
            for scope, item in without_asks[:_MOST_NEEDING_ASKS]
        ],
        **attention.needed(call, catalog, held),
    }


def _candidate(item: Item) -> Candidate:
    return Candidate(
        id=item.id,
        version=version(item),
        content=item.content,
        recalls=item.trust.recalls,
        endorsements=len(lifecycle.endorsers(item)),
        projects=item.trust.projects,
    )
