import pytest

from cambium.base.errors import CambiumError
from cambium.recall import labels
from cambium.recall.labels import Label
from cambium.runtime.session import Session
from cambium.tools import run
from tests.doctor.support import home_of
from tests.support.learning import PORT, TOKEN, capture, refuse_pushes
from tests.support.world import ids, local_items, remote_items

SYMPTOM = "my laptop hangs forever when working from a cafe"


@pytest.mark.parametrize("mode", ["world", "hybrid"])
def test_a_confirmed_match_is_a_confident_answer_next_time(request, mode):
    world = request.getfixturevalue(mode)
    cambium = world.open(world.project())
    item_id = capture(cambium, PORT)
    assert cambium.call("recall", query=SYMPTOM)["no_confident_match"]
    assert cambium.call("feedback", query=SYMPTOM, item_id=item_id)["ask_added"]
    assert not cambium.call("feedback", query=SYMPTOM.upper(), item_id=item_id)["ask_added"]
    item = cambium.call("get_item", item_id=item_id)["item"]
    assert (item["asks"], item["trust"]["recalls"], item.get("revised_at")) == ([SYMPTOM], 0, None)
    assert ids(cambium.call("recall", query=SYMPTOM)["results"]) == [item_id]
    assert cambium.call("knowledge_gaps")["gaps"] == []


def test_a_confident_or_unhelpful_result_gains_no_ask(cambium, clone):
    item_id = capture(cambium, PORT)
    cambium.call("feedback", query="staging database port", item_id=item_id)
    cambium.call("feedback", query=SYMPTOM, item_id=item_id, helpful=False)
    assert "asks" not in local_items(clone)[item_id]
    assert labels.read(home_of(clone)) == [
        Label("staging database port", item_id, True),
        Label(SYMPTOM, item_id, False),
    ]


def test_the_newest_label_stands(cambium, clone):
    first, second = capture(cambium, PORT), capture(cambium, "Deploys freeze on Fridays.")
    cambium.call("feedback", query="wifi?", helpful=False)
    cambium.call("feedback", query="wifi", item_id=first)
    cambium.call("feedback", query="WiFi", item_id=first, helpful=False)
    cambium.call("feedback", query="wifi", item_id=second)
    assert labels.read(home_of(clone)) == [Label("WiFi", first, False), Label("wifi", second, True)]
    cambium.call("feedback", query="wifi", helpful=False)
    assert labels.read(home_of(clone)) == [Label("WiFi", first, False), Label("wifi", "", False)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": "q"}, "Give the item_id"),
        ({"query": "q", "item_id": "k-none"}, "No item has the id"),
        ({"query": " ", "helpful": False}, "blank"),
        ({"query": "q" * 8_001, "helpful": False}, "8,000"),
    ],
)
def test_bad_feedback_leaves_no_label(cambium, clone, arguments, message):
    with pytest.raises(CambiumError, match=message):
        cambium.call("feedback", **arguments)
    assert labels.read(home_of(clone)) == []


@pytest.mark.parametrize(
    ("query", "ask"), [("timeouts\n" * 100, "timeouts " * 32 + "timeouts"), ("遅" * 400, "遅" * 300)]
)
def test_a_long_query_is_cut_for_the_ask_and_whole_in_the_label(cambium, clone, query, ask):
    item_id = capture(cambium, PORT)
    cambium.call("feedback", query=query, item_id=item_id)
    assert local_items(clone)[item_id]["asks"] == [ask]
    assert labels.read(home_of(clone)) == [Label(query, item_id, True)]


@pytest.mark.parametrize("cause", ["read-only", "deprecated"])
def test_the_label_is_kept_when_the_ask_cannot_be(world, cambium, clone, cause):
    item_id = capture(cambium, PORT)
    if cause == "deprecated":
        cambium.call("deprecate", item_id=item_id)
    query = SYMPTOM
    before = local_items(clone)
    session = Session(clone)
    world.cleanup.callback(session.close)
    reply = run(session, "feedback", {"query": query, "item_id": item_id}, writable=cause != "read-only")
    assert (reply["status"], reply["ask_added"]) == ("recorded", False)
    assert cause in reply["warnings"][-1]
    assert local_items(clone) == before
    assert labels.read(home_of(clone)) == [Label(query, item_id, True)]


def test_a_team_item_gains_the_ask_on_the_remote(team):
    remote, cambium = team
    assert cambium.call("feedback", query=SYMPTOM, item_id="k-port")["ask_added"]
    refuse_pushes(remote)
    refused = cambium.call("feedback", query="printer jams", item_id="k-port")
    assert (refused["ask_added"], refused["shared"]) == (True, False)
    assert ids(cambium.call("recall", query="printer jams")["results"]) == ["k-port"]
    assert "pushes are closed" in refused["warnings"][-1]
    assert remote_items(remote)["k-port"]["asks"] == [SYMPTOM]


def test_asks_for_an_org_item_gather_in_one_pull_request(reviewed_org):
    remote, cambium = reviewed_org
    for query in (SYMPTOM, "printer jams", SYMPTOM):
        reply = cambium.call("feedback", query=query, item_id="k-port")
    assert (reply["via"], reply["ask_added"]) == ("pr", False)
    assert remote_items(remote, reply["branch"])["k-port"]["asks"] == [SYMPTOM, "printer jams"]
    assert "asks" not in remote_items(remote, "main")["k-port"]


def test_unhelpful_feedback_takes_back_an_ask_that_feedback_added_and_no_other(team):
    remote, cambium = team
    cambium.call("revise", item_id="k-port", asks=["printer jams"])
    for query in (SYMPTOM, f"gremlins {TOKEN}"):
        cambium.call("feedback", query=query, item_id="k-port")
        assert cambium.call("feedback", query=query, item_id="k-port", helpful=False)["ask_removed"]
    assert "ask_removed" not in cambium.call("feedback", query="printer jams", item_id="k-port", helpful=False)
    assert "cafe" not in str(remote_items(remote))
    reply = cambium.call("get_item", item_id="k-port")
    assert (reply["item"]["asks"], "kept_here" in reply) == (["printer jams"], False)
