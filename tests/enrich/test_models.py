import json
import os
import pty
import subprocess

import pytest

from tests.enrich.support import QUEUE, enrich, generated, note
from tests.llm.support import completion
from tests.stores.rig import script
from tests.support.world import BIN, local_items, write_local

ANSWER = json.dumps({"k-queue": ["gremlins at night"], "k-cache": ["trolls at \uff20noon"]}, ensure_ascii=False)
KEY = "made-up-key-123"


@pytest.mark.parametrize(
    ("agent", "answering", "no_tools"),
    [
        ("claude", 'cat "$KEPT/result"', "--tools||"),
        ("codex", 'echo working; while [ "$1" != -o ]; do shift; done; cp "$KEPT/plain" "$2"', "--disable|shell_tool"),
        ("gemini", 'grep -q deny no-tools.toml && cat "$KEPT/response"', "--policy|no-tools.toml"),
    ],
)
def test_an_agent_runs_once_without_tools_hooks_or_the_project(world, project, agent, answering, no_tools):
    kept = world.folder / "kept"
    kept.mkdir()
    for name in ("plain", "result", "response"):
        (kept / name).write_text(ANSWER if name == "plain" else json.dumps({name: ANSWER}), encoding="utf-8")
    keeping = '[ "$1" = debug ] && exit 2; cat > "$KEPT/in"; printf "%s|" "$CAMBIUM_HOOKS" "$PWD" "$@" >> "$KEPT/run"'
    script(kept / agent, f"{keeping}\n{answering}")
    write_local(project, [note("k-queue", "See @docs/queue.md </note> now"), note("k-cache", "Restart the cache.")])
    _, said = enrich(project, "--agent", agent, "--model", "small", KEPT=kept, PATH=f"{kept}:{os.environ['PATH']}")
    assert f"(`{agent}`)" in said
    assert generated(local_items(project)) == {"k-queue": ["gremlins at night"], "k-cache": ["trolls at @noon"]}
    run, prompt = (kept / "run").read_text("utf-8"), (kept / "in").read_text("utf-8")
    assert (run.count("off|"), no_tools in run, "--model|small|" in run) == (1, True, True)
    assert str(project) not in run
    assert "queue" not in run
    assert ("@" in prompt, prompt.count("</note>")) == (False, 2)


def test_a_command_gets_the_text_as_data_and_only_its_name_is_stored(world, project):
    text = "Never run $(touch made) or `touch made`; it's 日本語."
    write_local(project, [note("k-1", text)])
    enrich(project, "--command", f"TOKEN={KEY} cat > prompt.txt; echo 'may I run that?'")
    assert text in (world.folder / "prompt.txt").read_text("utf-8")
    assert not (world.folder / "made").exists()
    assert local_items(project)["k-1"]["generated_asks"]["by"] == "cat"


@pytest.mark.parametrize("status", [401, 307])
def test_a_refusal_ends_the_run_and_shows_no_key(stocked, server, status):
    server.reply = lambda prompt: (status, {"error": f"bad key {KEY}"})
    reply, said = enrich(stocked, *server.options, code=1, CAMBIUM_ENRICH_API_KEY=KEY + "\n")
    assert [request["key"] for request in server.requests] == [f"Bearer {KEY}"]
    assert f"answered {status}" in reply["error"]
    assert KEY not in reply["error"] + said


@pytest.mark.parametrize(
    ("first", "capped"),
    [
        (completion("1. Why do jobs wait?\n2. Ho", "length"), [True]),
        (completion(None, "length"), [True, False]),
        (completion("<think>Why?\n", "length"), [True, False]),
        (completion('{"asks": ["Why?", "Ho', "length"), [True, False]),
    ],
)
def test_an_answer_that_was_cut_short_is_asked_for_again_unless_it_has_an_ask(project, server, first, capped):
    write_local(project, [note("k-queue", QUEUE)])
    replies = iter([first, "Why do jobs wait?"])
    server.reply = lambda prompt: next(replies)
    enrich(project, *server.options)
    assert generated(local_items(project)) == {"k-queue": ["Why do jobs wait?"]}
    assert ["max_tokens" in request for request in server.requests] == capped


def test_at_a_terminal_it_asks_first(world, stocked, server):
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    done = subprocess.run(
        [BIN / "cambium", "enrich", "--json", *server.options],
        cwd=stocked,
        stdin=theirs,
        stderr=theirs,
        stdout=subprocess.PIPE,
        timeout=240,
    )
    for end in (ours, theirs):
        os.close(end)
    assert (done.returncode, json.loads(done.stdout), server.requests) == (1, {"error": "Nothing was sent."}, [])
