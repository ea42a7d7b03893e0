import json

import pytest

from cambium.recall import gap_log, gaps
from cambium.recall.pipeline import filters, find
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from tests.support.learning import PORT, TOKEN, capture


@pytest.fixture
def call(world, clone):
    session = Session(clone)
    world.cleanup.callback(session.close)
    return Call(session)


def ask(cambium, *queries):
    for query in queries:
        assert cambium.call("recall", query=query)["no_confident_match"]


def counts(cambium, **arguments):
    return [(gap["query"], gap["count"]) for gap in cambium.call("knowledge_gaps", **arguments)["gaps"]]


def test_gaps_come_most_asked_first_and_close_when_answered(cambium):
    ask(cambium, *["rotate vpn certificate"] * 2, "rotating the VPN certificates", *["lunch menu"] * 2, "parking")
    assert counts(cambium) == [("rotate vpn certificate", 3), ("lunch menu", 2), ("parking", 1)]
    capture(cambium, "Rotate the VPN certificate with make rotate.")
    assert counts(cambium, limit=1) == [("lunch menu", 2)]


def test_wordings_with_no_shared_word_are_one_gap(hybrid):
    cambium = hybrid.open(hybrid.project())
    wordings = ["the laptop will not turn on", "notebook computer does not power up", "kafka consumer lag alert"]
    ask(cambium, *wordings)
    found = cambium.call("knowledge_gaps")["gaps"]
    assert [set(gap["examples"]) for gap in found] == [set(wordings[:2]), {wordings[2]}]


def test_a_wrong_answer_is_a_gap_until_it_is_revised(cambium):
    item_id = capture(cambium, PORT)
    assert cambium.call("recall", query="staging database port")["results"]
    assert counts(cambium) == []
    cambium.call("feedback", query="staging database port", helpful=False)
    assert counts(cambium) == [("staging database port", 1)]
    cambium.call("revise", item_id=item_id, content="The staging database port is 6543.")
    assert counts(cambium) == []


def test_feedback_and_browsing_add_nothing_to_a_gap(cambium, call):
    ask(cambium, "parking")
    cambium.call("feedback", query="parking", helpful=False)
    find(call, "parking", 5, filters(call), explain=False, count=False)
    assert counts(cambium) == [("parking", 1)]


def test_the_log_can_be_switched_off(world, clone):
    cambium = world.open(clone, CAMBIUM_GAP_LOG="off")
    ask(cambium, "parking")
    reply = cambium.call("knowledge_gaps")
    assert (reply["gaps"], counts(world.open(clone))) == ([], [])
    assert "CAMBIUM_GAP_LOG" in reply["warnings"][0]


def test_a_query_with_a_secret_is_not_listed(cambium):
    ask(cambium, f"why is {TOKEN} refused")
    assert counts(cambium) == []


def test_a_gap_stays_when_only_another_wording_of_it_is_answered(cambium):
    wordings = ["rotate vpn certificate", "rotate vpn certificate abroad"]
    ask(cambium, *wordings)
    assert len(counts(cambium)) == 1
    item_id = capture(cambium, "Rotate the VPN certificate with make rotate.")
    cambium.call("feedback", query=wordings[1], item_id=item_id, helpful=False)
    assert [query for query, _ in counts(cambium)] == wordings[1:]


def test_a_judged_answer_closes_its_gap_while_it_stands_and_a_judged_refusal_keeps_one_open(cambium, call):
    item_id = capture(cambium, PORT)
    ask(cambium, "parking")
    gap_log.record(call, "parking", answered_by=(item_id,))
    gap_log.record(call, "staging database port", (item_id,))
    assert counts(cambium) == [("staging database port", 1)]
    cambium.call("deprecate", item_id=item_id, reason="It is gone.")
    assert sorted(counts(cambium)) == [("parking", 1), ("staging database port", 1)]


def test_a_dismissed_gap_is_listed_apart_and_can_be_restored(cambium, call):
    ask(cambium, "rotate vpn certificate", "rotating the VPN certificates", "parking")
    cambium.call("dismiss", query="rotate vpn certificate")
    assert (counts(cambium), [gap["count"] for gap in gaps.dismissed(call, 5)]) == ([("parking", 1)], [2])
    assert not gaps.restore(call, "parking")
    assert gaps.restore(call, "rotating the VPN certificates")
    assert ([count for _, count in counts(cambium)], gaps.dismissed(call, 5)) == ([2, 1], [])


def test_a_gap_from_the_command_line_is_closed_over_mcp(world, clone):
    assert world.cli(clone, "recall", "cafe wifi hangs").returncode == 3
    server = world.serve(clone)
    assert counts(server) == [("cafe wifi hangs", 1)]
    item_id = capture(server, PORT)
    assert json.loads(world.cli(clone, "feedback", "cafe wifi hangs", "--item-id", item_id, "--json").stdout)[
        "ask_added"
    ]
    assert counts(server) == []
