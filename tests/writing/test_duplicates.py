"""Exact copies, merged duplicates, and work that was left half done."""

import pytest

from cambium import CambiumError
from cambium.base.errors import Refusal
from cambium.runtime.session import Session
from cambium.writing import duplicates, editing
from tests.support.learning import NEW_PORT, PORT, TOKEN, capture, refuse_pushes
from tests.support.world import ids, local_items, remote_items, write_local

BACKUPS, QUESTION = "Backups are kept for 35 days", "how long are backups kept"


def twin(item_id, content, recalls=0, **fields):
    trust = {"recalls": recalls, "endorsements": [{"by": item_id, "at": "2026-01-01"}]}
    return {"id": item_id, "content": content, "asks": [f"ask {item_id}"], "tags": [item_id], "trust": trust} | fields


def active(items):
    return [item_id for item_id, item in items.items() if item.get("status", "active") == "active"]


def test_exact_copies_are_stored_but_served_and_shared_once(world, cambium, clone, remote):
    first, *others = [capture(cambium, BACKUPS, tags=tag) for tag in "abc"]
    cambium.call("endorse", item_id=first)
    for _ in range(3):
        reply = cambium.call("recall", query=QUESTION)
        assert (ids(reply["results"]), reply["weak_matches"]) == ([first], [])
    assert [cambium.call("get_item", item_id=key)["item"]["trust"]["recalls"] for key in (first, *others)] == [3, 0, 0]
    differing = capture(cambium, BACKUPS, valid_while="we pay for the premium plan")
    cambium.call("endorse", item_id=differing)
    reply = cambium.call("recall", query=QUESTION, limit=2)
    assert set(ids(reply["results"] + reply["weak_matches"])) == {first, differing}
    assert ids(cambium.call("recall", query=others[0], limit=1)["results"]) == [others[0]]
    assert len(cambium.call("session_primer")["known"]) == 2
    assert set(ids(cambium.call("review_promotions")["eligible_for_team"])) == {first, differing}
    assert set(ids(cambium.call("promote")["items"])) == set(remote_items(remote)) == {first, differing}
    assert sorted(remote_items(remote)[first]["tags"]) == ["a", "b", "c"]
    assert {key: item["superseded_by"] for key, item in local_items(clone).items()} == dict.fromkeys(others, first)

    teammate = world.open(world.clone(remote, "b"))
    again = capture(teammate, BACKUPS, asks=["restore window"])
    assert ids(teammate.call("promote", item_id=again, force=True)["items"]) == [first]
    assert (len(remote_items(remote)), remote_items(remote)[first]["asks"]) == (2, ["restore window"])


def test_a_capture_that_is_sent_twice_can_be_one_item(world, project):
    cambium = world.open(project)
    old = capture(cambium, PORT, once=True)
    assert capture(cambium, PORT, once=True, asks=["which port"]) == old
    new = capture(cambium, NEW_PORT, supersedes=old, once=True)
    assert capture(cambium, NEW_PORT, supersedes=old, once=True) == new
    assert (len(local_items(project)), local_items(project)[old]["asks"]) == (2, ["which port"])
    copy = capture(cambium, NEW_PORT)
    assert copy in cambium.call("deprecate", item_id=new)["warnings"][0]


@pytest.mark.parametrize(("kept", "gone"), [("team", "team"), ("local", "team"), ("org", "local"), ("team", "org")])
def test_a_merge_keeps_the_asks_tags_trust_and_wider_scope_of_both(scopes, kept, gone):
    held = {kept: [], gone: []}
    held[kept].append(twin("a", PORT, 2))
    held[gone].append(twin("b", NEW_PORT, 3))
    cambium, wider = scopes.open(**held), "org" if "org" in held else "team"
    reply = cambium.call("merge", item_id="b", into="a")
    assert (reply["status"], reply["scope"], reply["warnings"]) == ("merged", wider, [])
    assert cambium.call("merge", item_id="b", into="a")["item"] == reply["item"]
    assert cambium.call("merge", item_id="a", into="b")["status"] == "conflict"
    assert {scope: active(scopes.stored(scope)) for scope in held} == {kept: [], gone: [], wider: ["a"]}
    item = scopes.stored(wider)["a"]
    assert (item["content"], item["asks"], item["tags"]) == (PORT, ["ask a", "ask b"], ["a", "b"])
    assert (item["trust"]["recalls"], len(item["trust"]["endorsements"])) == (5, 2)

    assert cambium.call("undo", item_id="b")["item"]["status"] == "active"
    assert scopes.stored(wider)["a"]["trust"]["recalls"] == 2


def test_opposite_merges_that_interleave_cannot_retire_both(scopes, monkeypatch):
    scopes.open(local=[twin("a", PORT)], team=[twin("b", NEW_PORT)])
    session = Session(scopes.clone)
    scopes.world.cleanup.callback(session.close)
    space, retire = session.state().space, editing.retire
    a, b = duplicates.Side("a", ""), duplicates.Side("b", "")

    def after_the_other_person(*arguments, **named):
        with pytest.raises(Refusal, match="already been merged"):
            duplicates.merge(space, b, a, "second", print)
        return retire(*arguments, **named)

    monkeypatch.setattr(editing, "retire", after_the_other_person)
    duplicates.merge(space, a, b, "first", print)
    assert (active(scopes.stored("local")), active(scopes.stored("team"))) == ([], ["b"])


def test_a_merge_or_a_copy_passes_no_gate_by_the_side(scopes):
    local = [twin("leaky", f"Use {TOKEN}"), twin("tied", "See src/db.py"), twin("copy", PORT)]
    cambium = scopes.open(local=local, org=[twin("rule", PORT)])
    assert cambium.call("merge", item_id="rule", into="leaky")["secrets"] == ["GitHub Token"]
    assert cambium.call("merge", item_id="rule", into="tied")["status"] == "not_generalized"
    assert cambium.call("merge", item_id="copy", into="rule", into_version="c00000")["status"] == "conflict"
    with pytest.raises(CambiumError, match="into itself"):
        cambium.call("merge", item_id="rule", into="rule")
    assert scopes.stored("org") == {"rule": twin("rule", PORT)}

    assert ids(cambium.call("review_promotions")["eligible_for_team"]) == ["tied"]
    reply = cambium.call("promote", force=True)
    assert (ids(reply["items"]), sorted(ids(reply["refused"]))) == (["tied"], ["copy", "leaky"])
    assert list(scopes.stored("team")) == ["tied"]


def test_ready_for_org_is_what_the_gate_takes_and_a_person_counts_once(scopes):
    team = [twin("fine", PORT), twin("tied", "See src/db.py"), twin("leaky", TOKEN), twin("copy", BACKUPS)]
    team.append(twin("disputed", NEW_PORT, pending_successors=[{"id": "k-elsewhere"}]))
    team[0]["trust"]["endorsements"] += [{"by": "Fine", "at": "2026-01-02"}, {"by": "fine", "at": "2026-01-03"}]
    cambium = scopes.open(team=team, org=[twin("rule", BACKUPS)])
    statuses = {key: cambium.call("promote", item_id=key, to_scope="org", dry_run=True)["status"] for key in ids(team)}
    review = cambium.call("review_promotions")
    ready = review["eligible_for_org"]
    assert ids(ready) == [key for key, status in statuses.items() if status != "not_eligible"] == ["fine", "tied"]
    assert (statuses["fine"], ids(review["org_needs_generalization"])) == ("dry_run", ["tied"])
    assert ready[0]["endorsements"] == 1
    assert len(cambium.call("recall", query="fine", limit=1)["results"][0]["trust"]["endorsements"]) == 1


def test_a_rejected_clean_up_is_listed_until_it_is_finished(scopes):
    cambium = scopes.open(team=[twin("a", PORT), twin("b", BACKUPS)])
    refuse_pushes(scopes.remote)
    for item_id in "ab":
        assert cambium.call("promote", item_id=item_id, to_scope="org")["status"] == "promoted"
    reply = cambium.call("deprecate", item_id="b")
    assert (reply["status"], "a team copy is left" in reply["warnings"][0]) == ("deprecated", True)
    rows = cambium.call("review_promotions")["unfinished"]
    assert [(row["id"], row["left_in"], row["finish_with"]) for row in rows] == [
        ("a", "team", "promote"),
        ("b", "team", "deprecate"),
    ]
    (scopes.remote / "hooks" / "pre-receive").unlink()
    cambium.call("promote", item_id="a", to_scope="org", version=rows[0]["version"])
    cambium.call("deprecate", item_id="b", version=rows[1]["version"])
    assert (active(scopes.stored("team")), cambium.call("review_promotions")["unfinished"]) == ([], [])


def test_a_premise_is_due_until_someone_verifies_it(world, project):
    write_local(project, [twin("a", PORT, valid_while="we use RDS")])
    cambium = world.open(project)
    cambium.call("promote")
    assert cambium.call("stale_report")["entries"][0]["due"]
    cambium.call("verify_entry", item_id="a")
    assert not cambium.call("stale_report")["entries"][0]["due"]
