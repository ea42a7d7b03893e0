from datetime import UTC, datetime, timedelta

import pytest

from cambium import CambiumError
from tests.support.world import git, ids, local_file


def ago(days):
    return (datetime.now(UTC) - timedelta(days=days, hours=1)).isoformat()


def note(item_id, recalls=0, endorsed=None, **fields):
    endorsements = [] if endorsed is None else [{"by": "agent-b", "at": ago(1), "note": endorsed}]
    trust = {"recalls": recalls, "endorsements": endorsements, "projects": ["billing"]}
    return {"id": item_id, "content": f"Body of {item_id}", "project": "billing", "trust": trust} | fields


def test_the_review_sorts_items_by_what_they_are_ready_for(scopes):
    cambium = scopes.open(
        local=[note("used", 3), note("vouched", 0, ""), note("young", 2), note("gone", 9, status="deprecated")],
        team=[
            note("ready", 1, "ok"),
            note("popular", 50),
            note("tied", 0, "The general rule", content="See dec-003"),
            note("pending", 0, "ok", promotion={"pr": "https://example.com/pull/1", "at": ago(1)}),
        ],
        org=[note("old", content="Run test_refunds first")],
    )
    before = local_file(scopes.clone).read_bytes(), git(scopes.remote, "show-ref")
    reply = cambium.call("review_promotions")

    assert (reply["threshold"], reply["org_configured"]) == (3, True)
    assert ids(reply["eligible_for_team"]) == ["used", "vouched"]
    assert reply["eligible_for_org"][0] == {
        "id": "ready",
        "version": cambium.call("get_item", item_id="ready")["version"],
        "content": "Body of ready",
        "recalls": 1,
        "endorsements": 1,
        "projects": ["billing"],
    }
    assert ids(reply["eligible_for_org"]) == ["ready", "tied"]
    assert reply["org_prs_pending"] == [{"id": "pending", "pr": "https://example.com/pull/1"}]
    assert [
        (row["id"], row["project_local_signals"], row["suggested_org_statement"])
        for row in reply["org_needs_generalization"]
    ] == [
        ("tied", ["names a decision or constraint: dec-003"], "The general rule"),
        ("old", ["names a test: test_refunds"], ""),
    ]
    assert (local_file(scopes.clone).read_bytes(), git(scopes.remote, "show-ref")) == before

    relaxed = scopes.world.open(scopes.clone, CAMBIUM_PROMOTE_RECALLS=2).call("review_promotions")
    assert (ids(relaxed["eligible_for_team"]), relaxed["org_configured"]) == (["used", "young", "vouched"], False)


def test_the_stale_report_lists_the_never_verified_and_then_the_oldest(scopes):
    cambium = scopes.open(
        local=[note("private")],
        team=[note("fresh", last_verified=ago(1)), note("never"), note("gone", status="deprecated")],
        org=[note("old", last_verified=(stamp := ago(90)), project="shop", valid_while="v2 is live")],
    )
    reply = cambium.call("stale_report")
    assert (reply["count"], reply["never_verified"], ids(reply["entries"])) == (3, 1, ["never", "old", "fresh"])
    assert reply["entries"][1] == {
        "id": "old",
        "version": cambium.call("get_item", item_id="old")["version"],
        "due": True,
        "scope": "org",
        "project": "shop",
        "kind": "note",
        "content": "Body of old",
        "last_verified": stamp,
        "never_verified": False,
        "days_since_verified": 90,
        "valid_while": "v2 is live",
    }
    assert ids(cambium.call("stale_report", older_than_days=30)["entries"]) == ["never", "old"]
    assert ids(cambium.call("stale_report", project="Shop")["entries"]) == ["old"]


def test_the_primer_gives_the_most_recalled_then_the_newest_and_three_premises(scopes):
    cambium = scopes.open(
        local=[note("older", 1, created_at=ago(9)), note("newer", 1, created_at=ago(2))],
        team=[note(f"p{days}", valid_while="v2 is live", last_verified=ago(days)) for days in (5, 50, 1, 20)],
        org=[note("top", 7)],
    )
    reply = cambium.call("session_primer", limit=3)
    assert (reply["project"], reply["known_items"], ids(reply["known"])) == ("billing", 7, ["top", "newer", "older"])
    top = {"id": "top", "scope": "org", "kind": "note", "content": "Body of top", "recalls": 7}
    assert reply["known"][0] == top | {"version": cambium.call("get_item", item_id="top")["version"]}
    assert ids(reply["check_assumptions"]) == ["p50", "p20", "p5"]
    assert set(reply["check_assumptions"][0]) == {"id", "version", "content", "valid_while", "last_verified"}
    assert cambium.call("session_primer", limit=3) == reply


def test_reports_leave_no_trace_in_a_new_project(cambium, project):
    for tool in ("session_primer", "stale_report", "review_promotions"):
        cambium.call(tool)
    assert [path.name for path in project.iterdir()] == [".git"]


def test_an_empty_primer_says_so(cambium):
    assert "No notes" in cambium.call("session_primer")["note"]
    cambium.call("capture", content="Invoices round half up.")
    assert "note" not in cambium.call("session_primer")


def test_only_the_org_export_is_published(scopes):
    promoted = note("c", 4, kind="runbook", source={"system": "json", "ref": "7"}, promoted_at="2026-03-04T05:06:07Z")
    cambium = scopes.open(local=[note("a")], team=[note("b", project="shop")], org=[promoted])
    tips = git(scopes.org_remote, "show-ref")

    everything = cambium.call("export_markdown", scope="all")
    assert (everything["status"], everything["published"]) == ("rendered", False)
    assert [line for line in everything["markdown"].splitlines() if line.startswith("##")] == [
        *("## local scope", "### billing", "#### Body of a"),
        *("## team scope", "### shop", "#### Body of b"),
        *("## org scope", "### billing", "#### Body of c"),
    ]
    assert "Body of a" not in cambium.call("export_markdown", scope="team")["markdown"]
    assert git(scopes.org_remote, "show-ref") == tips

    org = cambium.call("export_markdown")
    assert (org["status"], org["published"]) == ("published", True)
    assert org["detail"] == "KNOWLEDGE.md is on the org's remote."
    assert git(scopes.org_remote, "show", "main:KNOWLEDGE.md") == org["markdown"].strip()
    assert "kind: runbook · from: json 7 · recalls: 4 · promoted: 2026-03-04" in org["markdown"]

    tips = git(scopes.org_remote, "show-ref")
    assert cambium.call("export_markdown") == org
    assert git(scopes.org_remote, "show-ref") == tips


def test_the_org_export_says_how_to_get_an_org(cambium):
    with pytest.raises(CambiumError, match="Call setup with org_repo"):
        cambium.call("export_markdown")


def test_status_counts_each_scope(scopes):
    reply = scopes.open(local=[note("a"), note("b", type="need")], team=[note("c")]).call("status")
    assert (reply["configured"], reply["me"], reply["project"], reply["gaps"]) == (True, "agent-a", "billing", [])
    assert reply["config_source"]["CAMBIUM_AGENT_ID"] == "env"
    assert {scope: counts["total"] for scope, counts in reply["scopes"].items()} == {"local": 2, "team": 1, "org": 0}
    assert reply["scopes"]["local"]["by_type"] == {"memory": 1, "need": 1}
    assert {"imported", "substrates", "index", "sync"} <= set(reply)
