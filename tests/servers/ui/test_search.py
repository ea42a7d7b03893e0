import json
import re

from cambium.servers.ui.searching import explained
from tests.llm.support import ModelServer
from tests.servers.ui.support import Store, note, visit
from tests.support.world import ids

EVICTION = "Redis eviction drops sessions when the policy is allkeys-lru"
INVOICES = "Invoices are numbered per country"


def percent(page):
    return int(re.findall(r"(\d+)% (?:confident|a lead)", page.text)[0])


def test_search_gives_the_confidence_of_recall_and_explains_it_in_the_words_typed(world):
    clone, visitor = visit(world, [note("k-1", EVICTION), note("k-2", INVOICES)])
    query = "redis evicton drops sessions allkeys-lru policy, Tuesdays?"

    page = visitor.get("search", q=query)

    assert page.item_ids[0] == "k-1"
    assert abs(percent(page) - 100 * world.open(clone).call("recall", query=query)["top_relevance"]) <= 1
    assert "“evicton” was read as “eviction”" in page.text
    assert "It has redis eviction drops sessions allkeys-lru policy but not Tuesdays" in page.text
    assert "You searched for its id." in visitor.get("search", q="k-2").text


def test_a_guess_is_weighed_as_by_recall_explained_and_kept_between_scopes(world):
    clone, visitor = visit(world, [note("k-1", EVICTION), note("k-2", INVOICES)])
    asked = {"query": "users lose their sessions", "guess": "the redis eviction policy drops sessions"}

    page = visitor.get("search", q=asked["query"], guess=asked["guess"])

    assert abs(percent(page) - 100 * world.open(clone).call("recall", **asked)["top_relevance"]) <= 1
    assert percent(page) > percent(visitor.get("search", q=asked["query"]))
    assert "your guess adds" in page.text
    assert "guess=the+redis" in page.link("./search")
    assert visitor.get("search", q="redis", guess="x" * 2_001).status == 400


def test_a_lead_shows_the_passage_that_matched_and_nothing_says_that_the_store_does_not_know(world):
    minutes = "\n\n".join(f"Item {number} of the agenda was put off until the next meeting." for number in range(60))
    _, visitor = visit(world, [note("k-1", f"{minutes}\n\nMail lands in spam unless the DKIM record is published.")])

    page = visitor.get("search", q="why do the newsletters for our Belgian resellers count as spam since Tuesday")

    assert "a lead" in page.text and "unless the DKIM record is published" in page.text
    assert "no match is sure" in page.text and "not know" not in page.text


def test_a_search_in_one_scope_says_that_another_has_the_answer(world):
    visitor = Store(world, [note("k-1", INVOICES)], [note("k-2", EVICTION)]).visit()

    page = visitor.get("search", q="k-2", scope="local")

    assert "There is a confident answer in team scope" in page.text
    assert "k-2" not in page.item_ids and "./search?q=k-2" in page.links
    nowhere = visitor.get("search", q="repotting orchids", scope="local")
    assert "Only local scope was searched" in nowhere.text
    assert "write it down" not in page.text + nowhere.text


def test_a_judges_quote_and_each_hits_project_are_shown(world):
    verdict = {"passage": 1, "quote": "Redis eviction drops sessions", "probability": 0.95}
    with ModelServer(lambda prompt: json.dumps({"verdicts": [verdict]})) as judge:
        visitor = Store(world, [note("k-1", EVICTION)]).visit(CAMBIUM_JUDGE_URL=judge.url, CAMBIUM_JUDGE_MODEL="m")
        assert visitor.get("items").status == 200 and judge.requests == []

        page = visitor.get("search", q="why are sessions lost", guess="redis drops them")

    assert "The judge quotesRedis eviction drops sessions" in page.text and "k-1 project billing" in page.text


def test_the_id_of_a_retired_item_leads_to_it(world):
    _, visitor = visit(world, [note("k-1", EVICTION, status="deprecated")])

    for query in ("k-1", " what became of (k-1)?"):
        page = visitor.get("search", q=query)
        assert (page.item_ids, "k-1 is deprecated" in page.text) == (["k-1"], True)


def test_with_the_model_the_hits_are_those_of_recall_and_their_meaning_is_explained(hybrid):
    clone, visitor = visit(hybrid, [note("k-1", EVICTION), note("k-2", INVOICES)])
    asked = {"query": "people keep getting logged out", "guess": "the cache evicts their sessions"}
    reply = hybrid.open(clone).call("recall", **asked, explain=True)

    page = visitor.get("search", q=asked["query"], guess=asked["guess"])

    assert page.item_ids == ids(reply["results"] + reply["weak_matches"])
    assert page.item_ids[0] == "k-1" and "was found by its meaning" in page.text
    assert "closest passage" in page.text and "closest ask" not in page.text


def test_a_part_of_the_score_that_has_no_label_is_shown_under_its_name():
    parts = explained("redis", {"score_parts": {"new_signal": -1.0, "other": 4.0, "unused": 0.0}}).rank_parts

    assert parts == [("Other", 4.0, 1.0), ("New signal", -1.0, 0.25)]


def test_an_item_without_asks_is_not_credited_with_one():
    figures = {"score_parts": {"ask": 1.0, "passage": 2.0, "guess_ask": 1.5}}

    parts = explained("redis", figures, has_asks=False).rank_parts

    assert parts == [("Meaning of its closest passage", 3.0, 1.0), ("Your guess and its closest passage", 1.5, 0.5)]
    assert "ask" in explained("redis", figures).rank_parts[-1].label
