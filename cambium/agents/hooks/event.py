"""An event as each client sends it, and an answer as each client takes it."""
# ruff: noqa: PTH100, PTH118

import json
import os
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
    def may_go_on(self) -> bool:
        """At a stop: whether the agent finished by itself, and no hook has sent it back yet."""
        payload = self.payload
        sent_back = payload.get("stop_hook_active") or payload.get("loop_count")
        return not sent_back and payload.get("status", "completed") == "completed"

    def context(self, event: Event, text: str) -> str:
        """What to print so that the agent reads `text`."""
        if self.client == "cursor":
            return _line({"additional_context": text})
        if self.client == "claude-code" and event == "session-start":
            return text
        names = _GEMINI_EVENT_NAMES if self.client == "gemini" else _EVENT_NAMES
        name = self.text("hook_event_name", "hookEventName") or names[event]
        return _line({"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}})

    def one_more_turn(self, text: str) -> str:
        if self.client == "claude-code":  # it shows a block as an error, and context starts a turn too
            return self.context("stop", text)
        if self.client == "cursor":
            return _line({"followup_message": text})
        if self.client == "vscode":
            return _line({"hookSpecificOutput": {"hookEventName": "Stop", "decision": "block", "reason": text}})
        return _line({"decision": "deny" if self.client == "gemini" else "block", "reason": text})


def first_text(fields: Mapping[str, Any], *names: str) -> str:
    return next((value for name in names if (value := fields.get(name)) and isinstance(value, str)), "")


def _speaker(installed_for: ClientName, payload: Mapping[str, Any]) -> ClientName:
    """Cursor and VS Code also run Claude Code's hooks, with their own fields."""
    if "cursor_version" in payload or "workspace_roots" in payload:
        return "cursor"
    if installed_for == "claude-code" and "timestamp" in payload and "permission_mode" not in payload:
        return "vscode"
    return installed_for


def _line(answer: object) -> str:
    return json.dumps(answer) + "\n"
