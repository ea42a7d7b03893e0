"""The agents here are scripts that keep a copy of the home that they are given."""

import json
import os
import tomllib
from pathlib import Path

import pytest

from cambium.base.errors import CambiumError
from cambium.llm.agents import Agent
from tests.stores.rig import script

CODEX_CONFIG = """
developer_instructions = "private"
profile = "work"
[profiles.work]
model_provider = "mine"
[model_providers.mine]
base_url = "http://127.0.0.1:1/v1"
[mcp_servers.files]
command = "private"
"""
GEMINI_SETTINGS = """{ // how I sign in
  "security": {"auth": {"selectedType": "oauth-personal", "note": "https://example.com/*x*/"}},
  "context": {"includeDirectories": ["/private"]}
}"""


@pytest.fixture
def home(world, monkeypatch):
    for name in ("CODEX_HOME", "CODEX_API_KEY", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{world.folder}:{os.environ['PATH']}")
    monkeypatch.setenv("SEEN", str(world.folder / "seen"))
    for name, text in {
        ".codex/config.toml": CODEX_CONFIG,
        ".codex/auth.json": "login",
        ".codex/AGENTS.md": "private",
        ".gemini/settings.json": GEMINI_SETTINGS,
        ".gemini/oauth_creds.json": "login",
        ".gemini/GEMINI.md": "private",
    }.items():
        (Path.home() / name).parent.mkdir(exist_ok=True)
        (Path.home() / name).write_text(text, encoding="utf-8")
    return Path.home()


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text("utf-8") for path in folder.rglob("*") if path.is_file()}


def test_codex_gets_the_login_and_the_provider_and_no_tools_or_instructions(world, home):
    models = json.dumps({"models": [{"slug": "big", "tool_mode": "code_mode_only", "multi_agent_version": "v2"}]})
    script(
        world.folder / "codex",
        f"""[ "$1" = debug ] && echo '{models}' && exit
        cp -RL "$CODEX_HOME" "$SEEN"
        cd "$CODEX_HOME"; cat > history; echo renewed > new; mv new auth.json; echo Why?""",
    )
    before = contents(home)
    assert Agent("codex", "").answer("the prompt", 60) == "Why?\n"
    seen = contents(world.folder / "seen")
    config, [model] = tomllib.loads(seen["config.toml"]), json.loads(seen["models.json"])["models"]
    assert (seen["auth.json"], config["model_provider"], list(config["model_providers"])) == ("login", "mine", ["mine"])
    assert (config["agents"], model["tool_mode"], model["multi_agent_version"]) == ({"enabled": False}, None, None)
    assert Path(config["model_catalog_json"]).name == "models.json"
    assert "private" not in str(seen)
    assert contents(home) == before | {".codex/auth.json": "renewed\n"}

    (home / ".codex/config.toml").write_text('cli_auth_credentials_store = "keyring"', encoding="utf-8")
    with pytest.raises(CambiumError, match="keyring"):
        Agent("codex", "").answer("the prompt", 60)


def test_gemini_gets_the_login_and_no_instructions_and_keeps_no_prompt(world, home):
    script(world.folder / "gemini", 'cp -RL "$GEMINI_CLI_HOME" "$SEEN"; cat > "$GEMINI_CLI_HOME/.gemini/chat"; pwd')
    before = contents(home)
    assert not Path(Agent("gemini", "").answer("the prompt", 60).strip()).parent.exists()
    seen = contents(world.folder / "seen")
    auth = json.loads(seen[".gemini/settings.json"])["security"]["auth"]
    assert auth == {"selectedType": "oauth-personal", "note": "https://example.com/*x*/"}
    assert (seen[".gemini/oauth_creds.json"], "private" in str(seen), contents(home)) == ("login", False, before)
