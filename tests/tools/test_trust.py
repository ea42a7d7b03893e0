import pytest

from cambium import CambiumError
from cambium.base import clock
from cambium.notes import lifecycle
from cambium.notes.items import Item
from cambium.notes.lifecycle import states_a_rule
from tests.support.world import git, ids, local_file

BODY = "Refunds in src/refunds.py need an idempotency key"
RULE = "Send an idempotency key with every refund"


def note(item_id="k-1", *endorsements, **fields):
    trust = {"endorsements": [{"by": "agent-b", "at": "2026-01-01", "note": text} for text in endorsements]}
    return {"id": item_id, "content": BODY, "project": "billing", "trust": trust} | fields


@pytest.mark.parametrize("scope", ["local", "team", "org"])
def test_stamps_land_in_the_scope_that_holds_the_item(scopes, scope):
    cambium = scopes.open(**{scope: [note()]})

    verified = cambium.call("verify_entry", item_id="k-1", note="Ran it")
    stored = scopes.stored(scope)["k-1"]
    assert (verified["status"], verified["scope"], verified["item"]["id"]) == ("verified", scope, "k-1")
    assert (stored["last_verified"], stored["last_verified_note"]) == (verified["last_verified"], "Ran it")
    assert stored["trust"] == {"endorsements": []}

    cambium.call("endorse", item_id="k-1", note="Right")
    endorsed = cambium.call("endorse", item_id=" k-1 ")
    stamps = scopes.stored(scope)["k-1"]["trust"]["endorsements"]
    assert (endorsed["status"], endorsed["scope"]) == ("endorsed", scope)
    assert endorsed["item"]["trust"]["endorsements"] == stamps
    assert [(stamp["by"], stamp["note"]) for stamp in stamps] == [("agent-a", "Right"), ("agent-a", "")]
    assert all(set(stamp) == {"by", "at", "note"} for stamp in stamps)


def test_a_new_check_does_not_keep_the_note_of_an_old_one(scopes):
    cambium = scopes.open(local=[note(last_verified="2020-01-01", last_verified_note="Old")])
    assert "last_verified_note" not in cambium.call("verify_entry", item_id="k-1")["item"]


def test_deprecating_retires_every_copy_from_everything(scopes):
    copy = note("k-1", RULE, valid_while="the provider repeats requests")
    cambium = scopes.open(local=[copy], team=[copy], org=[copy])
    assert cambium.call("session_primer")["known_items"] == 1

    reply = cambium.call("deprecate", item_id="k-1", reason="Obsolete")
    assert (reply["status"], reply["scope"], reply["item"]["status"]) == ("deprecated", "org", "deprecated")
    for scope in ("local", "team", "org"):
        stored = scopes.stored(scope)["k-1"]
        assert (stored["status"], stored["deprecated_by"]) == ("deprecated", "agent-a")
        assert (stored["deprecated_reason"], stored["deprecated_at"]) == ("Obsolete", reply["item"]["deprecated_at"])

    found = cambium.call("recall", query=BODY)
    primer = cambium.call("session_primer")
    assert found["results"] + found["weak_matches"] + primer["known"] + primer["check_assumptions"] == []
    assert cambium.call("stale_report")["count"] == 0
    assert "idempotency" not in git(scopes.org_remote, "show", "main:KNOWLEDGE.md")
    assert cambium.call("promote", item_id="k-1", force=True)["status"] == "not_eligible"
    assert cambium.call("deprecate", item_id="k-1", reason="Again")["item"] == reply["item"]
    with pytest.raises(CambiumError, match="k-1 is deprecated"):
        cambium.call("endorse", item_id="k-1")


def test_an_id_that_ends_in_a_space_is_not_taken_for_its_neighbour(scopes):
    scopes.open(local=[note("a"), note("a ")]).call("deprecate", item_id="a ")
    assert {item_id: item.get("status") for item_id, item in scopes.stored("local").items()} == {
        "a": None,
        "a ": "deprecated",
    }


def test_a_mistyped_id_is_an_error_and_makes_no_branch(scopes):
    cambium = scopes.open()
    for tool in ("endorse", "verify_entry", "deprecate", "generalize"):
        with pytest.raises(CambiumError, match="No item has the id 'k-nope'"):
            cambium.call(tool, item_id="k-nope")
    assert git(scopes.remote, "branch", "--format=%(refname:short)") == "main"


def test_an_oversized_note_is_refused(cambium):
    for tool, name in (("endorse", "note"), ("verify_entry", "note"), ("deprecate", "reason"), ("generalize", "note")):
        with pytest.raises(CambiumError, match="64 KB"):
            cambium.call(tool, item_id="k-1", **{name: "x" * 70_000})


def test_an_edit_warns_of_a_store_that_could_not_be_read(scopes):
    cambium = scopes.open(local=[note()], team=[note()])
    local_file(scopes.clone).write_bytes(b'{"items": [')
    for tool in ("endorse", "verify_entry", "deprecate"):
        assert str(local_file(scopes.clone)) in " ".join(cambium.call(tool, item_id="k-1")["warnings"])


@pytest.mark.parametrize("scope", ["team", "org"])
def test_generalizing_keeps_the_first_body_and_repeats_without_change(scopes, scope):
    cambium = scopes.open(**{scope: [note("k-1", "An older wording of the same rule", RULE, "")]})
    remote = scopes.remote if scope == "team" else scopes.org_remote

    reply = cambium.call("generalize", item_id="k-1", note="Checked")
    assert [reply[key] for key in ("status", "scope", "content", "example")] == ["generalized", scope, RULE, BODY]
    assert scopes.stored(scope)["k-1"]["last_verified_note"] == "Checked"

    tips = git(remote, "show-ref")
    assert cambium.call("generalize", item_id="k-1", note="Checked") == reply
    assert git(remote, "show-ref") == tips

    again = cambium.call("generalize", item_id="k-1", org_content="Make refunds idempotent")
    assert (again["example"], scopes.stored(scope)["k-1"]["history"][0]["content"]) == (BODY, RULE)
    tied = cambium.call("generalize", item_id="k-1", org_content="Make refunds in billing idempotent")
    assert "names the project: billing" in (tied["message"] if scope == "org" else tied["warnings"][0])


def test_generalizing_needs_a_shared_item_and_a_rule(scopes):
    cambium = scopes.open(local=[note("k-2", RULE)], team=[note("k-1", "LGTM")])
    with pytest.raises(CambiumError, match="Give the rule as org_content"):
        cambium.call("generalize", item_id="k-1")
    with pytest.raises(CambiumError, match="k-2 is local"):
        cambium.call("generalize", item_id="k-2")
    assert scopes.stored("team")["k-1"]["content"] == BODY
    assert ids(cambium.call("review_promotions")["org_needs_generalization"]) == ["k-1"]


def test_approval_is_not_taken_for_a_rule():
    approvals = ["", "LGTM", "+1", "Looks good to me, ship it!", "Confirmed, makes sense. Thanks, good catch", "没问题"]
    rules = [RULE, "LGTM: always store money as integer cents", "部署前必须先备份数据库"]
    assert list(filter(states_a_rule, approvals + rules)) == rules


def test_generalizing_needs_new_words_and_is_no_check(scopes):
    stamp = clock.now()
    cambium = scopes.open(team=[{"id": "k-1", "content": "Case.", "promoted_at": stamp, "last_verified": stamp}])
    with pytest.raises(CambiumError, match="blank"):
        cambium.call("generalize", item_id="k-1", org_content=" ")
    assert cambium.call("generalize", item_id="k-1", org_content="Case.")["status"] == "unchanged"
    seen = cambium.call("generalize", item_id="k-1", org_content="Rule.")["version"]
    assert cambium.call("generalize", item_id="k-1", org_content="Rule.", version=seen)["status"] == "unchanged"
    item = Item.model_validate(scopes.stored("team")["k-1"])
    as_once_stored = item.changed(last_verified=item.generalized_at)
    assert lifecycle.is_due(item) and lifecycle.is_due(as_once_stored)
    assert not lifecycle.is_due(lifecycle.verified(item, clock.now(), ""))
