"""Trust follows what people say of their recalls."""

import pytest

from cambium import CambiumError
from cambium.recall import feedback, labels
from cambium.recall.similar import likely_duplicates
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.stores import usage
from cambium.tools import TOOLS
from tests.doctor.support import journal_entries
from tests.support.learning import NEW_PORT, PORT, capture, home_of
from tests.support.world import ids, remote_items

WRONG, REWORDED, RIGHT = "staging database VPN password", "The password of the staging database VPN?", "staging port"


@pytest.fixture
def cambium(world, project):
    return world.open(project)


def confident(cambium, query):
    return ids(cambium.call("recall", query=query)["results"])


def recalls(cambium, item_id):
    return cambium.call("get_item", item_id=item_id)["item"]["trust"]["recalls"]


def test_an_unhelpful_item_loses_that_query_its_recalls_and_bulk_promotion(world, cambium, project):
    item_id, _ = capture(cambium, PORT), capture(cambium, PORT)
    assert [confident(cambium, query) for query in (WRONG, WRONG, REWORDED, RIGHT)] == [[item_id]] * 4
    cambium.close()  # which puts the counts in the store
    cambium = world.open(project)
    for _ in range(2):
        cambium.call("feedback", query=WRONG, item_id=item_id, helpful=False)
        assert recalls(cambium, item_id) == 1
    for query in (WRONG, REWORDED):
        reply = cambium.call("recall", query=query)
        assert (reply["no_confident_match"], ids(reply["weak_matches"]), reply["top_relevance"]) == (True, [item_id], 0)
    assert len(cambium.call("knowledge_gaps")["gaps"]) == 1
    assert [confident(cambium, query) for query in (RIGHT, RIGHT, item_id)] == [[item_id]] * 3

    review = cambium.call("review_promotions")
    assert [(row["id"], row["queries"]) for row in review["unhelpful"]] == [(item_id, [WRONG])]
    assert review["eligible_for_team"] == cambium.call("promote", force=True)["items"] == []
    cambium.call("verify_entry", item_id=item_id)
    assert cambium.call("review_promotions")["unhelpful"] == []
    assert ids(cambium.call("promote")["items"]) == [item_id]
    assert confident(cambium, WRONG) == []


@pytest.mark.parametrize("mode", ["world", "hybrid"])
def test_rewordings_are_refuted_and_other_questions_are_not(request, mode):
    world = request.getfixturevalue(mode)
    session = Session(project := world.project())
    world.cleanup.callback(session.close)
    cambium, call = world.open(project), Call(session)
    item_id = capture(cambium, f"{PORT} Its backups are kept for 35 days.")
    cases = {
        "what port does the staging cache use": ("staging cache listens on which port", "staging database port"),
        "how long are logs kept": ("how long do we keep logs", "how long are backups kept"),
        "production database port": ("port of the production database, please", "staging database port"),
    }
    for refuted in cases:
        cambium.call("feedback", query=refuted, item_id=item_id, helpful=False)
    item = call.read(searchable=True).get(item_id).item
    assert [[feedback.is_refuted(call, item, query) for query in pair] for pair in cases.values()] == [
        [True, False]
    ] * 3
    assert feedback.is_refuted(call, item, "for how many days do we retain logs") == (mode == "hybrid")


def test_a_refutation_ends_with_a_helpful_verdict_or_a_new_text(cambium):
    item_id = capture(cambium, PORT)
    for remedy, arguments in (("feedback", {"query": WRONG}), ("revise", {"why": "The password is in the vault."})):
        cambium.call("feedback", query=WRONG, item_id=item_id, helpful=False)
        assert confident(cambium, WRONG) == []
        cambium.call(remedy, item_id=item_id, **arguments)
        assert (confident(cambium, REWORDED), cambium.call("review_promotions")["unhelpful"]) == ([item_id], [])


def test_a_recall_reads_no_label_unless_a_hit_was_unhelpful(cambium, monkeypatch):
    item_id, other = capture(cambium, PORT), capture(cambium, "Deploys freeze on Fridays.")
    cambium.call("feedback", query=RIGHT, item_id=item_id)
    cambium.call("feedback", query=RIGHT, item_id=other, helpful=False)
    monkeypatch.delattr(labels, "read")
    assert confident(cambium, RIGHT) == [item_id]


def test_helpful_counts_for_more_than_being_shown_and_once_for_a_person(world, cambium, project):
    item_id = capture(cambium, PORT)
    other = world.open(project, CAMBIUM_AGENT_ID="agent-b")

    def is_ready():
        return cambium.call("promote", item_id=item_id, dry_run=True)["status"] == "dry_run"

    for query in (RIGHT, RIGHT, "database port", "VPN port"):
        cambium.call("feedback", query=query, item_id=item_id)
    assert not is_ready()
    other.call("feedback", query=RIGHT, item_id=item_id)
    assert is_ready()
    other.call("feedback", query=RIGHT, item_id=item_id, helpful=False)
    assert not is_ready()


@pytest.mark.parametrize("settings", [{"CAMBIUM_GAP_LOG": "off"}, {"CAMBIUM_RECALL_CREDIT": "daily"}])
def test_recalls_are_taken_back_after_the_journal_is_compacted(world, project, monkeypatch, settings):
    monkeypatch.setattr(usage, "_SPARE_LINES", 0)
    with world.open(project, **settings) as cambium:
        item_id = capture(cambium, PORT)
        assert confident(cambium, WRONG) == confident(cambium, WRONG) == [item_id]
    assert (WRONG.encode() in b"".join(journal_entries(home_of(project)))) != ("CAMBIUM_GAP_LOG" in settings)
    with world.open(project, **settings) as cambium:
        cambium.call("feedback", query=WRONG, item_id=item_id, helpful=False)
    assert recalls(world.open(project), item_id) == 0


def test_teammates_learn_that_an_item_did_not_help_but_not_the_query(world, team, monkeypatch):
    monkeypatch.setattr("cambium.writing.upkeep._CLOSING_SECONDS", 60)
    remote, cambium = team
    cambium.call("get_item", item_id="k-port")
    assert confident(cambium, WRONG) == ["k-port"]
    cambium.call("feedback", query=WRONG, item_id="k-port", helpful=False)
    cambium.close()
    stored = remote_items(remote)["k-port"]
    assert (stored["trust"]["recalls"], "password" in str(stored)) == (0, False)
    teammate = world.open(world.clone(remote, "b"), CAMBIUM_AGENT_ID="agent-b", CAMBIUM_SYNC_SECONDS=0)
    rows = teammate.call("review_promotions")["unhelpful"]
    assert [(row["id"], row["said_by"], row["queries"]) for row in rows] == [("k-port", ["agent-a"], [])]
    teammate.call("dismiss", ids="k-port")
    assert teammate.call("review_promotions")["unhelpful"] == []


def test_a_traceback_is_known_by_its_error_in_gaps_and_asks(cambium):
    frames = "".join(
        f'  File "/srv/web/layer{n}.py", line {n}, in dispatch\n    return inner(request)\n' for n in range(8)
    )
    errors = ["KeyError: 'tenant_id'", "OSError: too many open files"]
    queries = [f"Traceback (most recent call last):\n{frames}{error}" for error in errors]
    item_id = capture(cambium, PORT)
    assert [confident(cambium, query) for query in queries] == [[], []]
    assert sorted(gap["query"] for gap in cambium.call("knowledge_gaps")["gaps"]) == errors
    cambium.call("feedback", query=queries[0], item_id=item_id, guess="The staging database port")
    assert cambium.call("get_item", item_id=item_id)["item"]["asks"] == errors[:1]
    assert confident(cambium, queries[1]) == []


def test_a_dismissed_gap_goes_whole_until_it_is_asked_again(cambium):
    for query in ("repot orchids", "repot orchids in spring", "orchids: repot", "repot the orchids now", "soup recipe"):
        cambium.call("recall", query=query)
    cambium.call("dismiss", query=cambium.call("knowledge_gaps")["gaps"][0]["query"])
    assert [gap["query"] for gap in cambium.call("knowledge_gaps")["gaps"]] == ["soup recipe"]
    cambium.call("recall", query="repot orchids")
    assert [gap["count"] for gap in cambium.call("knowledge_gaps")["gaps"]] == [1, 1]
    assert "No gap has" in cambium.call("dismiss", query="never asked")["warnings"][-1]
    with pytest.raises(CambiumError, match="Give either"):
        cambium.call("dismiss")


def test_a_dismissed_pair_returns_when_a_text_changes(world, cambium, project):
    pair = [capture(cambium, PORT), capture(cambium, NEW_PORT)]
    session = Session(project)
    world.cleanup.callback(session.close)
    cambium.call("dismiss", ids=pair)
    assert likely_duplicates(Call(session), 5) == []
    cambium.call("revise", item_id=pair[0], content=PORT.replace("5432", "7000"))
    assert len(likely_duplicates(Call(session), 5)) == 1


def test_clients_are_told_to_ask_before_a_tool_that_pushes(world, project):
    hints = {tool.name: tool.annotations for tool in world.serve(project).tools()}
    pushing = "promote endorse verify_entry revise deprecate generalize export_markdown feedback merge undo"
    assert {name for name in TOOLS if hints[name].open_world_hint} == set(pushing.split())
    assert hints["promote"].destructive_hint
    assert not (hints["capture"].destructive_hint or hints["recall"].destructive_hint)
