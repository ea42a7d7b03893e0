from cambium.tools import TOOLS
from tests.servers.ui.support import ENDORSED, MARKUP, Store, note, visit
from tests.support.world import local_items, remote_items, write_local

RULE = "Send an idempotency key with every payment request"
TOKEN = "Log in with ghp_" + "a1B2c3" * 6


def test_a_refused_promotion_says_why_and_keeps_the_wording(world):
    store = Store(world, team=[note("k-1", "Pass the key in gateway.py", trust=ENDORSED)], org=[])
    visitor = store.visit()
    typed = f"\nStill about gateway.py\n{MARKUP}"

    refused = visitor.send(visitor.get("queue", list="wording").form("to_org"), org_content=typed)

    assert refused.status == 422
    assert "That was not done. The wording is tied to its project: it names a file or path: gateway.py" in refused.text
    assert refused.form("to_org").fields["org_content"] == typed
    assert remote_items(store.org_remote, "main") == {}

    done = visitor.send(refused.form("to_org"), org_content=RULE)

    assert "Promoted to org scope." in done.text
    assert done.response.url.path.endswith("/queue")
    assert remote_items(store.org_remote, "main")["k-1"]["content"] == RULE


def test_force_is_offered_only_once_a_gate_has_refused(world):
    store = Store(world, [note("k-1", RULE)])
    visitor = store.visit()
    assert "Force it" not in visitor.get("item", id="k-1").text

    refused = visitor.act("to_team", "k-1")

    assert "too few recalls" in refused.text
    assert "Force it" in refused.text
    assert "Promoted to team scope." in visitor.send(refused.form("to_team"), force="true").text
    assert list(remote_items(store.remote)) == ["k-1"]


def test_generalize_offers_the_endorsement_note_as_the_rule(world):
    store = Store(world, team=[note("k-1", "Pass the key in gateway.py")])
    visitor = store.visit()
    visitor.send(visitor.get("queue").form("endorse"), note=RULE)

    visitor.send(visitor.get("queue", list="wording").form("generalize"))

    stored = remote_items(store.remote)["k-1"]
    assert (stored["content"], stored["example"]) == (RULE, "Pass the key in gateway.py")


def test_an_item_without_asks_is_listed_until_it_is_given_some(world):
    store = Store(world, team=[note("k-1", RULE), note("k-2", "Freeze the clock", asks=["date tests fail at night"])])
    visitor = store.visit()
    listed = visitor.get("queue", list="asks")
    assert listed.item_ids == ["k-1"]

    done = visitor.send(listed.form("revise"), asks="charged twice\nthe retry billed again")

    assert "Without asks 0" in done.text
    assert remote_items(store.remote)["k-1"]["asks"] == ["charged twice", "the retry billed again"]


def test_a_failed_push_is_shown_with_gits_reason_and_the_same_form_can_be_sent_again(world):
    store = Store(world, team=[note("k-1", RULE)])
    visitor = store.visit()
    form = visitor.get("item", id="k-1").form("endorse")
    hook = store.before_each_push("echo frozen for the audit >&2; exit 1")

    refused = visitor.send(form, note="Checked with finance")

    assert refused.text.count("frozen for the audit") == 1
    assert refused.form("endorse").fields["note"] == "Checked with finance"
    hook.unlink()
    assert "Endorsed." in visitor.send(form, note="Checked with finance").text


def test_stale_premises_are_verified_or_deprecated_in_place(world):
    team = [
        note("k-old", "Use the v1 API", valid_while="v1 is supported", last_verified="2020-01-01T00:00:00+00:00"),
        note("k-never", "Vacuum by hand", valid_while="we run Postgres 9"),
        note("k-plain", RULE),
    ]
    store = Store(world, team=team)
    visitor = store.visit()
    page = visitor.get("stale")
    assert page.item_ids == ["k-never", "k-old"]
    assert "2 Premises to check" in visitor.get().text

    visitor.send(page.form("verify", "k-old"), note="Read the changelog")
    visitor.send(page.form("deprecate", "k-never"), reason="We upgraded")

    stored = remote_items(store.remote)
    assert stored["k-old"]["last_verified_note"] == "Read the changelog"
    assert stored["k-never"]["deprecated_reason"] == "We upgraded"
    assert visitor.get("stale").item_ids == []
    assert "0 Premises to check" in visitor.get().text
    assert visitor.get("stale", list="all").item_ids == ["k-plain", "k-old"]


def test_what_was_typed_is_shown_even_if_the_item_is_retired_or_gone(world):
    clone, visitor = visit(world, [note("k-1", RULE)])
    form = visitor.get("item", id="k-1").form("endorse")

    for items in ([note("k-1", RULE, status="deprecated")], []):
        write_local(clone, items)
        assert "What you typed, to copy A long thought" in visitor.send(form, note="A long thought").text


def test_a_double_click_endorses_once_and_a_second_visit_adds_a_stamp_but_no_weight(world):
    clone, visitor = visit(world, [note("k-1", RULE)])
    form = visitor.get("item", id="k-1").form("endorse")

    assert ["Endorsed." in visitor.send(form).text for _ in range(2)] == [True, True]
    assert [given["by"] for given in local_items(clone)["k-1"]["trust"]["endorsements"]] == ["agent-a"]
    visitor.act("endorse", "k-1")
    assert len(local_items(clone)["k-1"]["trust"]["endorsements"]) == 2
    assert visitor.get("items").text.endswith("1 endorsement")
    assert visitor.get("item", id="k-1").text.count("counted once") == 1


def test_revising_one_field_leaves_the_others_and_the_endorsements_alone(world):
    item = note(
        "k-1", "First line\r\nSecond line", asks=["one\nask"], tags=["two words"], valid_while="\0", trust=ENDORSED
    )
    clone, visitor = visit(world, [item])
    assert "same as before" in visitor.act("revise", "k-1").text

    visitor.act("revise", "k-1", why="Two\nreasons")

    stored = local_items(clone)["k-1"]
    assert {name: stored[name] for name in item} == item
    assert stored["why"] == "Two\nreasons"


def test_any_string_works_as_an_id(world):
    odd = ["a/b", "..", "a?b=c&d#e", "100%25", "a+b c", "line\nbreak", "备份", MARKUP]
    clone, visitor = visit(world, [note(item_id, RULE) for item_id in odd])
    assert sorted(visitor.get("items").item_ids) == sorted(odd)

    for item_id in odd:
        page = visitor.act("verify", item_id, note="Seen")
        assert (page.status, "Marked as verified" in page.text) == (200, True)

    assert {item["last_verified_note"] for item in local_items(clone).values()} == {"Seen"}


def test_a_blank_or_padded_id_never_stands_for_another_item(world):
    store = Store(world, [note(item_id, RULE, trust=ENDORSED) for item_id in ("k-1", "k-1 ", "")])
    visitor = store.visit()

    assert "id is empty" in visitor.act("to_team", "").text
    visitor.act("to_team", "k-1 ")

    assert list(remote_items(store.remote)) == ["k-1 "]
    assert sorted(local_items(store.clone)) == ["", "k-1"]


def test_ready_for_org_counts_only_what_the_gate_lets_through(world):
    bodies = {"k-fit": RULE, "k-tied": "Pass the key in gateway.py", "k-twin": "Freeze the clock", "k-secret": TOKEN}
    team = [note(item_id, body, trust=ENDORSED) for item_id, body in bodies.items()]
    visitor = Store(world, team=team, org=[note("k-org", "Freeze the clock")]).visit()

    assert "1 Ready for org" in visitor.get().text
    assert visitor.get("queue", list="org").item_ids == ["k-fit"]
    assert visitor.get("queue", list="wording").item_ids == ["k-tied"]


def test_org_wording_that_was_refused_is_still_there_after_endorsing(world):
    store = Store(world, team=[note("k-1", "Pass the key in gateway.py")], org=[])
    visitor = store.visit()
    refused = visitor.act("to_org", "k-1", org_content=RULE)
    assert "Endorse it first" in refused.text

    endorsed = visitor.send(refused.form("endorse"), note="Finance has checked this twice")
    assert RULE not in visitor.get("item", id="k-1").text, "a later visit must not offer it"
    visitor.send(endorsed.form("to_org"))

    assert remote_items(store.org_remote, "main")["k-1"]["content"] == RULE


def test_no_message_names_an_argument_or_a_tool(world):
    store = Store(world, [note("k-1", RULE, trust=ENDORSED)], org=[])
    visitor = store.visit()
    stale = visitor.get("item", id="k-1").form("to_team")
    visitor.send(stale)

    said = {
        "To go further, promote it to org.": visitor.send(stale, nonce="another tab"),
        "Type the rule.": visitor.act("generalize", "k-1", org_content=" "),
        "secret": visitor.act("revise", "k-1", valid_while=TOKEN),
    }

    names = {name for tool in TOOLS.values() for name in (tool.name, *tool.arguments.model_fields) if "_" in name}
    for words, page in said.items():
        assert words in page.text
        assert [name for name in names if name in page.text] == []


def test_a_second_note_is_a_click_away_and_saving_one_twice_stores_it_once(world):
    clone, visitor = visit(world, [])
    typed = {"content": RULE, "tags": "payments, two words", "valid_while": "we use Stripe"}

    for files in ("", "pay.py"):  # as after Back, which loads a new form
        saved = visitor.send(visitor.get("answer").form("capture"), **typed, files=files)

    assert "Write another note" in saved.text
    assert "./answer" in visitor.get("queue").links
    [stored] = local_items(clone).values()
    assert (stored["tags"], stored["valid_while"]) == (["payments", "two words"], "we use Stripe")
    assert stored["files"] == ["pay.py"]
