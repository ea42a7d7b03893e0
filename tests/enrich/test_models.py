import json
import os
import pty
import subprocess

import psutil
import pytest

from cambium.base.errors import CambiumError
from cambium.llm.model import NoAnswer
from cambium.llm.programs import Command
from cambium.llm.server import Server
from tests.enrich.support import completion, enrich, generated, note
from tests.stores.rig import script, wait_until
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
    script(kept / agent, f'cat > "$KEPT/in"; printf "%s|" "$CAMBIUM_HOOKS" "$PWD" "$@" >> "$KEPT/run"\n{answering}')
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


def test_a_failing_command_says_why_and_leaves_no_process(tmp_path):
    with pytest.raises(NoAnswer, match="status 3: out of credit"):
        Command("echo out of credit >&2; exit 3", 60).answer("")
    with pytest.raises(CambiumError, match="not found") as missing:
        Command("no-such-model-program", 60).answer("")
    assert not isinstance(missing.value, NoAnswer)
    with pytest.raises(NoAnswer, match="no answer in"):
        Command("sleep 60", 0.1).answer("")
    with pytest.raises(NoAnswer, match="wrote over"):
        Command(f"sleep 60 & echo $! > {tmp_path}/pid; head -c 2000000 /dev/zero; wait", 60).answer("")
    child = int((tmp_path / "pid").read_text("utf-8"))
    wait_until(lambda: _has_ended(child))


def _has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_server_is_found_from_any_of_its_addresses_and_gets_only_its_own_key(server, monkeypatch):
    server.reply = lambda prompt: "Why?"
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("HTTP_PROXY", f"{server.url}/proxy")
    monkeypatch.setenv("NO_PROXY", "")
    for path in ("", "/", "/v1/", "/v1/chat/completions"):
        assert Server(server.url + path, "tiny", 60).answer("") == "Why?"
    assert {(request["path"], request["key"]) for request in server.requests} == {("/v1/chat/completions", None)}


@pytest.mark.parametrize("status", [401, 307])
def test_a_refusal_ends_the_run_and_shows_no_key(stocked, server, status):
    server.reply = lambda prompt: (status, {"error": f"bad key {KEY}"})
    reply, said = enrich(stocked, *server.options, code=1, CAMBIUM_ENRICH_API_KEY=KEY + "\n")
    assert [request["key"] for request in server.requests] == [f"Bearer {KEY}"]
    assert f"answered {status}" in reply["error"]
    assert KEY not in reply["error"] + said
    assert KEY not in Server(server.url.replace("//", f"//me:{KEY}@") + f"?key={KEY}", "tiny", 60).destination


def test_the_request_adapts_to_the_model(server):
    def asked(*replies):
        waiting, server.requests = iter(replies), []
        server.reply = lambda prompt: next(waiting)
        return Server(server.url, "tiny", 60).answer(""), ["max_tokens" in request for request in server.requests]

    assert asked(completion("1. Why?\n2. Ho", "length")) == ("1. Why?", [True])
    assert asked(completion(None, "length"), "Why?") == ("Why?", [True, False])
    assert asked(completion("<think>Why?", "length"), "Why?") == ("Why?", [True, False])
    assert asked((400, {"error": "max_tokens is not supported"}), "Why?") == ("Why?", [True, False])
    assert asked((429, {}), (503, {}), completion([{"type": "text", "text": "Why?"}])) == ("Why?", [True] * 3)
    assert asked(completion('{"asks": ["Why?", "Ho', "length"), "Why?") == ("Why?", [True, False])
    with pytest.raises(NoAnswer, match="no chat completion"):
        asked((200, ["models"]))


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
