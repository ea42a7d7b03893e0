import json

from tests.servers.ui.support import ENDORSED, MARKUP, Store, note, visit
from tests.support.world import SAMPLES, local_file

PAGES = ("", "items", "queue", "review", "stale", "gaps", "answer", "duplicates", "search")
EVICTION = "Redis eviction drops sessions when the policy is allkeys-lru"


def test_every_page_of_an_empty_store_says_what_to_do_next(world):
    _, visitor = visit(world, [])
    advice = ["cambium distill", "write a note", "You can endorse", "Nothing to review", "once they have been promoted"]
    advice += ["when a recall finds no confident answer", "saved in local scope", "No likely", "Describe a symptom"]

    for path, words in zip(PAGES, advice, strict=True):
        page = visitor.get(path)
        assert (page.status, words in page.text) == (200, True), path
    assert "Nothing matched these words" in visitor.get("search", q="redis").text


def test_browsing_counts_no_recall_and_logs_no_gap(world):
    clone, visitor = visit(world, [note("k-1", EVICTION)])

    assert "1 confident answer" in visitor.get("search", q="k-1").text
    assert "No confident answer" in visitor.get("search", q="repotting orchids").text
    assert {visitor.get(path, id="k-1").status for path in (*PAGES, "item")} == {200}

    library = world.open(clone)
    assert library.call("get_item", item_id="k-1")["item"]["trust"]["recalls"] == 0
    assert library.call("knowledge_gaps")["gaps"] == []


def test_a_query_past_the_limit_is_refused_and_stays_in_the_box(world):
    _, visitor = visit(world, [])

    page = visitor.get("search", q="x" * 8_001)

    assert page.status == 400
    assert "the limit is 8,000" in page.text
    assert f'value="{"x" * 8_001}"' in page.response.text


def test_a_thousand_items_are_paged_in_a_steady_order(world):
    items = [note(f"k-{number:05}", f"Note {number}", trust={"recalls": number}) for number in range(1_010)]
    _, visitor = visit(world, items)

    def listed(page):
        return visitor.get("items", order="most recalled", page=page)

    first = listed(1)
    [onward] = [link for link in first.links if "page=2" in link]
    assert first.item_ids + visitor.get(onward).item_ids == [f"k-{1_009 - place:05}" for place in range(50)]
    assert "1,001–1,010 of 1,010" in listed(42).text
    assert listed("-1").item_ids == listed("two").item_ids == first.item_ids
    assert len(visitor.get("queue").item_ids) == 25


def test_the_chart_counts_each_item_once_in_the_scope_that_serves_it(world):
    local = [note("k-1", "One", trust={"recalls": 2}), note("k-2", "Two"), note("k-3", "Three")]
    local += [note("k-4", "Gone", status="deprecated", trust={"recalls": 50})]
    visitor = Store(world, local, team=[note("k-3", "Three", trust={"recalls": 7})], org=[]).visit()

    assert "local 2 1 recalled 2 team 1 1 recalled 7 org 0 0 recalled 0" in visitor.get().text
    assert visitor.get("items", status="deprecated").item_ids == ["k-4"]
    assert "Also stored inlocal" in visitor.get("item", id="k-3").text


def test_an_item_shows_its_provenance_history_and_endorsements(world):
    item = note(
        "k-1",
        "Keep invoices for ten years",
        created_by="agent-b",
        created_at="2026-01-02T09:00:00+00:00",
        source={"system": "context-keeper", "ref": "dec-003"},
        supersedes="k-0",
        history=[{"content": "Keep invoices for five years", "replaced_by": "agent-c", "replaced_at": "2026-03-04"}],
        trust={"endorsements": [{"by": "agent-d", "at": "2026-02-03", "note": "Legal agrees", "outdated": True}]},
    )
    _, visitor = visit(world, [item])

    page = visitor.get("item", id="k-1")

    assert "2 Jan 2026 by agent-b" in page.text
    assert "context-keeper ref: dec-003" in page.text
    assert "Replaced by agent-c 4 Mar 2026 Keep invoices for five years" in page.text
    assert "agent-d 3 Feb 2026 for an earlier text Legal agrees" in page.text
    assert page.item_ids == ["k-0"]
    assert visitor.get("item", id="k-0").status == 404


def test_markup_in_any_field_stays_text_on_every_page(world):
    texts = dict.fromkeys(("why", "kind", "project", "valid_while", "example", "created_at", "last_verified"), MARKUP)
    hostile = texts | {
        "tags": [MARKUP],
        "asks": [MARKUP],
        "source": {MARKUP: {"deep": MARKUP}, "path": MARKUP, "url": MARKUP},
        "files": [MARKUP],
        "pending_successors": [{"id": MARKUP, "by": MARKUP}],
        "history": [
            {"content": MARKUP},
            {"fields": ["status"], "deprecated_reason": MARKUP},
            {"odd": 1, "replaced_at": 5},
        ],
        "trust": {"recalls": 9, "endorsements": [{"by": MARKUP, "note": MARKUP}], "projects": [MARKUP]},
    }
    content = f"{MARKUP} in src/app.py \ud800"
    visitor = Store(world, [note(MARKUP, content, **hostile)], team=[note("k-2", content, **hostile)]).visit()

    pages = [visitor.get(path) for path in ("", "items", "stale", "duplicates", "review")]
    pages += [visitor.get("queue", list=name) for name in ("team", "wording")]
    pages += [visitor.get("item", id=MARKUP), visitor.get("answer", ask=MARKUP)]
    pages += [visitor.get("search", q=MARKUP, guess=MARKUP, gap=MARKUP)]

    for page in pages:
        assert (page.status, MARKUP in page.text) == (200, True), page.response.url
        assert "script" not in page.tags
        assert 'id="injected"' not in page.response.text


def test_only_a_web_address_becomes_a_link_to_a_pull_request(world):
    stored = [
        "https://example.test/pull/7",
        "javascript:alert(1)",
        "//example.test",
        "https://a.test@b.test",
        "see the chat",
        7,
        None,
    ]
    team = [note(f"k-{n}", "Rule", trust=ENDORSED, promotion={"pr": pr}) for n, pr in enumerate(stored)]

    page = Store(world, team=team).visit().get("queue", list="pending")

    assert [link for link in page.links if not link.startswith(("./", "#"))] == stored[:1]
    assert all(f"Pull request: {pr}" in page.text for pr in [*stored[:-1], "none has been opened"])


def test_every_item_that_the_original_wrote_has_a_page(world):
    stores = [json.loads((SAMPLES / f"knowledge.{scope}.json").read_bytes()) for scope in ("local", "team", "org")]
    visitor = Store(world, *(store["items"] for store in stores)).visit()

    assert {visitor.get("item", id=item["id"]).status for store in stores for item in store["items"]} == {200}


def test_a_damaged_store_is_named_while_the_other_scopes_are_shown(world):
    store = Store(world, team=[note("k-1", EVICTION)])
    local_file(store.clone).write_text('{"items": [', encoding="utf-8")

    page = store.visit().get("items")

    assert page.item_ids == ["k-1"]
    assert "knowledge.json" in page.text


def test_a_store_that_is_damaged_or_all_retired_is_not_called_empty(world):
    clone, visitor = visit(world, [note("k-1", EVICTION, status="deprecated")])
    assert "No notes are active" in visitor.get().text

    local_file(clone).write_text('{"items": [', encoding="utf-8")

    page = visitor.get()
    assert "The store could not be read" in page.text
    assert "Nothing is stored" not in page.text
