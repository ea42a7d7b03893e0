"""Duplicates, gaps, and the items to review."""

import re

from tests.servers.ui.support import ENDORSED, Store, note, visit, visitor_to
from tests.support.world import local_items, remote_items

RULE = "Send an idempotency key with every payment request"
QUESTION = "how do we rotate the kafka broker certificates"


def marks(page):
    return re.findall(r"<mark>(.*?)</mark>", page.response.text)


def test_one_of_two_duplicates_is_retired_with_the_other_as_its_reason(world):
    clone, visitor = visit(world, [note("k-1", RULE), note("k-2", f"{RULE} too"), note("k-3", "Freeze the clock")])
    page = visitor.get("duplicates")
    assert sorted(page.item_ids) == ["k-1", "k-2"]
    assert f'"auto">{RULE}<mark> too</mark></p>' in page.response.text

    assert "No likely duplicates" in visitor.send(page.form("deprecate", "k-2")).text
    assert local_items(clone)["k-2"]["deprecated_reason"] == "Duplicate of k-1"


def test_two_people_cannot_retire_both_sides_of_a_pair(world):
    store = Store(world, team=[note("k-1", RULE), note("k-2", f"{RULE} too")])
    mine, theirs = store.visit(), visitor_to(world, world.clone(store.remote, "other/billing"))
    first, second = mine.get("duplicates").form("deprecate", "k-1"), theirs.get("duplicates").form("deprecate", "k-2")
    assert "appears to hold a secret" in mine.send(first, reason="ghp_" + "a1B2c3" * 6).text
    mine.send(first)

    refused = theirs.send(second)

    assert (refused.status, "k-1 is deprecated (Duplicate of k-2)" in refused.text) == (422, True)
    assert [item.get("status", "active") for item in remote_items(store.remote).values()] == ["deprecated", "active"]


def test_retiring_a_team_twin_promotes_the_local_note_with_its_asks(world):
    store = Store(world, [note("k-mine", f"{RULE} too")], [note("k-ours", RULE, asks=["charged twice"])])
    visitor = store.visit()
    page = visitor.get("duplicates")
    assert page.text.count("The other is promoted to team scope") == 1

    assert "Endorse it first." in visitor.send(page.form("deprecate", "k-ours")).text
    visitor.act("endorse", "k-mine")
    assert "Merged." in visitor.send(page.form("deprecate", "k-ours")).text

    stored = remote_items(store.remote)
    assert (stored["k-ours"]["status"], stored["k-mine"]["asks"]) == ("deprecated", ["charged twice"])


def test_a_difference_shows_in_any_field_and_however_late_and_a_false_pair_can_be_dismissed(world):
    runbook = " ".join(f"Check gauge {number} before the next." for number in range(1_500))
    items = [note(f"k-{days}", f"{runbook} Keep logs for {days} days. The end.") for days in ("thirty", "ninety")]
    items += [note(f"k-{vendor}", RULE, valid_while=f"we use {vendor}") for vendor in ("Stripe", "Adyen")]
    clone, visitor = visit(world, items)

    page = visitor.get("duplicates")

    assert sorted(marks(page)) == ["Adyen", "Stripe", "ninety", "thirty"]
    assert len(page.text) < 5_000
    left = visitor.send(
        next(form for form in page.forms if "k-Adyen" in form.address and form.fields["action"] == "dismiss")
    )
    assert sorted(marks(left)) == ["ninety", "thirty"]
    assert list(local_items(clone).values()) == items


def test_a_gap_is_closed_by_a_new_note_by_an_existing_one_or_as_junk(world):
    clone, visitor = visit(world, [note("k-1", RULE)])
    library = world.open(clone)
    for query in (QUESTION, QUESTION, "customers were billed twice", "asdf qwer"):
        library.call("recall", query=query)
    gaps = visitor.get("gaps")
    assert f"2times {QUESTION}" in gaps.text

    refused = visitor.send(visitor.get(gaps.link("./answer?")).form("capture"), content=" ", why="They expire yearly")
    assert "The content is empty" in refused.text
    gaps = visitor.send(refused.form("capture"), content="Rotate the kafka broker certificates one broker at a time")
    [written] = [item for item in local_items(clone).values() if item["id"] != "k-1"]
    assert (written["asks"], written["why"]) == ([QUESTION], "They expire yearly")

    gaps = visitor.send(gaps.form("dismiss", query="asdf qwer"))
    assert gaps.link("./search") == "./search?q=customers+were+billed+twice&gap=customers+were+billed+twice"
    found = visitor.get("search", q="idempotency", gap="customers were billed twice")
    assert "No open questions" in visitor.send(found.form("answer", "k-1")).text
    assert local_items(clone)["k-1"]["asks"] == ["customers were billed twice"]


def test_the_ask_for_a_traceback_is_its_error(world):
    clone, visitor = visit(world, [note("k-1", RULE)])
    error = "PoolTimeout: no ledger slot came free"
    frames = "".join(f'  File "/srv/web/layer{number}.py", line 7, in call\n    go_on()\n' for number in range(10))
    traceback = f"Traceback (most recent call last):\n{frames}{error}"
    world.open(clone).call("recall", query=traceback)
    gaps, found = visitor.get("gaps"), visitor.get("search", q=traceback)

    offered = [visitor.get(page.link("./answer?")) for page in (gaps, found)] + [visitor.get("answer", ask=traceback)]

    assert [page.form("capture").fields["asks"] for page in offered] == [error] * 3
    assert visitor.get("search", q="k-1", gap=traceback).form("answer").fields["query"] == error


def test_unhelpful_and_disputed_items_are_listed_until_someone_decides(world):
    store = Store(world, [note("k-1", RULE), note("k-2", "Freeze the clock")], [note("k-3", "Backups last 30 days")])
    library = world.open(store.clone)
    for item_id in ("k-1", "k-2"):
        library.call("feedback", query=f"{QUESTION} for {item_id}", item_id=item_id, helpful=False)
    heir = library.call("capture", content="Backups last 35 days", supersedes="k-3")["item"]["id"]
    visitor = store.visit()
    assert "3 To review" in visitor.get().text
    assert "Disputed. agent-a has a replacement" in visitor.get("search", q="k-3").text

    page = visitor.get("review")
    assert f"It did not answer “{QUESTION} for k-1”" in page.text
    visitor.send(page.form("dismiss", "k-1"))
    assert "Unhelpful 0 Disputed 1" in visitor.send(page.form("revise", "k-2"), content="Pin the clock").text

    page = visitor.get("review")
    assert page.item_ids == ["k-3", heir]
    assert "Disputed 0" in visitor.send(page.form("verify")).text


def test_a_promotion_or_a_deprecation_that_stopped_half_way_has_a_button_to_finish_it(world):
    team = [note("k-1", RULE, trust=ENDORSED), note("k-2", "Freeze the clock", trust=ENDORSED)]
    store = Store(world, team=team, org=[])
    visitor = store.visit()
    forms = [visitor.get("queue", list="org").form("to_org", item["id"]) for item in team]
    hook = store.before_each_push("exit 1")

    promoted = [visitor.send(form) for form in forms]
    retired = visitor.act("deprecate", "k-2")

    assert "the team copy remains" in promoted[0].text
    assert (retired.status, "not done" in retired.text, "a team copy is left" in retired.text) == (200, False, True)
    assert "Finish the deprecation" in retired.text
    assert visitor.get("review").item_ids == ["k-1", "k-2"]
    assert visitor.send(promoted[0].form("finish")).status == 422
    hook.unlink()
    visitor.send(promoted[0].form("finish"))
    visitor.send(retired.form("finish"))
    assert "Unfinished 0" in visitor.get("review").text
    assert "nothing to finish" in visitor.send(promoted[1].form("finish")).text
    assert all(item.get("status") == "deprecated" for item in remote_items(store.remote).values())
    assert [item.get("status", "active") for item in remote_items(store.org_remote, "main").values()] == [
        "active",
        "deprecated",
    ]


def test_a_dismissed_pair_or_unhelpful_item_is_shown_and_can_be_brought_back(world):
    clone, visitor = visit(world, [note("k-1", RULE), note("k-2", f"{RULE} too")])
    world.open(clone).call("feedback", query=QUESTION, item_id="k-1", helpful=False)

    for path, listed in (("review", ["k-1"]), ("duplicates", ["k-1", "k-2"])):
        visitor.send(visitor.get(path).form("dismiss"))
        assert visitor.get(path).item_ids == []
        dismissed = visitor.get(path, list="dismissed")
        assert sorted(dismissed.item_ids) == listed
        assert "It is back on its list." in visitor.send(dismissed.form("undismiss")).text
        assert sorted(visitor.get(path).item_ids) == listed
        assert visitor.send(dismissed.form("undismiss"), nonce="another tab").status == 422


def test_a_lead_with_ten_asks_is_confirmed_for_this_clone_and_the_page_says_so(world):
    store = Store(world, team=[note("k-1", RULE, asks=[f"question {number}" for number in range(10)])])
    visitor = store.visit()

    page = visitor.send(visitor.get("search", q="k-1", gap=QUESTION).form("answer"))

    assert "the ask was not shared" in page.text and "Recorded as the answer" not in page.text
    assert "1 confident answer" in visitor.get("search", q=QUESTION).text
    assert f"in this clone only“{QUESTION}”" in visitor.get("item", id="k-1").text


def test_a_need_from_a_read_only_caller_waits_until_it_is_accepted(world):
    clone, visitor = visit(world, [note(f"k-{n}", f"A guide {n}", type="need", status="unreviewed") for n in (1, 2)])
    assert "2 To review" in visitor.get().text and visitor.get("items", status="deprecated").item_ids == []

    assert "Accepted." in visitor.send(visitor.get("review").form("accept", "k-1")).text
    junk = visitor.get("review").form("deprecate")
    assert "Reported needs 0" in visitor.send(junk).text
    assert "deprecated already" in visitor.send(junk, reason="From another tab").text
    assert [item["status"] for item in local_items(clone).values()] == ["active", "deprecated"]


def test_a_hit_that_was_turned_down_and_then_confirmed_leaves_no_gap_and_shares_no_query(world):
    store = Store(world, team=[note("k-1", "The warehouse opens at nine")])
    visitor = store.visit()
    refuted = visitor.send(visitor.get("search", q="warehouse opens").form("refute"))
    assert "warehouse opens" in visitor.get("gaps").text

    assert "Recorded as the answer" in visitor.send(refuted.form("answer")).text

    assert "warehouse opens" not in visitor.get("gaps").text
    assert "Asked as“" not in visitor.get("item", id="k-1").text


def test_a_lead_that_is_confirmed_while_the_remote_is_away_gives_gits_reason_once(world):
    store = Store(world, team=[note("k-1", RULE)])
    visitor = store.visit()
    form = visitor.get("search", q="k-1", gap=QUESTION).form("answer")
    store.remote.rename(store.remote.with_name("away"))

    text = visitor.send(form).text

    assert "the ask was not shared" in text and "at a later sync" in text
    assert text.count("does not appear to be a git repository") == 1 and ".." not in text
