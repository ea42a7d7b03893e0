"""The five clients' hooks, an upgrade, the plugin, and what `init` and `doctor` make of the clients."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

from cambium import __version__
from cambium.agents.clients import CLIENTS
from cambium.agents.configs.entries import Hooks
from tests.agents.conftest import SERVER, command, install, tree
from tests.support.world import BIN

ROOT = Path(__file__).parents[2]


def hooks_of(name, project):
    client = CLIENTS[name]
    return json.loads((client.root(os.environ, project) / client.hooks_file).read_bytes())


def doctor():
    code, report = command("doctor")
    return code, {check["check"]: check for check in report["checks"] if check["check"] in CLIENTS}


@pytest.fixture
def only_git(world, monkeypatch):
    """A PATH with none of the machine's clients on it."""
    (folder := world.folder / "bin").mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(folder))
    return folder


def test_each_client_gets_hooks_in_its_own_shape(project):
    for name in CLIENTS:
        install(name, portable=True)

    def hook(name, **fields):
        return {"command": f"cambium hook stop --client {name} 2>/dev/null || true", "timeout": 15} | fields

    assert hooks_of("codex", project)["hooks"]["Stop"] == [{"hooks": [hook("codex", type="command")]}]
    assert hooks_of("vscode", project)["hooks"]["Stop"] == [hook("vscode", type="command")]
    assert hooks_of("cursor", project)["hooks"]["stop"] == [hook("cursor")]
    assert hooks_of("cursor", project)["version"] == 1
    gemini = hooks_of("gemini", project)
    assert gemini["hooks"]["AfterAgent"] == [{"hooks": [hook("gemini", type="command", timeout=15_000)]}]
    assert "cambium" in gemini["mcpServers"]


def test_a_kind_that_is_left_out_loses_its_hook_and_the_users_own_stay(project):
    mine = {"version": 1, "hooks": {"stop": [{"command": "./notify"}]}}
    (project / ".cursor").mkdir()
    (project / ".cursor/hooks.json").write_text(json.dumps(mine), encoding="utf-8")
    install("cursor")
    assert command("install", "cursor", "--without", "stop", "--without", "failure")[0] == 0
    hooks = hooks_of("cursor", project)["hooks"]
    assert set(hooks) == {"stop", "sessionStart", "beforeSubmitPrompt", "postToolUse", "preCompact"}
    assert hooks["stop"] == mine["hooks"]["stop"]
    assert "--without failure --without stop" in hooks["postToolUse"][0]["command"]
    assert doctor()[1]["cursor"]["state"] == "ok"
    install("cursor", undo=True)
    assert hooks_of("cursor", project) == mine


def test_an_install_by_the_release_is_noticed_upgraded_in_place_and_undone_exactly(project, released):
    names = ("claude-code", "cursor", "codex")
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_bytes(b'{"model":   "large"}')
    before = tree(project)
    for name in names:
        released.printed(project, "install", name)
    released.kill(project)
    old = Hooks.found(hooks_of("claude-code", project))
    code, checks = doctor()
    name, missing = ("codex", "SessionEnd") if "UserPromptSubmit" in old else ("claude-code", "UserPromptSubmit")
    assert code == 0 and missing in checks[name]["detail"]
    assert checks[name]["remedy"] == f"Run `cambium install {name}`."
    assert [install(name)["status"] for name in names][1:] == ["installed"] * 2  # Claude Code's may be up to date
    new = Hooks.found(hooks_of("claude-code", project))
    assert len(new) == 6 and old.items() <= new.items()  # so the old commands are the ones that test_hooks.py runs
    assert {name: check["state"] for name, check in doctor()[1].items()} == dict.fromkeys(names, "ok")
    for name in names:
        install(name, undo=True)
    assert tree(project) == before and not (Path.home() / ".codex").exists()


def test_the_doctor_names_what_is_wrong_with_each_client(project, only_git):
    for name in ("claude-code", "cursor", "vscode"):
        install(name)
    install("gemini", portable=True)
    for path, old, new in [
        (".mcp.json", str(Path(SERVER).parent), "/moved"),
        (".cursor/mcp.json", str(project), "/another"),
        (".github/hooks/cambium.json", "]", ""),
    ]:
        Path(path).write_text(Path(path).read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    code, checks = doctor()
    assert (code, [check["state"] for check in checks.values()]) == (1, ["broken"] * 3 + ["warning"])
    causes = {"claude-code": "/moved/cambium-mcp", "cursor": "/another", "vscode": "cambium.json", "gemini": "PATH"}
    assert all(cause in checks[name]["detail"] for name, cause in causes.items())


def test_init_names_the_clients_that_it_finds_and_installs_only_when_told(project, only_git):
    (only_git / "gemini").symlink_to(only_git / "git")
    (Path.home() / ".codex").mkdir()
    (project / ".vscode").mkdir()
    (project / ".vscode/mcp.json").write_bytes(b"{")
    install("cursor", portable=True)
    before = tree(Path.home())
    reply = command("init")[1]
    assert reply["clients"] == {"installed": ["cursor"], "not_installed": ["codex", "vscode", "gemini"]}
    assert "cambium install gemini" in reply["next_step"] and tree(Path.home()) == before
    code, reply = command("init", "--yes")
    assert (code, reply["clients"]) == (0, {"installed": ["cursor", "codex", "gemini"], "not_installed": ["vscode"]})
    assert "mcp.json cannot be edited" in reply["warnings"][-1]
    assert hooks_of("codex", project) and before.items() <= tree(Path.home()).items()


def test_init_asks_at_a_terminal(project, only_git):
    (Path.home() / ".claude").mkdir()
    (Path.home() / ".cursor").mkdir()
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "r+b", buffering=0) as user, os.fdopen(terminal, "r+b", buffering=0):
        user.write(b"n\n\n")
        subprocess.run([BIN / "cambium", "init"], stdin=terminal, stdout=terminal, timeout=120, check=True)
    assert (project / ".cursor/hooks.json").exists() and not (project / ".mcp.json").exists()


def test_the_plugin_holds_what_a_portable_install_writes(project):
    def read(path):
        return json.loads(path.read_bytes())

    install("claude-code", portable=True)
    [offered] = read(ROOT / ".claude-plugin/marketplace.json")["plugins"]
    plugin = ROOT / offered["source"]
    assert read(plugin / "hooks/hooks.json") == hooks_of("claude-code", project)
    assert read(plugin / ".mcp.json") == read(project / ".mcp.json")
    manifest = read(plugin / ".claude-plugin/plugin.json")
    assert (manifest["name"], manifest["version"]) == (offered["name"], __version__)
