import pytest

from cambium.base.errors import CambiumError
from cambium.notes import entries
from tests.support.learning import NEW_PORT, PORT, TOKEN, capture
from tests.support.world import ids, local_items, remote_items, write_local


def test_get_item_returns_a_deprecated_item_whole_and_counts_nothing(cambium):
    content = "A long runbook. " * 500
    item_id = capture(cambium, content)
    cambium.call("deprecate", item_id=item_id, reason="old")
    cambium.call("get_item", item_id=item_id)
    reply = cambium.call("get_item", item_id=item_id)
    assert (reply["scope"], reply["item"]["content"], reply["item"]["deprecated_reason"]) == ("local", content, "old")
    assert reply["item"]["trust"]["recalls"] == 0
    with pytest.raises(CambiumError, match="No item has the id 'k-none'"):
        cambium.call("get_item", item_id="k-none")


def test_a_new_body_keeps_the_old_one_and_needs_endorsing_afresh(cambium):
    item_id = capture(cambium, PORT)
    cambium.call("endorse", item_id=item_id)
    cambium.call("revise", item_id=item_id, tags="db, staging")
    assert ids(cambium.call("review_promotions")["eligible_for_team"]) == [item_id]
    cambium.call("revise", item_id=item_id, content=NEW_PORT)
    item = cambium.call("revise", item_id=item_id, content=NEW_PORT)["item"]
    assert [(old["fields"], old["content"]) for old in item["history"]] == [(["tags"], PORT), (["content"], PORT)]
    assert item["tags"] == ["db", "staging"]
    assert cambium.call("review_promotions")["eligible_for_team"] == []
    assert cambium.call("recall", query="staging database port")["results"][0]["content"] == NEW_PORT


def test_an_empty_field_is_cleared_and_an_absent_one_is_kept(cambium):
    item_id = capture(cambium, PORT, why="firewall", tags="db", asks=["which port"], valid_while="we use RDS")
    item = cambium.call("revise", item_id=item_id, why="", asks=[], valid_while=None)["item"]
    assert (item["why"], item["asks"], item["tags"], item["valid_while"]) == ("", [], ["db"], "we use RDS")


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({}, "Nothing to revise"),
        ({"content": " "}, "content is empty"),
        ({"asks": [f"ask {number}" for number in range(11)]}, "limit is 10"),
        ({"asks": ["x" * 301]}, "limit is 300"),
        ({"why": "x" * 65_500}, "64 KB"),
    ],
)
def test_a_revision_past_a_limit_changes_nothing(cambium, clone, edits, message):
    item_id = capture(cambium, PORT)
    before = local_items(clone)
    with pytest.raises(CambiumError, match=message):
        cambium.call("revise", item_id=item_id, **edits)
    assert local_items(clone) == before


def test_an_item_stored_past_a_limit_can_still_be_corrected(cambium, clone):
    write_local(clone, [{"id": "k-1", "content": PORT, "tags": [f"t{number}" for number in range(70)]}])
    assert cambium.call("revise", item_id="k-1", content=NEW_PORT)["item"]["content"] == NEW_PORT


def test_a_team_revision_reaches_the_remote_unless_it_holds_a_secret(team):
    remote, cambium = team
    assert cambium.call("revise", item_id="k-port", content=NEW_PORT)["scope"] == "team"
    assert cambium.call("revise", item_id="k-port", why=f"log in with {TOKEN}")["status"] == "not_eligible"
    stored = remote_items(remote)["k-port"]
    assert (stored["content"], stored.get("why")) == (NEW_PORT, None)


def test_an_org_revision_waits_in_a_pull_request(reviewed_org):
    remote, cambium = reviewed_org
    reply = cambium.call("revise", item_id="k-port", content=NEW_PORT)
    assert remote_items(remote, reply["branch"])["k-port"]["content"] == NEW_PORT
    assert remote_items(remote, "main")["k-port"]["content"] == PORT


def test_review_and_bulk_promotion_do_not_parse_items_that_nobody_has_used(cambium, clone, monkeypatch):
    items = [{"id": f"k-{number:04}", "content": f"n{number}", "trust": {"projects": ["a"]}} for number in range(2000)]
    items[-1]["trust"] = {"recalls": 3}
    write_local(clone, items)
    for _ in range(3):
        cambium.call("recall", query="n1998", limit=1)
    parsed, value_of = [], entries.value_of
    monkeypatch.setattr(entries, "value_of", lambda text: parsed.append(text) or value_of(text))

    assert sorted(ids(cambium.call("review_promotions")["eligible_for_team"])) == ["k-1998", "k-1999"]
    assert sorted(ids(cambium.call("promote", dry_run=True)["items"])) == ["k-1998", "k-1999"]
    assert len(parsed) < 500


def test_review_lists_the_most_used_items_that_lack_asks(cambium, clone):
    items = [{"id": f"k-{number}", "content": "note", "trust": {"recalls": number}} for number in range(14)]
    items[13]["asks"], items[12]["status"] = ["how"], "deprecated"
    write_local(clone, items)
    cambium.call("revise", item_id="k-10", asks="what is it")
    expected = [f"k-{number}" for number in (11, *range(9, 0, -1))]
    assert ids(cambium.call("review_promotions")["needs_asks"]) == expected
