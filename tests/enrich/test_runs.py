import pytest

from cambium.enrich import running
from cambium_system.files import locked
from tests.enrich.support import ASKS, CACHE, QUEUE, enrich, found, generated, good_answer, note, three_notes
from tests.following.repos import TOML, commit
from tests.support.world import local_file, local_items, write_local

SECRET = "AKIAIOSFODNN7EXAMPLQ"


def test_the_most_used_go_first_and_each_run_goes_on_from_the_last(world, project, server):
    left_alone = [
        note("k-asked", "Backups run weekly.", 9, asks=["how often is it saved"]),
        note("k-retired", "Backups run daily.", 9, status="deprecated"),
        note("k-need", "Who owns the backups?", 9, type="need"),
        note("k-secret", f"Sign in with {SECRET}.", 9),
    ]
    write_local(project, [*three_notes(), *left_alone])
    before = local_file(project).read_bytes()
    plan, _ = enrich(project, *server.options, "--dry-run")
    assert [row["id"] for row in plan["items"]] == ["k-cache", "k-queue", "k-tokens"]
    assert plan["left_out"] == {"holding_a_secret": 1}
    assert enrich(project, "--dry-run")[0]["items"] == plan["items"]
    assert (server.requests, local_file(project).read_bytes()) == ([], before)

    reply, said = enrich(project, *server.options, "--limit", 2)
    assert said.startswith("The text of 2 local items")
    assert f"tiny at {server.url}/v1/chat/completions. The asks stay in this clone." in said
    assert (reply["enriched"], reply["asks"], server.take_ids()) == (2, 4, ["k-cache", "k-queue"])
    assert reply["warnings"] == ["Not sent, since each appears to hold a secret: k-secret."]
    enrich(project, *server.options)
    assert enrich(project, *server.options)[0]["status"] == "nothing_to_do"
    assert server.take_ids() == ["k-tokens"]
    assert found(world.open(project), "ogres") == ["k-tokens"]
    assert [local_items(project)[item["id"]] for item in left_alone] == left_alone


def test_asks_are_renewed_with_the_text_and_can_be_redone_or_removed(world, stocked, server):
    enrich(stocked, *server.options, "--per-prompt", 3)
    assert len(server.requests) == 1
    assert len(server.take_ids()) == len(generated(local_items(stocked))) == 3
    cambium = world.open(stocked)
    cambium.call("revise", item_id="k-queue", content=QUEUE.replace("midnight", "noon"))
    cambium.call("revise", item_id="k-cache", asks=["pictures are stale"])
    assert found(cambium, "gremlins") == []
    assert [row["id"] for row in cambium.call("review_promotions")["needs_asks"]] == ["k-queue"]
    enrich(stocked, *server.options)
    assert (server.take_ids(), found(cambium, "gremlins")) == (["k-queue"], ["k-queue"])
    enrich(stocked, *server.options, "--again")
    assert server.take_ids() == ["k-queue", "k-tokens"]

    assert enrich(stocked, "--remove", "--dry-run")[0]["items_by_store"]["local"] == 3
    assert enrich(stocked, "--remove")[0]["items_by_store"]["local"] == 3
    assert generated(local_items(stocked)) == {}
    assert (found(cambium, "gremlins trolls"), found(cambium, "pictures")) == ([], ["k-cache"])


def test_bad_asks_are_dropped_and_a_fruitless_item_is_not_paid_for_twice(stocked, server):
    bad = ["which thumbnail cache must I restart", f"is {SECRET} valid", "x" * 301, "what is this note about?", QUEUE]
    answers = {"k-queue": [*bad, "gremlins again?", "Gremlins again"], "k-cache": [], "k-tokens": []}
    server.reply = lambda prompt: "\n- ".join(
        ["", *next(asks for item_id, asks in answers.items() if item_id in prompt), "what is the capital of France"]
    )
    reply, _ = enrich(stocked, *server.options)
    assert generated(local_items(stocked)) == {"k-queue": ["gremlins again?"]}
    assert reply["dropped"] == {
        "fits_another_item": 1,
        "holds_a_secret": 1,
        "malformed": 1,
        "off_topic": 4,
        "copied": 1,
    }
    assert enrich(stocked, *server.options)[0]["left_out"] == {"tried_with_this_model": 2}
    server.reply = good_answer
    assert enrich(stocked, "--url", server.url, "--model", "larger")[0]["enriched"] == 2


def test_by_meaning_an_ask_needs_no_shared_word_to_be_kept_or_dropped(hybrid, stocked, server):
    asks = ["my task was not processed until tomorrow", "preview pictures have the wrong dimensions", "how to bake rye"]
    server.reply = lambda prompt: "\n".join(asks)
    enrich(stocked, *server.options, "--limit", 1)
    assert generated(local_items(stocked)) == {"k-cache": [asks[1]]}


@pytest.mark.parametrize("reply", [lambda prompt: "I cannot help.", lambda prompt: prompt, lambda prompt: (500, {})])
def test_with_nothing_usable_nothing_changes_and_little_is_sent(project, server, reply):
    write_local(project, [note(f"k-{number}", f"Ports:\n- service {number} is shut") for number in range(30)])
    before, server.reply = local_file(project).read_bytes(), reply
    assert "changed" in enrich(project, *server.options, code=1)[0]["error"]
    assert local_file(project).read_bytes() == before
    assert 0 < len(server.requests) < 30
    assert len(enrich(project, *server.options, "--dry-run")[0]["items"]) == 30


def test_batches_are_saved_on_the_way_and_an_edit_meanwhile_wins(world, stocked, server, monkeypatch):
    monkeypatch.setattr(running, "_BATCH", 1)
    cambium, saved = world.open(stocked), []

    def reply(prompt):
        saved.append(list(generated(local_items(stocked))))
        if QUEUE in prompt:
            cambium.call("revise", item_id="k-queue", content="The queue is gone.")
        return good_answer(prompt)

    server.reply = reply
    assert enrich(stocked, *server.options)[0]["enriched"] == 2
    assert saved == [[], ["k-cache"], ["k-cache"]]
    assert local_items(stocked)["k-queue"]["content"] == "The queue is gone."


@pytest.mark.parametrize(("name", "saved_at_once"), [("TERM", ["k-cache"]), ("KILL", [])])
def test_an_interrupted_run_keeps_what_it_had(world, stocked, server, name, saved_at_once):
    command = f"if grep -q thumbnail; then echo '- {ASKS['thumbnail cache'][0]}'; else kill -{name} $PPID; fi"
    assert world.cli(stocked, "enrich", "--command", command).returncode
    assert list(generated(local_items(stocked))) == saved_at_once
    enrich(stocked, *server.options)
    assert server.take_ids() == ["k-queue", "k-tokens"]
    assert local_items(stocked)["k-cache"]["generated_asks"]["asks"] == ["trolls look blurry"]


def test_one_run_at_a_time_and_a_damaged_worklog_is_no_obstacle(project, server):
    write_local(project, [note("k-cache", CACHE)])
    with locked(project / ".cambium/index/enrich.lock"):
        assert "Another" in enrich(project, *server.options, code=1)[0]["error"]
    (project / ".cambium/index/enrich.json").write_bytes(b'{"k-cache": \xff')
    assert enrich(project, *server.options)[0]["enriched"] == 1


def test_bad_usage_is_refused_before_anything_is_read(stocked, server):
    for options in (
        [],
        ["--url", server.url],
        ["--url", "localhost:11434", "--model", "tiny"],
        ["--command", " "],
        ["--command", "cat", "--agent", "claude"],
        ["--agent", "cursor"],
        ["--remove", "--limit", 1],
        [*server.options, "--limit", 0],
    ):
        enrich(stocked, *options, code=2)
    assert server.requests == []


def test_what_is_sent_is_masked(project, server):
    page = "# Rollback\n\nRun `shipit undo` with MYSQL_PWD=h7Qp2xLm set, and tell ann.lee@acme.com.\n"
    commit(project, {"cambium.toml": TOML, "docs/deploy.md": page})
    write_local(project, [note("k-cache", CACHE, why="ann.lee@acme.com saw it")])
    enrich(project, *server.options)
    sent = str(server.requests)
    assert (len(server.requests), "h7Qp2xLm" in sent, "ann.lee" in sent) == (2, False, False)
