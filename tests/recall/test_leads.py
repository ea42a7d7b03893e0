import pytest

from benchmarks import datasets
from cambium_index.vectors import passages

TALK = (
    "We met on Tuesday and went round the table. Dana gave an update on hiring, and Sam said that the offsite is "
    "still being planned. There was a long exchange about the agenda for next quarter, and nobody took it further. "
)
DKIM = "Outbound mail lands in spam unless the DKIM record is published."
EXIF = "Thumbnails come out rotated unless the EXIF orientation is applied before resizing."
QUESTION = "how do we rotate the webhook signing key?"


def hits(reply):
    return reply["results"] + reply["weak_matches"]


@pytest.mark.parametrize(
    ("repeats", "fact", "query"), [(5, DKIM, "our emails go to junk"), (37, EXIF, "uploaded photos appear sideways")]
)
def test_a_fact_at_the_end_of_a_long_note_is_found_as_a_short_note_is_and_shown(shelf, repeats, fact, query):
    shelf.hold({"it": fact})
    short = hits(shelf.recall(query))[0]
    shelf.hold({"it": f"{TALK * repeats}\n\n{fact}"})
    long = hits(shelf.recall(query))[0]
    assert (long["id"], long["relevance"]) == ("it", pytest.approx(short["relevance"], abs=0.15))
    assert fact in long["content"]


def test_a_weak_match_shows_the_passage_that_matched_with_its_heading_and_source(either):
    source = {"system": "import", "ref": "minutes.md#March"}
    note = {"content": f"March minutes\n\n{TALK * 5}\n\n{DKIM}\n\n{TALK * 5}", "source": source, "type": "need"}
    either.hold({"it": note}, alone=True)
    [lead] = either.recall("is the DKIM record published?", limit=1, max_chars=200)["weak_matches"]
    assert DKIM in lead["content"]
    assert (lead.get("heading") or lead["content"][:13], lead["source"]) == ("March minutes", source)
    assert lead["truncated"]


@pytest.mark.parametrize("query", ["quokka", "quokka wombat numbat dingo"], ids=["results", "leads"])
@pytest.mark.parametrize("filler", [TALK, "Совещание шло долго, и никто ничего не решил. " * 5], ids=["en", "ru"])
def test_long_hits_share_the_budget_and_each_shows_its_match(keyword_shelf, query, filler):
    text = f"{filler * 3}\n\nQuokka, quokka and quokka are all that we heard. {filler * 3}"
    keyword_shelf.hold({f"n{n}": {"content": f"{n}. {text}", "why": filler * 4} for n in range(5)})
    reply = keyword_shelf.recall(query, limit=5, max_chars=2_000)
    assert sum(len(hit["content"]) + len(hit.get("why", "")) for hit in hits(reply)) <= 2_000
    assert ["Quokka" in hit["content"] for hit in hits(reply)] == [True] * 5


def test_a_need_is_a_lead_until_needs_are_asked_for_and_never_hides_its_answer(either):
    need = {"need": {"content": QUESTION, "type": "need"}}
    answer = {"answer": "Rotate the webhook signing key with keytool rotate."}
    either.hold(need)
    reply = either.recall(QUESTION, explain=True)
    assert (reply["no_confident_match"], reply["weak_matches"][0]["id"]) == (True, "need")
    assert reply["top_relevance"] < reply["threshold"]
    assert either.confident(QUESTION, type="need") == ["need"]
    either.hold(need | answer)
    assert either.confident(QUESTION) == either.confident(QUESTION, limit=1) == ["answer"]


def test_a_filter_never_raises_a_relevance_nor_lowers_the_threshold(either):
    project = datasets.project("storefront")
    either.hold({i.id: {"content": i.content, "tags": [f"t{n % 3}"]} for n, i in enumerate(project.items)}, alone=True)
    compared = 0
    for query in ["German translations are missing", *(query.text for query in project.queries[::40])]:
        everywhere = either.recall(query, limit=25, explain=True)
        relevances = {hit["id"]: hit["relevance"] for hit in hits(everywhere)}
        for tag in ("t0", "t1", "t2"):
            filtered = either.recall(query, tags=tag, explain=True)
            assert filtered["threshold"] == everywhere["threshold"]
            assert all(
                hit["relevance"] <= relevances.get(hit["id"], min(relevances.values())) for hit in hits(filtered)
            )
            compared += len(hits(filtered))
    assert compared > 20


@pytest.mark.parametrize(
    ("text", "heading"),
    [
        ("Why is it slow?\nBecause.", "Why is it slow?"),
        ("Setup > It fails.\r\n\r\nRetry.", "Setup > It fails."),
        ("Use tabs.\nThe linter wants them.", ""),
        ("One line", ""),
    ],
)
def test_a_heading_is_told_from_a_notes_first_sentence(text, heading):
    assert passages.heading(text) == heading


def test_one_shared_word_is_only_a_lead_in_a_tiny_store(cambium):
    for content in ("Backups are kept for 35 days", "Invoices round half up"):
        cambium.call("capture", content=content)
    reply = cambium.call("recall", query="how do I send invoices by email to customers?")
    assert (reply["results"], reply["weak_matches"][0]["content"]) == ([], "Invoices round half up")
    assert cambium.call("recall", query="invoices")["results"][0]["content"] == "Invoices round half up"
