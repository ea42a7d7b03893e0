"""What a tool did: whether a command failed, which files were touched, whether a note was captured."""
# ruff: noqa: PTH118, PTH119

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cambium.agents.hooks.event import HookEvent, first_text

# Patterns are compiled where they are used: most events need few of them.
FAILURE_LINE = (
    r"(?m)^Traceback \(most recent|^[ \t]*(?:E +)?[\w.]*(?:Error|Exception)(?: \[\w+\])?:|^npm (?:ERR!|error)"
    r"|^(?i:error|fatal|panic)\b[:\[ ]|: (?:fatal )?(?:error|ERROR|FATAL)\b|^[- ]*FAIL(?:ED|URE)?\b|BUILD FAIL"
    r"|\b[1-9]\d* failed\b|^make\S* \*\*\*|command not found|No such file or directory|Permission denied"
    r"|Connection refused|Segmentation fault|^\S+: (?i:cannot|can't|could not|unable to|failed)\b"
)
_SHELLS = {"bash", "shell", "run_shell_command", "run_in_terminal", "runinterminal", "exec_command", "shell_command"}
_FILE_TOOLS = r"(?i)^(?!mcp).*(?:read|view|edit|write|replace|patch|create_?file)"
_PATH_FIELDS = ("file_path", "filePath", "absolute_path", "notebook_path", "target_file", "path")
_OUTPUT_FIELDS = (
    "llmContent",
    "output",
    "aggregated_output",
    "stdout",
    "stderr",
    "text",
    "content",
    "message",
    "error",
)
_READERS = {"cat", "head", "tail", "sed", "nl", "less", "bat"}
# Their output quotes files, and their failure says only that nothing was found.
_LOOKUPS = _READERS | {"grep", "rg", "ls", "find", "which", "test", "[", "diff", "echo", "awk", "wc", "cambium"}
_GIT_LOOKUPS = {"diff", "log", "show", "grep", "blame", "status"}
_PREFIXES = {"sudo", "time", "env", "nice", "command"}
_STATUS_LINE = r"(?im)^\W?(?:exit code:?|(?:process|command) exited with (?:exit )?code:?) (-?\d+)\W?$"
_WRAPPING = r"(?m)^(?:(?:Wall time|Chunk ID|Original token count|Process Group PGID): .*|Output: ?(?:\(empty\))?)"
_ESCAPES = r"\x1b\[[0-9;?]*[A-Za-z]"
_MOST_WORDS = 200


class ToolUse:
    def __init__(self, occasion: HookEvent) -> None:
        payload = occasion.payload
        self._occasion = occasion
        self._name = occasion.text("tool_name")
        self._input = _fields(payload.get("tool_input"), "command")
        self._response = _fields(payload.get("tool_response") or payload.get("tool_output"), "output")
        self._reported_failure = occasion.text("hook_event_name").endswith("Failure")
        command = self._input.get("command") or self._input.get("cmd") or ""
        self._text = " ".join(map(str, command)) if isinstance(command, list) else str(command)
        self._steps = _steps(self._text) if self._name.lower() in _SHELLS else []
        self._work = [step for step in self._steps if not _is_lookup(step)]

    @property
    def command(self) -> str:
        """The same for a retry with other flags, variables or filters. Empty unless a command did some work."""
        return " ".join(word for word in self._work[-1] if not word.startswith("-")) if self._work else ""

    @property
    def failed(self) -> bool | None:
        """None unless a command ran to its end."""
        payload, response = self._occasion.payload, self._response
        stopped = payload.get("is_interrupt") or response.get("interrupted") or self._input.get("run_in_background")
        if not self._steps or stopped or payload.get("failure_type") == "permission_denied":
            return None
        if self._reported_failure or response.get("error"):
            return True
        fields = response | _fields(response.get("metadata"), "")
        if codes := [fields[name] for name in ("exit_code", "exitCode") if isinstance(fields.get(name), int)]:
            return bool(codes[0])
        client, output = self._occasion.client, self._whole_output()
        if client == "claude-code":  # it has an event for failures
            return False
        if codes := re.findall(_STATUS_LINE, output):
            return bool(int(codes[0 if client == "codex" else -1]))  # Codex's comes before the output
        if client in ("cursor", "gemini"):
            return False
        # Codex and VS Code may give no status, which leaves the output to judge by.
        if "Process running with session ID" in output:
            return None
        return bool(self._work and re.search(FAILURE_LINE, output))

    @property
    def output(self) -> str:
        """What the command printed, without what the client put around it."""
        return re.sub(_WRAPPING, "", re.sub(_STATUS_LINE, "", self._whole_output())).strip()

    @property
    def captured(self) -> bool:
        by_command = any(step[:2] == ["cambium", "capture"] for step in self._steps) and self.failed is False
        by_tool = re.search(r"(?i)(?:cambium.*|^mcp:)capture$", self._name) and not self._reported_failure
        return bool(by_command or by_tool)

    @property
    def files(self) -> list[str]:
        """Absolute paths of what was read or edited."""
        if self._reported_failure:
            return []
        folder = os.path.join(self._occasion.cwd, first_text(self._input, "workdir", "dir_path", "cwd"))
        named = re.findall(r"(?m)^\*\*\* (?:\w+ File|Move to): (.+?)\s*$", self._text or str(self._input.get("input")))
        if re.search(_FILE_TOOLS, self._name):
            edits = self._input.get("replacements")
            for fields in (self._input, *(edits if isinstance(edits, list) else ())):
                named.append(first_text(_fields(fields, ""), *_PATH_FIELDS))
        paths = [os.path.join(folder, name) for name in named if name]
        for step in self._steps:  # Codex reads through its shell
            if step[0] == "cd" and step[1:]:
                folder = os.path.join(folder, step[1])
            elif step[0] in _READERS:
                paths += filter(os.path.isfile, (os.path.join(folder, word) for word in step[1:]))
        return list(dict.fromkeys(paths))

    def _whole_output(self) -> str:
        texts = [self._occasion.text("error", "error_message"), *_texts(self._response)]
        return re.sub(_ESCAPES, "", "\n".join(dict.fromkeys(filter(None, texts)))).replace("\r\n", "\n")


def _fields(value: object, name: str) -> dict[str, Any]:
    """Clients send an object, its JSON text, or a bare value, which gets `name`."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            fields = json.loads(value)
            if not fields.keys().isdisjoint((*_OUTPUT_FIELDS, *_PATH_FIELDS, "command", "exitCode", "exit_code")):
                return dict(fields)
    return value if isinstance(value, dict) else {name: value}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for member in value if isinstance(value, list) else map(value.get, _OUTPUT_FIELDS):
            yield from _texts(member)


def _steps(command: str) -> list[list[str]]:
    """The simple commands of a shell line, without variables, redirections, and the filters after a pipe."""
    line = re.sub(r"^\S*sh -l?c +(['\"]?)(.*)\1$", r"\2", command.strip(), flags=re.DOTALL).partition("<<")[0]
    steps: list[list[str]] = [[]]
    piped = False
    line = re.sub(r"[\d&]?>>?(?:&\d| ?[^\s;|&]+)|\\\n", " ", line)
    for word in re.findall(r"""(?:'[^']*'|"[^"]*"|[^\s;|&()])+|&&|\|\||[;|\n]""", line)[:_MOST_WORDS]:
        if word in ("&&", "||", ";", "\n", "|"):
            steps.append([])
            piped = word == "|"
        elif steps[-1]:
            steps[-1].append(word.strip("'\""))
        elif not (piped or word in _PREFIXES or re.match(r"\w+=", word)):
            steps[-1].append(os.path.basename(word))
    return list(filter(None, steps))


def _is_lookup(step: list[str]) -> bool:
    return step[0] in _LOOKUPS | {"cd", "true", "pwd"} or (step[0] == "git" and not _GIT_LOOKUPS.isdisjoint(step[1:3]))
