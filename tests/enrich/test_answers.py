import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cambium.enrich.answers import asks_in

A, B = "Why is my job late?", "queue seems stuck"
LIST = json.dumps([A, B])
BY_ID = json.dumps({"k-1": [A], "k-2": [B]})


@pytest.mark.parametrize(
    "answer",
    [
        f"{A}\r{B}",
        f"\ufeff1. {A}\r\n2) {B}\r\n",
        f'Sure! Here you go:\n\n- "{A}"\n* **{B}**\n\nWould you like more?',
        f"**Question 1:** {A}\nThe job is late because of the queue.\nQ2: {B}",
        f"<think>\n1. What do they want?\n</think>\n```text\n{A}\n{B}\n```",
        f"- What do they want?\n</think>\n{LIST}",
        f"\x1b[?25lThinking...\n- Hm, what?\n...done thinking.\n\n\x1b[1m{A}\x1b[0m\n{B}",
        f"Here they are [1]:\n```json\n{LIST}\n```\nAnything else?",
        f'[\n  "{A}",\n  "{B}",\n]',
        f'{{"asks": {LIST}}}',
        f'{{"k-1": {LIST}, "k-other": ["not ours"]}}',
        f'{{"items": [{{"id": "k-1", "questions": {LIST}}}, {{"id": "k-other", "questions": ["not ours"]}}]}}',
        json.dumps([{"id": 1, "question": A, "answer": "No."}, {"id": 2, "question": B}]),
        json.dumps({"type": "result", "is_error": False, "result": f"<think>\n- Hm?</think>\n1. {A}\n2. {B}"}),
        json.dumps({"result": "Done, as you asked?", "structured_output": {"asks": [A, B]}}),
        json.dumps({"id": "chat-1", "choices": [{"message": {"content": LIST}}]}),
    ],
)
def test_one_notes_asks_are_found_in_any_usual_shape(answer):
    assert asks_in(answer, ["k-1"]) == {"k-1": [A, B]}


@pytest.mark.parametrize(
    "answer",
    [
        BY_ID,
        json.dumps({"response": f"```json\n{BY_ID}\n```", "stats": {}}),
        json.dumps({"1": {"asks": [A]}, "2": B}),
        f'{{"id": "k-2", "asks": ["{B}"]}}\n{{"id": "k-1", "asks": ["{A}"]}}',
        f'{{"k-1": ["{A}"], "k-2": ["{B}"], "k-3": ["cut sho',
        f"### Note k-1\n1. {A}\n\n**k-2:**\n- {B}",
    ],
)
def test_several_notes_each_get_their_own(answer):
    assert asks_in(answer, ["k-1", "k-2", "k-3"]) == {"k-1": [A], "k-2": [B]}


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "not json",
        "I'm sorry, I cannot help with that.\nCould you please provide more detail?",
        "The queue drains at night.\nThat is all there is to it.",
        "<think>\n1. What do they want?\n2. Why?",
        '{"error": {"message": "Why so many requests?"}}',
        '{"is_error": true, "result": "Not logged in. Run /login?"}',
        '{"asks": [1, null, true]}',
        "[" * 5_000,
    ],
)
def test_what_is_no_list_of_asks_gives_none(answer):
    assert asks_in(answer, ["k-1"]) == {}


def test_asks_without_an_id_are_not_shared_out_among_several_notes():
    assert asks_in(LIST, ["k-1", "k-2"]) == asks_in(f"1. {A}\n2. {B}", ["k-1", "k-2"]) == {}


def test_an_ask_may_quote_json_or_start_with_a_number():
    asks = ['Why does it say {"error": "busy"}?', '3.11 rejects ["a"]?']
    assert asks_in("\n".join(asks), ["k-1"]) == {"k-1": asks}


_KEYS = st.sampled_from(["id", "asks", "result", "items", "k-1", "1", "other"])
_JSON = st.recursive(st.integers() | st.text(), lambda one: st.lists(one) | st.dictionaries(_KEYS, one), max_leaves=6)


@given(st.text() | _JSON.map(json.dumps))
def test_any_answer_gives_single_lines_for_known_ids(answer):
    found = asks_in(answer, ["k-1"])
    assert set(found) <= {"k-1"}
    assert all("\n" not in ask for ask in found.get("k-1", []))
