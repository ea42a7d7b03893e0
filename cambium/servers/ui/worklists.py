"""This gathers what the pages that ask for a decision show. Most are a tool's report, in pages."""

from cambium.recall import dismissals, feedback, labels, similar
from cambium.recall import gaps as recalled_gaps
from cambium.runtime.call import Call
from cambium.servers.ui.browsing import Context, Query, chosen, due_for_a_check, paged, ready_for_org
from cambium.servers.ui.item_state import UNREVIEWED
from cambium.stores.catalog import Catalog
from cambium.tools import reports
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
        "org": ready_for_org(review),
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
        "reported": {item.id: {} for _, item in catalog if item.status == UNREVIEWED},
    }
    shown = chosen(query, "list", *sorted(lists, key=lambda name: not lists[name]), "dismissed")
    lists["dismissed"] = _dismissed_as_unhelpful(call, catalog, lists["unhelpful"])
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
    lists = {"premises": due_for_a_check(entries), "all": shared}
    shown = chosen(query, "list", *lists)
    rows = [held for entry in lists[shown] if (held := catalog.get(entry["id"]))]
    return {
        "shown": shown,
        "counts": {name: len(listed) for name, listed in lists.items()},
        "page": paged(rows, query.get("page", "")),
    }


def gaps(call: Call, query: Query) -> Context:
    shown = chosen(query, "list", "open", "dismissed")
    listed = (recalled_gaps.most_asked if shown == "open" else recalled_gaps.dismissed)(call, _MOST_GAPS)
    return {"shown": shown, "page": paged(listed, query.get("page", ""))}


def answer(call: Call, query: Query) -> Context:
    """This is the form for a new note, which may answer a question."""
    return {"question": feedback.gist(query.get("ask", ""))}


def duplicates(call: Call, query: Query) -> Context:
    shown = chosen(query, "list", "open", "dismissed")
    pairs = similar.likely_duplicates(call, _MOST_PAIRS, dismissed=shown == "dismissed")
    return {"shown": shown, "page": paged(pairs, query.get("page", "")), "has_more": len(pairs) == _MOST_PAIRS}


def _dismissed_as_unhelpful(call: Call, catalog: Catalog, listed: Context) -> Context:
    dismissed = dismissals.read(call.space.home)
    # Only an item that someone found unhelpful can have been dismissed, which spares a digest of every other.
    doubted = {label.item_id for label in labels.read(call.space.home) if not label.helpful}
    doubted |= {item.id for _, item in catalog.active() if item.trust.unhelpful_by} if dismissed else set()
    found = filter(None, map(catalog.get, sorted(doubted - {"", *listed})))
    return {item.id: {} for _, item in found if item.active and dismissals.of_items(item) in dismissed}
