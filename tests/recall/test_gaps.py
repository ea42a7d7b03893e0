import json
import subprocess
import sys

from cambium.recall.pipeline import filters, find
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.stores.line_log import LineLog
from tests.support.learning import PORT, TOKEN, capture, home_of
from tests.support.world import git


def ask(cambium, *queries):
    for query in queries:
        assert cambium.call("recall", query=query)["no_confident_match"]


def counts(cambium, **arguments):
    return [(gap["query"], gap["count"]) for gap in cambium.call("knowledge_gaps", **arguments)["gaps"]]


def test_gaps_come_most_asked_first_and_close_when_answered(cambium):
    ask(cambium, *["rotate vpn certificate"] * 2, "rotating the VPN certificates", *["lunch menu"] * 2, "parking")
    assert counts(cambium) == [("rotate vpn certificate", 3), ("lunch menu", 2), ("parking", 1)]
    capture(cambium, "Rotate the VPN certificate with make rotate.")
    assert counts(cambium, limit=1) == [("lunch menu", 2)]


def test_wordings_with_no_shared_word_are_one_gap(hybrid):
    cambium = hybrid.open(hybrid.project())
    wordings = ["the laptop will not turn on", "notebook computer does not power up", "kafka consumer lag alert"]
    ask(cambium, *wordings)
    found = cambium.call("knowledge_gaps")["gaps"]
    assert [set(gap["examples"]) for gap in found] == [set(wordings[:2]), {wordings[2]}]


def test_a_wrong_answer_is_a_gap_until_it_is_revised(cambium):
    item_id = capture(cambium, PORT)
    assert cambium.call("recall", query="staging database port")["results"]
    assert counts(cambium) == []
    cambium.call("feedback", query="staging database port", helpful=False)
    assert counts(cambium) == [("staging database port", 1)]
    cambium.call("revise", item_id=item_id, content="The staging database port is 6543.")
    assert counts(cambium) == []


def test_feedback_and_browsing_add_nothing_to_a_gap(world, cambium, clone):
    ask(cambium, "parking")
    cambium.call("feedback", query="parking", helpful=False)
    call = Call(Session(clone))
    world.cleanup.callback(call.session.close)
    find(call, "parking", 5, filters(call), explain=False, count=False)
    assert counts(cambium) == [("parking", 1)]


def test_the_log_can_be_switched_off(world, clone):
    cambium = world.open(clone, CAMBIUM_GAP_LOG="off")
    ask(cambium, "parking")
    reply = cambium.call("knowledge_gaps")
    assert (reply["gaps"], list(clone.glob(".cambium/gaps*"))) == ([], [])
    assert "CAMBIUM_GAP_LOG" in reply["warnings"][0]


def test_the_log_names_no_one_stays_out_of_git_and_shows_no_secret(cambium, clone):
    ask(cambium, f"why is {TOKEN} refused")
    assert "agent-a" not in (clone / ".cambium" / "gaps.jsonl").read_text(encoding="utf-8")
    assert git(clone, "status", "--porcelain") == ""
    assert counts(cambium) == []


def test_a_log_that_cannot_be_written_does_not_fail_a_recall(cambium, clone):
    (clone / ".cambium" / "gaps.jsonl").mkdir(parents=True)
    assert "gap log" in cambium.call("recall", query="parking")["warnings"][-1]


def test_a_line_cut_short_costs_only_itself(cambium, clone):
    ask(cambium, "parking")
    with (clone / ".cambium" / "gaps.jsonl").open("ab") as file:
        file.write(b'{"query": "lun\xc3')
    ask(cambium, "parking")
    assert counts(cambium) == [("parking", 2)]
    assert "1 damaged" in cambium.call("knowledge_gaps")["warnings"][0]


def test_processes_that_append_at_once_keep_the_newest_lines_within_the_bound(clone):
    script = (
        "import sys, pathlib; from cambium.config.home import Home; from cambium.stores.line_log import LineLog\n"
        "home, log = Home(pathlib.Path('.cambium'), 'billing'), LineLog('log', str, 2_000)\n"
        "print(flush=True); input()\n"
        "for number in range(150): log.append(home, f'{sys.argv[1]} {number:05}')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, name], cwd=clone, **pipes) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    entries, unreadable = LineLog("log", str, 2_000).read(home_of(clone))
    assert (len(entries), unreadable) == (250, 0)  # of 450 lines of 10 bytes, the oldest full file is gone
    for name in "abc":
        numbers = [int(entry[2:]) for entry in entries if entry[0] == name]
        assert numbers == list(range(150 - len(numbers), 150))


def test_a_gap_from_the_command_line_is_closed_over_mcp(world, clone):
    assert world.cli(clone, "recall", "cafe wifi hangs").returncode == 3
    server = world.serve(clone)
    assert counts(server) == [("cafe wifi hangs", 1)]
    item_id = capture(server, PORT)
    assert json.loads(world.cli(clone, "feedback", "cafe wifi hangs", "--item-id", item_id, "--json").stdout)[
        "ask_added"
    ]
    assert counts(server) == []
