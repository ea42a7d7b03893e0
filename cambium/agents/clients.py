"""Where each MCP client keeps its config, and what Cambium adds to it."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cambium.agents.client_file import ClientFile, Config
from cambium.agents.launch import Launch
from cambium.agents.targets import Event

_NAME = "cambium"
_HOOK_EVENTS: dict[str, Event] = {"SessionStart": "session-start", "SessionEnd": "session-end"}
_HOOK_SECONDS = 15
_OUR_HOOK = re.compile(r"\bcambium'? hook session-(start|end)( 2>/dev/null \|\| true)?$")
_Part = TypeVar("_Part", dict[str, Any], list[Any])


def claude_code_server(project: Path, launch: Launch) -> ClientFile:
    return _server_file(project / ".mcp.json", "mcpServers", launch.server, launch.environment)


def claude_code_hooks(project: Path, launch: Launch) -> ClientFile:
    return ClientFile(project / ".claude" / "settings.json", partial(_add_hooks, launch), _remove_hooks)


def cursor_server(project: Path, launch: Launch) -> ClientFile:
    # Cursor need not start a server in the project's folder.
    place = {"CAMBIUM_REPO": "${workspaceFolder}" if launch.portable else str(project)}
    return _server_file(project / ".cursor" / "mcp.json", "mcpServers", launch.server, launch.environment | place)


def codex_server(environment: Mapping[str, str], launch: Launch) -> ClientFile:
    folder = Path(environment.get("CODEX_HOME") or "~/.codex").expanduser().absolute()
    return _server_file(folder / "config.toml", "mcp_servers", launch.server, launch.environment)


def _server_file(path: Path, section: str, command: str, settings: dict[str, str]) -> ClientFile:
    def add(config: Config) -> None:
        entry = _part(_part(config, section, {}), _NAME, {})
        if "url" in entry:
            raise ValueError(f"it already has a remote server named {_NAME}, which must be renamed or removed first")
        entry.update(command=command, args=[])
        if settings:
            _part(entry, "env", {}).update(settings)

    def remove(config: Config, before: Config, after: Config) -> None:
        servers = config.get(section)
        entry = servers.get(_NAME) if isinstance(servers, dict) else None
        if not isinstance(entry, dict) or entry.get("command") != after[section][_NAME]["command"]:
            return  # it is gone, or is now the user's own
        if former := (before.get(section) or {}).get(_NAME):
            config[section][_NAME] = former
        else:
            del config[section][_NAME]
            _prune(config, section, before)

    return ClientFile(path, add, remove)


def _add_hooks(launch: Launch, config: Config) -> None:
    for name, event in _HOOK_EVENTS.items():
        # The ending keeps a session quiet on a machine where the program is missing.
        command = f"{launch.hook(event)} 2>/dev/null || true"
        groups = _part(_part(config, "hooks", {}), name, [])
        ours = [hook for group in groups for hook in _our_hooks(group)]
        for hook in ours:
            hook["command"] = command
        if not ours:
            groups.append({"hooks": [{"type": "command", "command": command, "timeout": _HOOK_SECONDS}]})


def _remove_hooks(config: Config, before: Config, after: Config) -> None:
    events = config.get("hooks")
    for name in _HOOK_EVENTS:
        groups = events.get(name) if isinstance(events, dict) else None
        if not isinstance(groups, list) or not any(map(_our_hooks, groups)):
            continue
        for group in list(filter(_our_hooks, groups)):
            ours = _our_hooks(group)
            group["hooks"] = [hook for hook in group["hooks"] if hook not in ours]
            if not group["hooks"]:
                groups.remove(group)
        _prune(config["hooks"], name, before.get("hooks") or {})
        _prune(config, "hooks", before)


def _our_hooks(group: object) -> list[Config]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    if not isinstance(hooks, list):
        return []
    return [hook for hook in hooks if isinstance(hook, dict) and _OUR_HOOK.search(str(hook.get("command")))]


def _part(parent: Config, key: str, empty: _Part) -> _Part:
    if parent.get(key) is None:
        parent[key] = empty
    part = parent[key]
    if not isinstance(part, type(empty)):
        raise ValueError(f"{key!r} must be {'a list' if isinstance(empty, list) else 'a table of names and values'}")
    return part


def _prune(parent: Config, key: str, before: Config) -> None:
    if not parent[key] and key not in before:
        del parent[key]
