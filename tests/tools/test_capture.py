import re

import pytest

from cambium import CambiumError
from tests.support.world import git, ids, local_file, local_items, write_local


def test_a_captured_item_has_every_field_of_the_format_and_is_on_disk(cambium, project):
    reply = cambium.call(
        "capture",
        content="Retry refunds",
        type="skill",
        kind="runbook",
        why="They time out",
        tags="payments, retry  payments",
        valid_while="we use this provider",
        asks=["refund hangs", " refund hangs ", ""],
    )
    item = reply["item"]
    assert (reply["status"], reply["warnings"]) == ("captured", [])
    assert re.fullmatch(r"k-[0-9a-f]{8}", item["id"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+\+00:00", item["created_at"])
    assert item == {
        "id": item["id"],
        "type": "skill",
        "kind": "runbook",
        "content": "Retry refunds",
        "why": "They time out",
        "tags": ["payments", "retry"],
        "asks": ["refund hangs"],
        "scope": "local",
        "project": "billing",
        "source": {"system": "manual", "ref": ""},
        "created_by": "agent-a",
        "created_at": item["created_at"],
        "updated_at": item["created_at"],
        "status": "active",
        "trust": {"recalls": 0, "endorsements": [], "projects": ["billing"]},
        "valid_while": "we use this provider",
    }
    assert local_items(project) == {item["id"]: item}
    assert git(project, "status", "--porcelain") == ""


def test_the_same_content_twice_is_two_notes(cambium, project):
    for _ in range(2):
        item = cambium.call("capture", content="Retry refunds")["item"]
    assert (item["type"], item["kind"], item["why"], item["tags"]) == ("memory", "note", "", [])
    assert len(local_items(project)) == 2


def test_a_need_has_type_and_kind_need(cambium):
    reply = cambium.call("record_need", content="A replay tool", why="Reruns are slow", tags="a b", asks=["replay?"])
    item = reply["item"]
    assert (reply["status"], item["type"], item["kind"]) == ("captured", "need", "need")
    assert (item["why"], item["tags"], item["asks"]) == ("Reruns are slow", ["a", "b"], ["replay?"])


def test_lists_are_taken_in_each_form_that_clients_send(cambium):
    for given, expected in [(["a b", "c"], ["a b", "c"]), ('["a", "b"]', ["a", "b"]), ("[x]", ["[x]"]), (None, [])]:
        item = cambium.call("capture", content="note", tags=given, asks=given)["item"]
        assert (item["tags"], item.get("asks", [])) == (expected, expected)


def nested(depth):
    return [nested(depth - 1)] if depth else "x"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"content": " \n"}, "content is empty"),
        ({"content": None}, "content: Field required"),
        ({"type": "fact"}, "'memory', 'need' or 'skill'"),
        ({"tag": "a"}, "tag: Extra inputs.*capture takes content, type"),
        ({"content": "x" * 65_537}, "64 KB"),
        ({"content": "é" * 20_000, "why": "é" * 20_000}, "80,000 bytes.*64 KB"),
        ({"tags": [f"t{n}" for n in range(65)]}, "65 tags; the limit is 64"),
        ({"asks": [f"a{n}" for n in range(11)]}, "11 asks; the limit is 10"),
        ({"asks": ["a" * 301]}, "301 characters; the limit is 300"),
        ({"tags": nested(64)}, "limit of 64"),
    ],
)
def test_bad_input_is_refused_by_name_and_nothing_is_written(cambium, project, arguments, message):
    with pytest.raises(CambiumError, match=message):
        cambium.call("capture", **({"content": "note"} | arguments))
    assert not local_file(project).exists()


def test_input_at_each_limit_is_taken(cambium, project):
    cambium.call("capture", content="x " * 32_768)
    cambium.call("capture", content="x", tags=[f"t{n}" for n in range(64)], asks=[str(n) * 300 for n in range(10)])
    assert len(local_items(project)) == 2
    assert cambium.call("recall", query="orchids " * 1_000)["no_confident_match"]
    with pytest.raises(CambiumError, match="limit is 8,000"):
        cambium.call("recall", query="q" * 8_001)


def test_an_oversized_item_that_is_stored_already_loads_and_takes_stamps(cambium, project):
    write_local(project, [{"id": "big", "content": "word " * 20_000, "tags": [f"t{n}" for n in range(99)]}])
    assert ids(cambium.call("session_primer")["known"]) == ["big"]
    assert cambium.call("endorse", item_id="big")["warnings"] == []
