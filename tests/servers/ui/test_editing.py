"""Two people and one item, and taking a change back."""

from tests.servers.ui.support import ENDORSED, Store, note, visit
from tests.support.world import git, local_items, remote_items, write_local

THREE, FIVE = "Retry three times", "Retry five times"


def test_edits_to_different_fields_both_survive(world):
    store = Store(world, team=[note("k-1", THREE, why="The gateway is slow", valid_while="v1")])
    visitor = store.visit()
    form = visitor.get("item", id="k-1").form("revise")
    assert store.teammate.call("feedback", query="payments hang", item_id="k-1")["ask_added"]
    store.teammate.call("revise", item_id="k-1", why="The bank is slow", valid_while="v2")

    assert "Revised." in visitor.send(form, content=FIVE).text

    stored = remote_items(store.remote)["k-1"]
    assert (stored["content"], stored["asks"]) == (FIVE, ["payments hang"])
    assert (stored["why"], stored["valid_while"]) == ("The bank is slow", "v2")


def test_a_clash_shows_both_texts_and_saving_again_replaces_only_that_field(world):
    clone, visitor = visit(world, [note("k-1", THREE, why="Mine", valid_while="v1")])
    form = visitor.get("item", id="k-1").form("revise")
    write_local(clone, [note("k-1", "Retry for ever", why="Theirs", valid_while="v2")])

    refused = visitor.send(form, content=FIVE, tags="retries")

    assert f"Text, theirs Retry for ever Text, yours {FIVE}" in refused.text
    assert refused.form("revise").fields["why"] == "Theirs"
    assert local_items(clone)["k-1"]["content"] == "Retry for ever"
    visitor.send(refused.form("revise"))
    stored = local_items(clone)["k-1"]
    assert [stored[name] for name in ("content", "tags", "why", "valid_while")] == [FIVE, ["retries"], "Theirs", "v2"]


def test_a_form_that_failed_for_another_reason_does_not_overwrite_what_changed_meanwhile(world):
    store = Store(world, team=[note("k-1", THREE)])
    visitor = store.visit()
    form = visitor.get("item", id="k-1").form("revise")
    store.set_team([note("k-1", "Retry for ever")])
    refused = visitor.send(form, content=FIVE, files="../outside")
    assert "outside the repository" in refused.text
    visitor.act("verify", "k-1")  # which brings their text here

    again = visitor.send(refused.form("revise"), files="../outside")

    assert "Text, theirs Retry for ever" in visitor.send(again.form("revise"), files="").text


def test_no_form_acts_on_words_that_were_changed_after_it_was_loaded(world):
    def team(text):
        return [note("k-team", f"{text} at the bank", trust=ENDORSED)]

    store = Store(world, [note("k-local", THREE, trust=ENDORSED)], team(THREE), org=[])
    visitor = store.visit()
    shared, local = visitor.get("item", id="k-team"), visitor.get("item", id="k-local")
    forms = [shared.form(name) for name in ("endorse", "verify", "generalize", "to_org", "deprecate")]
    forms += [local.form("to_team"), visitor.get("search", q="k-local", gap="how often").form("answer", "k-local")]
    store.set_team(team(FIVE))
    write_local(store.clone, changed := [note("k-local", FIVE, trust=ENDORSED)])

    pages = [visitor.send(form, note="Agreed", org_content="Retry a few times") for form in forms]

    for page in pages:
        assert "Someone changed this item" in page.text and f"Text, now {FIVE}" in page.text
        assert "Force it" not in page.text
    assert "does not say which text" in visitor.send(forms[0], seen="").text
    assert [*remote_items(store.remote).values(), *local_items(store.clone).values()] == team(FIVE) + changed
    visitor.send(pages[0].form("endorse"))
    assert remote_items(store.remote)["k-team"]["trust"]["endorsements"][-1]["note"] == "Agreed"


def test_an_endorsement_is_refused_if_the_text_changes_during_its_push(world):
    store = Store(world, team=[note("k-1", THREE)])
    visitor = store.visit()
    git(store.remote, "branch", "theirs", "cambium")
    store.set_team([note("k-1", FIVE)], "theirs")
    store.before_each_push('rm "$0"; env -u GIT_QUARANTINE_PATH git update-ref refs/heads/cambium theirs')

    assert f"Text, now {FIVE}" in visitor.act("endorse", "k-1").text
    assert remote_items(store.remote)["k-1"] == note("k-1", FIVE)


def test_history_shows_every_field_and_each_revision_can_be_undone(world):
    first = {"why": "Slow", "valid_while": "v1", "asks": ["it hangs"], "tags": ["net"]}
    clone, visitor = visit(world, [note("k-1", THREE, **first, trust=ENDORSED)])
    (clone / "retry.py").touch()
    visitor.act("revise", "k-1", why="Flaky", valid_while="", asks="it stalls", tags="http", files="retry.py")
    page = visitor.act("revise", "k-1", content=FIVE)
    assert "Why: Slow Holds while: v1 Asked as: it hangs Tags: net Files: (none)" in page.text

    page = visitor.send(page.form("undo", entry="1"))

    stored = local_items(clone)["k-1"]
    assert {name: stored[name] for name in (*first, "content", "files")} == first | {"content": FIVE, "files": []}
    assert [form.fields["entry"] for form in page.forms if "entry" in form.fields] == ["3", "2"]
    assert "Undone." in visitor.send(page.form("undo", entry="2")).text
    assert local_items(clone)["k-1"]["content"] == THREE
    assert "1 endorsement" in visitor.get("items").text


def test_generalizing_and_retiring_can_be_undone(world):
    store = Store(world, team=[note("k-1", "Retry in gateway.py")])
    visitor = store.visit()
    visitor.act("generalize", "k-1", org_content=THREE)
    retired = visitor.act("deprecate", "k-1", reason="A slip")
    assert retired.actions == ["restore"]

    restored = visitor.send(retired.form("restore"))

    assert "It had been deprecated by agent-a" in restored.text and "Reason: A slip" in restored.text
    visitor.send(restored.form("undo"))
    stored = remote_items(store.remote)["k-1"]
    assert (stored["status"], stored["content"]) == ("active", "Retry in gateway.py")


def test_a_promoted_items_earlier_text_is_shown_as_this_clones_and_cannot_be_undone(world):
    visitor = Store(world, local=[note("k-1", THREE)]).visit()
    visitor.act("revise", "k-1", content=FIVE)
    visitor.act("endorse", "k-1")
    visitor.act("to_team", "k-1")

    page = visitor.get("item", id="k-1")

    assert f"in this clone only {THREE}" in page.text and "undo" not in page.actions
