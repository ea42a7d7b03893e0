import math

import pytest

KEEPALIVE = "Set SO_KEEPALIVE on pooled sockets; the NAT gateway reaps idle flows after 350 s."
SYMPTOM = "each morning the first call over an idle socket just hangs"
GUESS = "A NAT gateway dropped the idle connection; enable keepalive on the pooled sockets."


def relevance(shelf, query, **arguments):
    reply = shelf.recall(query, limit=25, **arguments)
    return next((hit["relevance"] for hit in reply["results"] + reply["weak_matches"] if hit["id"] == "it"), 0)


@pytest.mark.parametrize(
    ("mode", "symptom"), [("shelf", "our database connection dies overnight"), ("keyword_shelf", SYMPTOM)]
)
def test_a_good_guess_turns_a_lead_into_a_result(request, mode, symptom):
    shelf = request.getfixturevalue(mode)
    shelf.hold({"it": KEEPALIVE})
    assert shelf.confident(symptom) == []
    assert shelf.confident(symptom, guess=GUESS) == ["it"]


def test_a_guess_alone_makes_no_result(either):
    either.hold({"it": KEEPALIVE})
    assert either.confident("when is the best time of year to repot orchids?", guess=KEEPALIVE) == []


def test_a_wrong_guess_does_not_lose_a_clear_answer(either):
    either.hold({"it": KEEPALIVE})
    query = "why does the NAT gateway reap our idle sockets?"
    assert either.confident(query, guess=either.background[0].content[:200]) == ["it"]


@pytest.mark.parametrize("guess", [SYMPTOM, " \n", "🙂"])
def test_a_guess_that_adds_nothing_changes_nothing(either, guess):
    either.hold({"it": KEEPALIVE})
    assert relevance(either, SYMPTOM, guess=guess) == relevance(either, SYMPTOM) > 0


def test_explain_shows_the_part_of_the_guess(either):
    either.hold({"it": KEEPALIVE})
    [hit] = either.recall(SYMPTOM, guess=GUESS, explain=True)["results"]
    explanation = hit["explanation"]
    assert explanation["score_parts"]["guess_keywords"] > 0
    assert explanation["guess_trust"] > 0.5
    assert 1 / (1 + math.exp(-sum(explanation["log_odds_parts"].values()))) == pytest.approx(hit["relevance"], abs=0.01)


def test_a_guess_over_the_limit_is_refused_by_name(keyword_shelf):
    assert "guess has 2,001 characters" in keyword_shelf.recall("relay", guess="x" * 2001)["error"]


def test_a_guess_does_not_bury_the_only_match_for_a_rare_word(either):
    notes = {
        f"listen-{n}": f"Workers LISTEN on a channel, and NOTIFY wakes them in transaction mode {n}." for n in range(6)
    }
    either.hold(notes | {"it": "Behind PgBouncer, switch prepared statements off."})
    guess = "LISTEN/NOTIFY on a channel does not wake workers in transaction pooling mode."
    assert either.ranking("does it work with PgBouncer?", guess=guess)[0] == "it"
