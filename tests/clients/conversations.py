"""The real clients each hold the scenario's conversation with a scripted model. Run this with `make clients`.

It records what each client sends to its hooks in events/, for the fast tests to replay.
"""

import json
import os
import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from cambium.notes import fingerprint
from tests.agents.conftest import wait_for_hooks
from tests.clients import scenario
from tests.clients.scripted_model import ScriptedModel, ToolCall
from tests.support.world import BIN, local_items

PACKAGES = Path(os.environ["CLIENTS"]).absolute() / "node_modules"
KEY = "made-up-key"
RECORDER = """#!/bin/sh
event=$(cat)
printf '%s\\t%s\\n' "$*" "$(printf %s "$event" | tr -d '\\n')" >> '{log}'
printf %s "$event" | exec '{program}' "$@"
"""
CODEX_CONFIG = """model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features = {{apps = false, plugins = false, daemon_auto_start = false}}

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")


def claude_code(url, home):
    write(home / ".claude/settings.json", {"enableAllProjectMcpServers": True})
    program = ["node", PACKAGES / "@anthropic-ai/claude-code/cli-wrapper.cjs"]
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1", "DISABLE_TELEMETRY": "1"}
    command = [*program, "-p", scenario.PROMPT, "--allowedTools", "Bash,Read,mcp__cambium"]
    return command, {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, **quiet}


def codex(url, home):
    write(home / ".codex/config.toml", CODEX_CONFIG.format(url=url))
    options = ["--sandbox", "danger-full-access", "--dangerously-bypass-hook-trust"]  # for our own scripts and hooks
    return [PACKAGES / ".bin/codex", "exec", *options, scenario.PROMPT], {"SCRIPTED_KEY": KEY}


def gemini(url, home):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "tools": {"useRipgrep": False},  # it would download that
    }
    write(home / ".gemini/settings.json", settings)
    command = [PACKAGES / ".bin/gemini", "--yolo", "--model", "gemini-2.5-flash", "-p", scenario.PROMPT]
    return command, {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"}


def copilot(url, home):
    server = {"type": "local", "command": "cambium-mcp", "args": [], "tools": ["*"]}
    write(home / ".copilot/mcp-config.json", {"mcpServers": {"cambium": server}})
    settings = {"OFFLINE": "true", "AUTO_UPDATE": "false", "ALLOW_ALL": "true", "MODEL": "scripted"}
    settings |= {"PROVIDER_BASE_URL": f"{url}/v1", "PROVIDER_API_KEY": KEY}
    command = [PACKAGES / ".bin/copilot", "-p", scenario.PROMPT]
    return command, {f"COPILOT_{name}": value for name, value in settings.items()}


# For each client: the target of `cambium install`, how to start it, and its calls of a shell, a reader and our tools.
CLIENTS = {
    "claude-code": (
        "claude-code",
        claude_code,
        lambda line: ToolCall("Bash", {"command": line}),
        lambda path: ToolCall("Read", {"file_path": path}),
        lambda name, arguments: ToolCall(f"mcp__cambium__{name}", arguments),
    ),
    "codex": (
        "codex",
        codex,
        lambda line: ToolCall("exec_command", {"cmd": line}),
        lambda path: ToolCall("exec_command", {"cmd": f"cat {Path(path).name}"}),
        lambda name, arguments: ToolCall(name, arguments, "mcp__cambium"),
    ),
    "gemini": (
        "gemini",
        gemini,
        lambda line: ToolCall("run_shell_command", {"command": line}),
        lambda path: ToolCall("read_file", {"file_path": path}),
        lambda name, arguments: ToolCall(f"mcp_cambium_{name}", arguments),
    ),
    "copilot": (
        "vscode",
        copilot,
        lambda line: ToolCall("bash", {"command": line, "description": "Run it"}),
        lambda path: ToolCall("view", {"path": path}),
        lambda name, arguments: ToolCall(f"cambium-{name}", arguments),
    ),
}


@pytest.mark.parametrize("name", CLIENTS)
def test_a_whole_conversation(name, hybrid, project):
    world, home = hybrid, Path.home()
    target, start, shell, read, ours = CLIENTS[name]
    make = {"shell": shell, "read": lambda path: read(str(project / path)), "stop": str}
    steps = scenario.STEPS[2:]
    model = ScriptedModel([make[kind](given) if kind in make else ours(kind, given) for kind, given, _ in steps])
    world.cleanup.callback(model.close)
    command, settings = start(model.url, home)
    scenario.set_up(world, project).close()
    # Clients pass on few variables, so the shared models are named in the config file.
    write(home / ".cambium/config.json", {"CAMBIUM_CACHE_DIR": os.environ["CAMBIUM_CACHE_DIR"]})
    installed = world.cli(project, "install", target, "--portable")
    assert installed.returncode == 0, installed.stderr

    log, programs = world.folder / "events", world.folder / "bin"
    write(programs / "cambium", RECORDER.format(log=log, program=BIN / "cambium"))
    (programs / "cambium").chmod(0o755)
    (world.folder / "tmp").mkdir()
    path = os.pathsep.join(map(str, (programs, BIN, Path(shutil.which("node")).parent, os.defpath)))
    settings |= {"HOME": str(home), "PATH": path, "TMPDIR": str(world.folder / "tmp"), "CAMBIUM_HOOK_SECONDS": "14"}
    settings |= {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        command, cwd=project, env=settings, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )
    wait_for_hooks(project)
    write(world.folder / "requests.json", model.requests)
    assert (done.returncode, model.refused) == (0, []), done.stdout + done.stderr
    record(name, log, world.folder, project)

    assert len(model.requests) == len(steps), done.stdout + done.stderr
    read_by_model = [json.dumps({**request, "tools": ""}) for request in model.requests]
    assert all(text in read_by_model[0] for _, _, text in scenario.STEPS[:2])
    assert read_by_model[0].count("cambium-notes") == 2  # the prompt's one frame
    for (_, given, text), (before, after) in zip(steps, pairwise(read_by_model), strict=False):
        mark = text or "cambium-notes"
        assert (after.count(mark) > before.count(mark)) == bool(text), given
    [lesson] = [item for item in local_items(project).values() if item["content"] == scenario.LESSON]
    assert lesson[fingerprint.FIELD] == [fingerprint.of(scenario.MIGRATION_ERROR).general]
    assert (project / ".cambium/hooks/session-end.json").exists()


def record(name, log, folder, project):
    """Save the hooks' arguments and input, without the paths and ids of this run."""
    text = log.read_text(encoding="utf-8").replace(str(project), "/project").replace(str(folder), "")
    for pattern, steady in {
        r'(?<=transcript_path":")[^"]*': "/transcript",
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "one-id",
        r"\bk-[0-9a-f]{8}": "k-00000000",
        r'(?<=duration_ms":)\d+': "1",
        r"(?<=PGID: )\d+": "1",
        r'(?<="model":")[^"]*': "scripted",
    }.items():
        text = re.sub(pattern, steady, text)
    rows = (line.split("\t", 1) for line in text.splitlines())
    events = (json.dumps({"arguments": words.split()[1:], "input": json.loads(sent)}) for words, sent in rows)
    write(scenario.EVENTS / f"{name}.jsonl", "".join(f"{event}\n" for event in events))
