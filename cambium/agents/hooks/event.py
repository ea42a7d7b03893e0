"""This reads an event as each client sends it, and writes an answer as each client takes it."""
# ruff: noqa: PTH100, PTH118

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from cambium.agents.targets import ClientName, Event

_PROJECT_VARIABLES = {
    "claude-code": "CLAUDE_PROJECT_DIR",
    "cursor": "CURSOR_PROJECT_DIR",
    "gemini": "GEMINI_PROJECT_DIR",
}
_EVENT_NAMES = {"session-start": "SessionStart", "prompt": "UserPromptSubmit", "tool": "PostToolUse", "stop": "Stop"}
_GEMINI_EVENT_NAMES = _EVENT_NAMES | {"prompt": "BeforeAgent", "tool": "AfterTool"}

# Clients put these before the user's words. Gemini's holds our primer, and Claude Code sends a task's end as a prompt.
_PREAMBLE = (
    r"(?s)^(?:<(hook_context|session_context|system[-_]reminder|task-notification|ide_\w+|cambium-\w+)>.*?</\1>\s*)*"
    r"(?:/[\w:-]+(?:\s+|$))?"
)
_ATTACHED = "\n--- Content from referenced files ---"  # Gemini then adds the text of each @file


class HookEvent:
    def __init__(self, installed_for: ClientName, payload: Mapping[str, Any]) -> None:
        self.payload = payload
        self.client = _speaker(installed_for, payload)
        self.conversation = self.text("conversation_id", "session_id", "sessionId", "transcript_path")
        roots = payload.get("workspace_roots")
        root = str(roots[0]) if isinstance(roots, list) and roots else ""
        named = os.environ.get(_PROJECT_VARIABLES.get(self.client, ""))
        self.project = os.path.abspath(named or root or self.text("cwd") or os.curdir)
        self.cwd = os.path.join(self.project, self.text("cwd"))

    def text(self, *names: str) -> str:
        return first_text(self.payload, *names)

    @property
    def prompt(self) -> str:
        """These are the user's own words, without what the client put around them or a slash command's name."""
        prompt = self.text("prompt").partition(_ATTACHED)[0].strip()
        return re.sub(_PREAMBLE, "", prompt) if prompt.startswith(("<", "/")) else prompt

    @property
    def may_go_on(self) -> bool:
        """Tell whether the agent stopped by itself, and no hook has sent it back yet."""
        payload = self.payload
        sent_back = payload.get("stop_hook_active") or payload.get("loop_count")
        return not sent_back and payload.get("status", "completed") == "completed"

    def context(self, event: Event, text: str) -> str:
        """Return what to print so that the agent reads `text`."""
        if self.client == "cursor":
            return _line({"additional_context": text})
        if self.client == "claude-code" and event == "session-start":
            return text
        names = _GEMINI_EVENT_NAMES if self.client == "gemini" else _EVENT_NAMES
        name = self.text("hook_event_name", "hookEventName") or names[event]
        return self._specific(name, {"additionalContext": text})

    def one_more_turn(self, text: str) -> str:
        if self.client == "claude-code":  # it shows a block as an error, and context starts a turn too
            return self.context("stop", text)
        if self.client == "cursor":
            return _line({"followup_message": text})
        if self.client == "vscode":
            return self._specific("Stop", {"decision": "block", "reason": text})
        return _line({"decision": "deny" if self.client == "gemini" else "block", "reason": text})

    def _specific(self, name: str, fields: dict[str, str]) -> str:
        """Wrap an answer. Copilot CLI runs VS Code's hooks, and looks for the fields at the top level."""
        top = fields if self.client == "vscode" else {}
        return _line({**top, "hookSpecificOutput": {"hookEventName": name, **fields}})


def first_text(fields: Mapping[str, Any], *names: str) -> str:
    return next((value for name in names if (value := fields.get(name)) and isinstance(value, str)), "")


def _speaker(installed_for: ClientName, payload: Mapping[str, Any]) -> ClientName:
    """Tell which client sent an event. Cursor and VS Code also run Claude Code's hooks, with their own fields."""
    if "cursor_version" in payload or "workspace_roots" in payload:
        return "cursor"
    if installed_for == "claude-code" and "timestamp" in payload and "permission_mode" not in payload:
        return "vscode"
    return installed_for


def _line(answer: object) -> str:
    return json.dumps(answer) + "\n"
