"""This describes each client: how to find it, where it keeps its config, and what its events are called."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cambium.agents.configs.client_file import ClientFile, Config, Entry
from cambium.agents.configs.entries import Hooks, Server
from cambium.agents.launch import JUDGE_PREFIX, Launch
from cambium.agents.targets import ClientName, Event, Kind
from cambium.config.settings import NAMES

_HOOK_SECONDS = 15  # a hook keeps a shorter limit of its own
_CAPTURE = "mcp__.*cambium.*__capture"  # a plugin's server has a longer name
# What git and gh need to reach a remote.
_GIT_VARIABLES = """SSH_AUTH_SOCK SSH_ASKPASS GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS GIT_CONFIG_GLOBAL GIT_SSL_CAINFO
GH_TOKEN GITHUB_TOKEN GH_HOST XDG_CONFIG_HOME XDG_CACHE_HOME DBUS_SESSION_BUS_ADDRESS HTTPS_PROXY https_proxy NO_PROXY
no_proxy"""
_JUDGE_VARIABLES = [name for name in NAMES if name.startswith(JUDGE_PREFIX)]


class On(NamedTuple):
    event: Event
    kinds: tuple[Kind, ...]  # it is installed if any of these is wanted
    matcher: str = ""


_SHOWING: tuple[Kind, ...] = ("prompt", "failure", "file")  # these must hear of a compaction, to show things again
_START, _END = On("session-start", ("primer", *_SHOWING)), On("session-end", ("distill",))
_COMPACT = On("compact", _SHOWING)
_PROMPT, _STOP = On("prompt", ("prompt",)), On("stop", ("stop",))


def _done(tools: str = "") -> On:
    return On("tool", ("failure", "file", "stop"), tools)


def _failed(shell: str) -> On:
    return On("tool", ("failure", "stop"), shell)


@dataclass(frozen=True)
class Client:
    name: ClientName
    title: str
    programs: tuple[str, ...]
    folder: str  # its own, in a home or a project
    server_file: str
    hooks_file: str
    events: Mapping[str, On]
    next_step: str
    section: str = "mcpServers"
    server_fields: Config = field(default_factory=dict)
    forwarded: Mapping[str, str] = field(default_factory=dict)
    passed_on: tuple[str, ...] = ()
    is_editor: bool = False  # it may start a server in any folder, and lists hooks without groups
    takes_comments: bool = False
    of_user: bool = False  # its config is the user's, not a project's

    def is_here(self, environment: Mapping[str, str], project: Path) -> bool:
        on_path = any(shutil.which(program, path=environment.get("PATH")) for program in self.programs)
        folders = Path.home() / self.folder, self.root(environment, project) / ("" if self.of_user else self.folder)
        return on_path or any(folder.is_dir() for folder in folders)

    def root(self, environment: Mapping[str, str], project: Path) -> Path:
        return Path(environment.get("CODEX_HOME") or "~/.codex").expanduser().absolute() if self.of_user else project

    def files(self, root: Path, launch: Launch, without: Collection[str] | None) -> list[ClientFile]:
        """Return the files to edit. `without` names the kinds of hook to leave out; None leaves the hooks alone."""
        entries: dict[str, list[Entry]] = {self.server_file: [self.server(root, launch)]}
        if without is not None:
            entries.setdefault(self.hooks_file, []).append(self.hooks(launch, without))
        return [ClientFile(root / name, listed, self.takes_comments) for name, listed in entries.items()]

    def server(self, root: Path, launch: Launch) -> Server:
        place = {"CAMBIUM_REPO": "${workspaceFolder}" if launch.portable else str(root)} if self.is_editor else {}
        fields = self.server_fields | {"command": launch.server, "args": []}
        return Server(
            self.section, fields, launch.environment | launch.server_only | place, self.forwarded, self.passed_on
        )

    def hooks(self, launch: Launch, without: Collection[str]) -> Hooks:
        options = [] if self.name == "claude-code" else ["--client", self.name]
        options += [word for kind in sorted(set(without)) for word in ("--without", kind)]
        wanted = {
            # The ending keeps a session quiet on a machine where the program is missing.
            name: self._listed(f"{launch.hook(on.event, *options)} 2>/dev/null || true", on.matcher)
            for name, on in self.events.items()
            if set(on.kinds) - set(without)
        }
        return Hooks(wanted, {"version": 1} if self.is_editor else {})  # Copilot CLI reads VS Code's, and needs it

    def _listed(self, command: str, matcher: str) -> Config:
        hook: Config = {} if self.name == "cursor" else {"type": "command"}
        hook |= {"command": command, "timeout": _HOOK_SECONDS * (1000 if self.name == "gemini" else 1)}
        only = {"matcher": matcher} if matcher else {}
        return hook | only if self.is_editor else only | {"hooks": [hook]}


_CLAUDE_CODE = Client(
    "claude-code",
    "Claude Code",
    programs=("claude",),
    folder=".claude",
    server_file=".mcp.json",
    hooks_file=".claude/settings.json",
    events={
        "SessionStart": _START,
        "SessionEnd": _END,
        "UserPromptSubmit": _PROMPT,
        "PostToolUse": _done(f"Bash|Read|Edit|MultiEdit|Write|NotebookEdit|{_CAPTURE}"),
        "PostToolUseFailure": _failed("Bash"),
        "Stop": _STOP,
    },
    next_step="Restart Claude Code in this project, and approve the cambium server when it asks.",
)
_CURSOR = Client(
    "cursor",
    "Cursor",
    programs=("cursor", "cursor-agent"),
    folder=".cursor",
    server_file=".cursor/mcp.json",
    hooks_file=".cursor/hooks.json",
    events={
        "sessionStart": _START,
        "beforeSubmitPrompt": _PROMPT,
        "postToolUse": _done("Shell|Read|Write|Edit|.*capture"),
        "postToolUseFailure": _failed("Shell"),
        "stop": _STOP,
        "preCompact": _COMPACT,
    },
    next_step="Reload Cursor, and switch the cambium server on in its MCP settings.",
    forwarded={"SSH_AUTH_SOCK": "${env:SSH_AUTH_SOCK}"},
    is_editor=True,
    takes_comments=True,
)
_CODEX = Client(
    "codex",
    "Codex",
    programs=("codex",),
    folder=".codex",
    server_file="config.toml",
    hooks_file="hooks.json",
    events={
        "SessionStart": _START,
        "SessionEnd": _END,
        "UserPromptSubmit": _PROMPT,
        "PostToolUse": _done(f"Bash|apply_patch|{_CAPTURE}"),
        "Stop": _STOP,
    },
    next_step="Restart Codex, and trust the new hooks in /hooks. It serves the project that it is started in.",
    section="mcp_servers",
    passed_on=(*_GIT_VARIABLES.split(), *_JUDGE_VARIABLES),
    of_user=True,
)
_VSCODE = Client(
    "vscode",
    "VS Code",
    programs=("code", "code-insiders"),
    folder=".vscode",
    server_file=".vscode/mcp.json",
    hooks_file=".github/hooks/cambium.json",
    events={
        "SessionStart": _START,
        "UserPromptSubmit": _PROMPT,
        "PostToolUse": _done(),
        "Stop": _STOP,
        "PreCompact": _COMPACT,
        "SessionEnd": _END,
    },
    next_step="Reload VS Code, and trust the cambium server when it asks.",
    section="servers",
    server_fields={"type": "stdio"},
    is_editor=True,
    takes_comments=True,
)
_GEMINI = Client(
    "gemini",
    "Gemini CLI",
    programs=("gemini",),
    folder=".gemini",
    server_file=".gemini/settings.json",
    hooks_file=".gemini/settings.json",
    events={
        "SessionStart": _START,
        "SessionEnd": _END,
        "BeforeAgent": _PROMPT,
        "AfterTool": _done("run_shell_command|read_file|replace|write_file|mcp_cambium_capture"),
        "AfterAgent": _STOP,
        "PreCompress": _COMPACT._replace(matcher="manual"),  # it says "auto" at every turn, compressed or not
    },
    next_step="Restart Gemini CLI in this project, and trust the folder when it asks.",
    forwarded={"SSH_AUTH_SOCK": "$SSH_AUTH_SOCK"},
    takes_comments=True,
)
CLIENTS = {client.name: client for client in (_CLAUDE_CODE, _CURSOR, _CODEX, _VSCODE, _GEMINI)}
