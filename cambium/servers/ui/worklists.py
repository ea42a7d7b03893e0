"""What the pages that ask for a decision show. Each is a tool's report, in pages."""

from cambium.recall import feedback, similar
from cambium.runtime.call import Call
from cambium.servers.ui import pending
from cambium.servers.ui.browsing import Context, Query, chosen
from cambium.servers.ui.paging import paged
from cambium.tools import learning, reports
from cambium.tools.review import review_promotions

_MOST_GAPS = 100
_MOST_PAIRS = 200


def queue(call: Call, query: Query) -> Context:
    review = review_promotions(call)
    catalog = call.space.catalog()
    unendorsed = [held.item for held in catalog.active("team") if not held.item.standing_endorsements]
    lists = {
        "team": [row["id"] for row in review["eligible_for_team"]],
        "endorse": [item.id for item in sorted(unendorsed, key=lambda item: (-item.trust.recalls, item.id))],
        "org": pending.ready_for_org(review),
        "wording": [row["id"] for row in review["org_needs_generalization"]],
        "pending": [row["id"] for row in review["org_prs_pending"]],
        "asks": [row["id"] for row in review["needs_asks"]],
    }
    shown = chosen(query, "list", *sorted(lists, key=lambda name: not lists[name]))
    return {
        "shown": shown,
        "counts": {name: len(ids) for name, ids in lists.items()},
        "page": paged([held for held in map(catalog.get, lists[shown]) if held], query.get("page", "")),
    }


def review(call: Call, query: Query) -> Context:
    report = review_promotions(call)
    catalog = call.space.catalog()
    lists: dict[str, Context] = {
        "unhelpful": {row["id"]: row for row in report["unhelpful"]},
        "disputed": {row["id"]: row for row in report["disputed"]},
        "unfinished": {row["id"]: row for row in report["unfinished"]},
    }
    shown = chosen(query, "list", *sorted(lists, key=lambda name: not lists[name]))
    rows = [(held, row) for item_id, row in lists[shown].items() if (held := catalog.get(item_id))]
    return {
        "shown": shown,
        "counts": {name: len(listed) for name, listed in lists.items()},
        "page": paged(rows, query.get("page", "")),
    }


def stale(call: Call, query: Query) -> Context:
    entries = reports.stale_report(call)["entries"]
    catalog = call.space.catalog()
    shared = [entry for entry in entries if entry["scope"] != "local"]
    lists = {"premises": pending.due_for_a_check(entries), "all": shared}
    shown = chosen(query, "list", *lists)
    rows = [held for entry in lists[shown] if (held := catalog.get(entry["id"]))]
    return {
        "shown": shown,
        "counts": {name: len(listed) for name, listed in lists.items()},
        "page": paged(rows, query.get("page", "")),
    }


def gaps(call: Call, query: Query) -> Context:
    return {"page": paged(learning.knowledge_gaps(call, _MOST_GAPS)["gaps"], query.get("page", ""))}


def answer(call: Call, query: Query) -> Context:
    """The form that fills a gap."""
    return {"question": feedback.gist(query.get("ask", ""))}


def duplicates(call: Call, query: Query) -> Context:
    pairs = similar.likely_duplicates(call, _MOST_PAIRS)
    return {"page": paged(pairs, query.get("page", "")), "has_more": len(pairs) == _MOST_PAIRS}
