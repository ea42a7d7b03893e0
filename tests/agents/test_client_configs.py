import json
import os
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import StdioServerParameters
from typer.testing import CliRunner

from cambium.agents.configs import json_text
from cambium.cli.commands import app
from tests.agents.conftest import SERVER, install, tree
from tests.support.client import McpClient
from tests.support.world import git

CLIENTS = ("claude-code", "cursor", "codex", "vscode", "gemini")
OTHERS = (
    '{\n\t"zeta": 1.50,\n\t"mcpServers": {\n\t\t"db": {"command": "caf\\u00e9", "args": ["-é"]}\n\t},\n\t"a": []\n}\n'
)
CODEX = """\
# My settings
model = 'large'  # for now

[mcp_servers.db]
command = "db"
args = [
  "--fast", # important
]

# Trusted folders
[projects."/srv/a b"]
trust_level = "trusted"
"""
USED = dict.fromkeys(CLIENTS, OTHERS) | {"codex": CODEX, "vscode": OTHERS.replace("mcpServers", "servers")}


def config_path(client):
    paths = {"claude-code": ".mcp.json", "cursor": ".cursor/mcp.json", "codex": "~/.codex/config.toml"}
    paths |= {"vscode": ".vscode/mcp.json", "gemini": ".gemini/settings.json"}
    return Path(paths[client]).expanduser().absolute()


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def servers(client):
    text = config_path(client).read_text(encoding="utf-8-sig")
    if client == "codex":
        return tomllib.loads(text)["mcp_servers"]
    return json_text.parse(text, lenient=True)["servers" if client == "vscode" else "mcpServers"]


def only_adds_to(old, new):
    rest = iter(new)
    return all(character in rest for character in old)


def test_the_written_command_starts_a_configured_server(world, project, monkeypatch):
    monkeypatch.delenv("CAMBIUM_AGENT_ID")
    monkeypatch.setenv("CAMBIUM_CONFIG_FILE", "../my settings.json")
    assert [install(client)["status"] for client in CLIENTS] == ["installed"] * 5
    entries = {client: servers(client)["cambium"] for client in CLIENTS}
    entry = entries["cursor"]
    for client, other in entries.items():  # one start stands for all, which differ only in how they name the project
        named = {name: value for name, value in entry["env"].items() if name.startswith("CAMBIUM")}
        assert client in ("cursor", "vscode") or named.pop("CAMBIUM_REPO")
        assert (other["command"], other["args"]) == (SERVER, []) and named.items() <= other["env"].items()
    # The client passes on none of this shell's settings, and Cursor may start a server anywhere.
    folder = world.project("elsewhere")
    server = McpClient(StdioServerParameters(**entry | {"env": entry["env"] | {"PATH": os.defpath}}, cwd=folder))
    world.cleanup.callback(server.close)
    item = server.call("capture", content="Deploys need a backup first")["item"]
    server.close()
    assert (item["created_by"], item["project"]) == ("tester", project.name)


def test_what_git_needs_is_forwarded_beside_the_users_own_choices(project):
    written(config_path("codex"), '[mcp_servers.cambium]\ncommand = "old"\nenv_vars = ["MINE", "GH_TOKEN"]\n')
    written(config_path("cursor"), '{"mcpServers": {"cambium": {"env": {"SSH_AUTH_SOCK": "/my/agent"}}}}')
    for client in ("codex", "cursor", "gemini"):
        install(client)
    names = servers("codex")["cambium"]["env_vars"]
    assert names[:3] == ["MINE", "GH_TOKEN", "SSH_AUTH_SOCK"] and len(names) == len(set(names))
    assert servers("cursor")["cambium"]["env"]["SSH_AUTH_SOCK"] == "/my/agent"
    assert servers("gemini")["cambium"]["env"]["SSH_AUTH_SOCK"] == "$SSH_AUTH_SOCK"


def test_no_file_sets_a_judge_and_codex_is_told_its_variables_by_name(project, monkeypatch):
    monkeypatch.setenv("CAMBIUM_JUDGE_URL", "http://127.0.0.1:9/private-judge")
    monkeypatch.setenv("CAMBIUM_JUDGE_MODEL", "private-model")
    monkeypatch.setenv("CAMBIUM_JUDGE_API_KEY", "private-key")
    warned = {client: any("judge" in line for line in install(client)["warnings"]) for client in CLIENTS}
    install("git-hook")
    assert warned == dict.fromkeys(CLIENTS, True) | {"codex": False}
    assert not [path for path in Path.home().rglob("*") if path.is_file() and b"private-" in path.read_bytes()]
    assert {"CAMBIUM_JUDGE_URL", "CAMBIUM_JUDGE_API_KEY"} <= set(servers("codex")["cambium"]["env_vars"])


def test_the_smaller_tool_list_is_set_on_request_and_stays_until_it_is_unset(project):
    def after(*options):
        assert CliRunner().invoke(app, ["install", "claude-code", "--portable", *options]).exit_code == 0
        return servers("claude-code")["cambium"].get("env", {}).get("CAMBIUM_TOOLS")

    assert [after(), after("--tools", "everyday"), after(), after("--tools", "all")] == [
        None,
        "everyday",
        "everyday",
        "all",
    ]


COMMENTED = [
    '// Mine\n{\n  "servers": {\n    /* a, b */\n    "db": {"url": "http://a//b",}, // fast\n  },\n} // end\n',
    '{\n  "servers": {\n    "db": {} // fast\n    // "old": {}\n  }\n}',
    '{\r\n  "servers": { // none yet\r\n  }\r\n}\r\n',
    '{"servers": {"db": 1 /* one */, "web": 2 // two\n}}',
    "// Only a remark",
]


@pytest.mark.parametrize("text", COMMENTED)
def test_comments_stay_on_their_lines_through_install_upgrade_and_undo(project, monkeypatch, text):
    def remarks(text):
        return re.findall(r"// [^\r\n]*|/\*.*?\*/", text)

    path = written(config_path("vscode"), text)
    install("vscode")
    monkeypatch.setenv("CAMBIUM_MODEL", "fast")
    install("vscode")
    new = path.read_bytes().decode()
    assert servers("vscode")["cambium"]["env"]["CAMBIUM_MODEL"] == "fast" and only_adds_to(text, new)
    assert [line for line in new.splitlines() if "// fast" in line and "db" not in line] == []
    written(path, new + "\n// Later\n")
    install("vscode", undo=True)
    left = path.read_bytes().decode()
    assert json_text.parse(left, lenient=True) == json_text.parse(text, lenient=True)
    assert remarks(left) == [*remarks(text), "// Later"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_dry_run_shows_the_change_and_writes_nothing(project, client):
    written(config_path(client), USED[client])
    before = tree(Path.home())
    reply = install(client, dry_run=True)
    assert (reply["status"], reply["files"][0]["action"]) == ("dry_run", "update")
    assert SERVER in reply["files"][0]["diff"]
    assert tree(Path.home()) == before
    assert not list(Path.home().rglob(".cambium"))


@pytest.mark.parametrize("client", CLIENTS)
def test_undo_removes_the_files_and_folders_that_install_made(project, client):
    install(client)
    assert install(client, undo=True)["status"] == "removed"
    assert tree(project) == {}
    assert not (Path.home() / ".codex").exists()
    assert install(client, undo=True)["status"] == "unchanged"


SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "mixed endings": lambda text: text.replace("\n", "\r\n", 1),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "empty": lambda text: "",
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("client", ["cursor", "codex"])
def test_install_only_adds_is_idempotent_and_is_undone_exactly(project, client, form):
    old = SAVED_AS[form](USED[client])
    path = written(config_path(client), old)
    install(client)
    new = path.read_bytes().decode()
    assert servers(client)["cambium"]["command"] == SERVER
    assert only_adds_to(old, new)
    assert form != "crlf" or new.count("\n") == new.count("\r\n")
    assert install(client)["status"] == "unchanged"
    assert path.read_bytes().decode() == new
    install(client, undo=True)
    assert path.read_bytes().decode() == old


def test_a_new_entry_is_indented_like_its_neighbours(project):
    path = written(config_path("claude-code"), OTHERS)
    install("claude-code", portable=True)
    entry = ',\n\t\t"cambium": {\n\t\t\t"command": "cambium-mcp",\n\t\t\t"args": []\n\t\t}'
    assert path.read_text(encoding="utf-8") == OTHERS.replace('["-é"]}', '["-é"]}' + entry)


def test_a_portable_install_names_nothing_of_this_machine(world, project):
    for client in ("claude-code", "cursor", "vscode", "gemini"):
        install(client, portable=True)
    texts = [
        path.read_text(encoding="utf-8") for path in project.rglob("*.json") if not {".cambium", ".git"} & {*path.parts}
    ]
    assert len(texts) == 7
    assert not [
        text for text in texts if str(Path(SERVER).parent) in text or str(world.folder) in text or "agent-a" in text
    ]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_linked_private_file_stays_linked_and_private(project, client):
    real = written(Path.home() / "dotfiles" / "config", USED[client])
    real.chmod(0o600)
    path = config_path(client)
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(real)
    install(client)
    assert "cambium" in servers(client)
    assert path.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert next(Path.home().rglob("installs")).stat().st_mode & 0o077 == 0
    install(client, undo=True)
    assert path.is_symlink() and real.read_text(encoding="utf-8") == USED[client]


@pytest.mark.parametrize("client", CLIENTS)
def test_undo_keeps_what_the_user_changed_meanwhile(project, client):
    def edited(text):
        return text + "\n# Mine\n[tui]\nquiet = true\n" if client == "codex" else text.replace("1.50", "2.50")

    path = written(config_path(client), USED[client])
    install(client)
    written(path, edited(path.read_text(encoding="utf-8")))
    install(client, undo=True)
    assert path.read_text(encoding="utf-8") == edited(USED[client])


FORMER = {
    "cursor": '{"mcpServers":{"cambium":{"command":"uvx","args":["cambium-mcp"],"env":{"CAMBIUM_ORG_PR":"1"}}},"n":1}',
    "codex": 'n = 1\n[mcp_servers.cambium]\ncommand = "uvx" # old\nargs = ["old"]\nenv = {CAMBIUM_ORG_PR = "1"}\n',
}


@pytest.mark.parametrize("client", FORMER)
def test_a_former_entry_keeps_its_settings_and_comes_back(project, monkeypatch, client):
    path = written(config_path(client), FORMER[client])
    former = servers(client)
    install(client)
    monkeypatch.setenv("CAMBIUM_MODEL", "fast")
    install(client)
    entry = servers(client)["cambium"]
    assert (entry["command"], entry["args"]) == (SERVER, [])
    assert (entry["env"]["CAMBIUM_ORG_PR"], entry["env"]["CAMBIUM_MODEL"]) == ("1", "fast")
    written(path, path.read_text(encoding="utf-8") + "\n")
    install(client, undo=True)
    assert install(client, undo=True)["status"] == "unchanged"
    assert servers(client) == former


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { db = { command = "db" } } # inline\n',
        'mcp_servers.db.command = "db" # dotted\n',
        '[mcp_servers]\ndb = { command = "db" } # bare\n',
        '[mcp_servers.db]\ncommand = "db"\n[tui]\nquiet = true # apart\n[mcp_servers.web]\ncommand = "web"\n',
        'text = """\n[not.a.table]\n"""\n[mcp_servers.db]\ncommand = "db"\n[[list]]\n[list.part]\n[empty]\n',
    ],
)
def test_every_way_to_write_a_toml_table_is_edited(project, monkeypatch, text):
    path = written(config_path("codex"), text)
    install("codex")
    monkeypatch.setenv("CAMBIUM_MODEL", "fast")
    assert install("codex")["status"] == "installed"
    assert servers("codex")["cambium"]["env"]["CAMBIUM_MODEL"] == "fast"
    assert only_adds_to(text, path.read_text(encoding="utf-8"))
    written(path, path.read_text(encoding="utf-8") + "# Later\n")
    install("codex", undo=True)
    assert path.read_text(encoding="utf-8").split() == (text + "# Later\n").split()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (".mcp.json", '{"mcpServers": {', "line 1"),
        (".mcp.json", '{\n// mine\n"a": 1}', "no comment (line 2"),
        (".mcp.json", '{"a": 1,}', "no comma"),
        (".mcp.json", "[]", "one JSON object"),
        (".mcp.json", '{"a": 1, "a": 2}', "twice"),
        (".mcp.json", '{"mcpServers": []}', "'mcpServers' must be"),
        (".mcp.json", '{"mcpServers": {"cambium": {"url": "https://kb.example/mcp"}}}', "remote server"),
        (".mcp.json", "{}".encode("utf-16"), "UTF-8"),
        (".claude/settings.json", '{"hooks": {"SessionEnd": {}}}', "'SessionEnd' must be a list"),
        ("~/.codex/config.toml", "model = \n", "line 1"),
    ],
)
def test_a_file_that_cannot_be_edited_is_refused_and_no_file_changes(project, name, text, cause):
    path = written(Path(name).expanduser().absolute(), text)
    before = tree(Path.home())
    error = install("codex" if path.suffix == ".toml" else "claude-code")["error"]
    assert str(path) in error and cause in error
    assert tree(Path.home()) == before


def test_claude_codes_own_hooks_stay_and_ours_are_never_doubled(project, monkeypatch):
    mine = {"matcher": "startup", "hooks": [{"type": "command", "command": "echo hello"}]}
    path = written(project / ".claude/settings.json", json.dumps({"hooks": {"SessionStart": [mine]}}, indent=4))
    old = path.read_bytes()
    install("claude-code")
    monkeypatch.setenv("CAMBIUM_PROMOTE_RECALLS", "5")
    install("claude-code")
    hooks = json.loads(path.read_bytes())["hooks"]
    assert [len(groups) for groups in hooks.values()] == [2, 1, 1, 1, 1, 1] and hooks["SessionStart"][0] == mine
    path.write_bytes(path.read_bytes() + b"\n")
    install("claude-code", undo=True)
    assert path.read_bytes() == old + b"\n"


def test_hooks_can_be_left_out(project):
    install("claude-code", hooks=False)
    assert list(tree(project)) == [".mcp.json"]


def test_undo_works_in_a_clone_that_was_moved(project, monkeypatch):
    written(config_path("claude-code"), OTHERS)
    install("claude-code")
    monkeypatch.chdir(project.rename(project.with_name("moved")))
    install("claude-code", undo=True)
    assert config_path("claude-code").read_text(encoding="utf-8") == OTHERS
    assert not Path(".claude/settings.json").exists()


def test_files_go_to_the_top_of_the_worktree_and_never_to_another_project(project, monkeypatch):
    git(project, "commit", "--allow-empty", "-m", "Start")
    git(project, "worktree", "add", "../linked")
    (inside := Path.home() / "linked" / "src").mkdir()
    monkeypatch.chdir(inside)
    install("cursor")
    assert (inside.parent / ".cursor/mcp.json").exists()
    monkeypatch.chdir(Path.home())
    assert "not in a git clone" in install("cursor")["error"]
    assert tree(project) == {}


def test_codex_home_is_honoured(project, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(Path.home() / "other"))
    install("codex")
    assert (Path.home() / "other/config.toml").exists() and not config_path("codex").exists()


def test_the_command_prints_a_diff_without_the_neighbours_keys(project):
    written(config_path("codex"), '[mcp_servers.db]\nkey = "hush"\n')
    done = CliRunner().invoke(app, ["install", "codex", "--dry-run"])
    assert done.exit_code == 0
    assert "+[mcp_servers.cambium]" in done.stdout and "hush" not in done.stdout


KEYS = st.sampled_from(["a", "b", "", '"}é,'])
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)
OBJECTS = st.dictionaries(KEYS, VALUES)


@given(OBJECTS, OBJECTS, st.sampled_from([None, 0, 4, "\t"]), st.sampled_from([(",", ":"), (" , ", " : ")]))
def test_a_rewritten_json_text_has_the_new_value(old, new, indent, separators):
    text = json.dumps(old, indent=indent, separators=separators)
    assert json.loads(json_text.rewrite(text, new)) == new
    assert json_text.rewrite(text, old) == text


@given(OBJECTS, OBJECTS)
def test_a_rewritten_text_with_comments_has_the_new_value_and_its_outer_comments(old, new):
    lines = json.dumps(old, indent=1).split("\n")
    text = "".join(f"{line} // note {number};\n" for number, line in enumerate(lines))
    rewritten = json_text.rewrite(text, new)
    assert json_text.parse(rewritten, lenient=True) == new
    outer = [number for number, line in enumerate(lines) if re.match(r" ?\S", line) and line[-1] not in "[{"]
    assert all(f"note {number};" in rewritten for number in [0, *outer])
