import json
import math
import unicodedata

import pytest

from benchmarks import datasets
from cambium.tools import run
from tests.doctor.support import journal_entries
from tests.support.world import ids, write_local

REDIS = "Redis eviction must stay off on the session instance: set maxmemory-policy to noeviction."
ORCHIDS = "when is the best time of year to repot orchids?"
LEDGER = datasets.project("ledger").items


def many(count):
    """Items that share 64 texts, and so their vectors."""
    return {f"n-{n:04}": {"content": LEDGER[n % 64].content[:300], "kind": f"kind{n}"} for n in range(count)}


@pytest.mark.parametrize(
    "query",
    [
        "don't",
        "src/db.py",
        "TODO: fix",
        '"open',
        "(a",
        "--force",
        "AND",
        "*",
        "redis",
        "🙂🎉",
        "\ud83d",
        "\0",
        "a " * 4000,
    ],
    ids=lambda query: ascii(query[:10]),
)
def test_any_text_is_a_query(either, query):
    either.hold({"redis": REDIS})
    reply = either.recall(query)
    assert reply["no_confident_match"] == (reply["results"] == [])
    assert 0 <= reply["top_relevance"] <= 1


def test_a_blank_query_is_an_error(either):
    assert "blank" in either.recall(" \n")["error"]


@pytest.mark.parametrize("query", ["flush_write_queue", "flushWriteQueue", "write queue", "FLUSH-WRITE-QUEUE()"])
def test_an_identifier_is_found_in_any_style(either, query):
    either.hold({"flush": "Call flush_write_queue before shutdown, or the last batch is dropped."})
    assert either.confident(query) == ["flush"]


@pytest.mark.parametrize(
    ("query", "first"),
    [("3.11.4", "new"), ("3.4.11", "old"), ("v3.11", "new"), ("C", "c"), ("C++", "cpp"), ("c#", "cs")],
)
def test_versions_and_languages_rank_their_own_note_first(either, query, first):
    versions = {"new": "The parser needs release 3.11.4.", "old": "The parser needs release 3.4.11."}
    either.hold(
        versions
        | {key: f"The driver is written in {name}." for key, name in (("c", "C"), ("cpp", "C++"), ("cs", "C#"))}
    )
    assert either.ranking(query)[0] == first


@pytest.mark.parametrize("query", ["k-1a2b3c4d", "dec-003", "DEC-003", "is dec-003 still valid?", "`k-1a2b3c4d`"])
def test_an_id_or_a_source_ref_finds_that_item_confidently(either, query):
    either.hold(
        {
            "k-1a2b3c4d": {"content": "Keep invoices for ten years.", "source": {"ref": "dec-003"}},
            "k-00000004": {"content": "Send receipts by mail.", "source": {"ref": "dec-004"}},
        }
    )
    assert either.confident(query) == ["k-1a2b3c4d"]


@pytest.mark.parametrize(
    ("content", "query"),
    [
        ("部署前必须先备份数据库", "备份"),
        ("Die Größe des Puffers ist begrenzt.", "größe"),
        ("Die Größe des Puffers ist begrenzt.", "GRÖSSE"),
        (unicodedata.normalize("NFD", "Le résumé est chiffré."), "résumé"),
        ("Le résumé est chiffré.", unicodedata.normalize("NFD", "résumé")),
        ("배포 전에 데이터베이스를 백업한다", "백업"),
    ],
)
def test_other_scripts_and_forms_are_found(either, content, query):
    either.hold({"it": content})
    assert either.confident(query) == ["it"]


@pytest.mark.parametrize("query", ["redis eviction", "how do we deal with redis eviction in staging?", "redis evicton"])
def test_keywords_a_question_and_a_typo_have_the_same_first_hit(either, query):
    either.hold({"eviction": REDIS, "cluster": "Redis runs as one primary with two replicas."})
    assert either.ranking(query)[0] == "eviction"


def test_a_typo_is_corrected_but_a_real_word_is_not(shelf):
    shelf.hold({"it": "The certificate is pinned, and the bucket is versioned."}, alone=True)
    [hit] = shelf.recall("certifcate pinned bucket pinged bucked", explain=True)["results"]
    assert hit["explanation"]["corrections"] == {"certifcate": "certificate"}


def test_a_fact_deep_in_a_long_note_is_found_and_shown(shelf):
    filler = " ".join(item.content for item in LEDGER).split()
    fact = "The rooftop generator runs dry after six hours unless someone refills its diesel tank."
    shelf.hold({"long": " ".join([*filler[:1500], ".", fact, *filler[1500:1700]])})
    reply = shelf.recall("how long does the backup generator last before it needs more fuel?", max_chars=2000)
    [hit] = reply["results"]
    assert (hit["id"], hit["truncated"]) == ("long", True)
    assert fact in hit["content"]
    assert len(hit["content"]) <= 2000


def test_filters_apply_before_ranking(hybrid):
    org = hybrid.remote("org")
    shared = [{"id": f"org-{n}", "content": f"Org rule {n}: verify each webhook's signature."} for n in range(3)]
    hybrid.commit_to(org, "main", {"knowledge.json": json.dumps({"items": shared})})
    clone = hybrid.project()
    close = "Verify the webhook signature before parsing the body."
    write_local(clone, [{"id": f"k-{n}", "content": close, "tags": [f"t{n % 2}"]} for n in range(300)])
    cambium = hybrid.open(clone, CAMBIUM_ORG_REPO=hybrid.clone(org), CAMBIUM_SYNC_SECONDS=0)
    cambium.call("recall", query="warm up")
    reply = cambium.call("recall", query="verify the webhook signature", scope="org")
    assert (sorted(ids(reply["results"])), reply["retrieval"]) == (["org-0", "org-1", "org-2"], "hybrid")


@pytest.mark.parametrize(
    "only",
    [{"tags": "Ops cache"}, {"type": "skill"}, {"kind": "recipe"}, {"project": "shop"}, {"since": "2026-06-01"}],
)
def test_each_filter_keeps_only_its_items(either, only):
    kept = {"tags": ["ops", "cache"], "type": "skill", "kind": "recipe", "project": "shop", "created_at": "2026-06-01"}
    either.hold(
        {"kept": {"content": REDIS, **kept}, "other": {"content": REDIS, "tags": ["ops"], "created_at": "2026-05-31"}}
    )
    assert either.ranking("redis eviction", **only) == ["kept"]


@pytest.mark.parametrize("size", [0, 1, 10, 1600])
def test_an_off_topic_question_is_declined_and_counts_nothing(either, size):
    either.hold(many(size), alone=True)
    home = either.scratch.session.state().space.home
    before = journal_entries(home)
    reply = either.recall(ORCHIDS)
    assert (reply["no_confident_match"], reply["results"], reply["outcome"]) == (True, [], "nothing_near")
    assert journal_entries(home) == before


@pytest.mark.parametrize("query", ["can the cache drop user sessions when memory runs out?", "noeviction", "redis"])
def test_a_store_of_one_note_answers(shelf, query):
    shelf.hold({"only": REDIS}, alone=True)
    assert shelf.confident(query) == ["only"]


@pytest.mark.parametrize("alone", [True, False])
def test_three_notes_that_all_answer_are_all_confident(shelf, alone):
    notes = {
        "a": "To roll back a bad release, run deploy --revert with the previous tag.",
        "b": "A broken deployment can be rolled back from the release dashboard with the Revert button.",
        "c": "Rolling back a release also needs its database migration reversed first.",
    }
    shelf.hold(notes, alone=alone)
    assert sorted(shelf.confident("how do I roll back a bad release?")) == ["a", "b", "c"]


def test_asks_find_a_note_whose_body_shares_nothing_with_the_symptom(shelf):
    body = "Set SO_KEEPALIVE on pooled sockets; the NAT gateway reaps flows after 350 s."
    shelf.hold({"it": {"content": body, "asks": ["first request after a quiet spell hangs"]}})
    assert shelf.confident("the first call after being idle for a while just hangs") == ["it"]


@pytest.mark.parametrize("field", ["why", "example", "valid_while", "kind", "tags", "asks", "trust"])
def test_every_searched_field_is_searched(keyword_shelf, field):
    value = {"tags": ["quokka"], "asks": ["quokka"], "trust": {"endorsements": [{"note": "quokka"}]}}.get(
        field, "quokka"
    )
    keyword_shelf.hold({"it": {"content": "Nothing else here.", field: value}})
    assert keyword_shelf.confident("quokka") == ["it"]


def test_relevance_does_not_depend_on_the_limit_and_never_rises_down_the_ranking(either):
    either.hold({item.id: item.content for item in LEDGER})

    def relevances(limit):
        reply = either.recall("stripe webhook invoice payment retry", limit=limit)
        return [(hit["id"], hit["relevance"]) for hit in reply["results"] + reply["weak_matches"]]

    longest = relevances(99)
    assert len(longest) == 25
    assert (relevances(0), relevances(5)) == (longest[:1], longest[:5])
    assert longest == sorted(longest, key=lambda hit: -hit[1])


def test_an_explanation_adds_up_to_the_score_and_the_relevance(either):
    either.hold({"redis": REDIS})
    [hit] = either.recall("redis eviction quokka", explain=True)["results"]
    explanation = hit["explanation"]
    assert sum(explanation["score_parts"].values()) == pytest.approx(explanation["score"], abs=0.01)
    assert 1 / (1 + math.exp(-sum(explanation["log_odds_parts"].values()))) == pytest.approx(hit["relevance"], abs=0.01)
    assert explanation["missing_terms"] == ["quokka"]


def test_status_advises_the_multilingual_profile_only_for_notes_in_another_script(shelf):
    def advice():
        return [line for line in run(shelf.scratch.session, "status", {})["warnings"] if "multilingual" in line]

    shelf.hold({})
    assert advice() == []
    shelf.hold({str(n): f"Перед выкладкой {n} всегда делайте резервную копию базы." for n in range(5)})
    assert len(advice()) == 1


@pytest.mark.parametrize(
    ("only", "said"),
    [
        ({"project": "other"}, "No item has the project 'other'. The projects here are: shop, web."),
        ({"kind": "recipe"}, "No item has the kind 'recipe'. The kinds here are: gotcha, note."),
        ({"tags": "nope"}, "No item has the tag 'nope'."),
        ({"since": "2999-01-01"}, "No item was written or revised on or after the date in `since`."),
        ({"path": "src/none.py"}, "No page, commit or note is about that path."),
        ({"project": "web", "kind": "gotcha"}, "No item passes all of these filters together."),
    ],
)
def test_a_filter_that_matches_nothing_says_so(keyword_shelf, only, said):
    notes = {"a": {"project": "shop", "kind": "gotcha"}, "b": {"project": "web", "kind": "note"}}
    keyword_shelf.hold({key: {"content": REDIS, **fields} for key, fields in notes.items()}, alone=True)
    assert keyword_shelf.recall("redis", **only)["warnings"][1:] == [said]
