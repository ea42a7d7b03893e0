"""This tells what a tool did: whether a command failed, which files were touched, whether a note was captured."""
# ruff: noqa: PTH118, PTH119

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from typing import Any

from cambium.agents.hooks.event import HookEvent, first_text
from cambium.notes import fingerprint

# Patterns are compiled where they are used: most events need few of them.
_SHELLS = {"bash", "shell", "run_shell_command", "run_in_terminal", "runinterminal", "exec_command", "shell_command"}
_FILE_TOOLS = r"(?i)^(?!mcp).*(?:read|view|edit|write|replace|patch|create_?file|^create$)"
_PATH_FIELDS = ("file_path", "filePath", "absolute_path", "notebook_path", "target_file", "path")
_RESPONSE_FIELDS = ("tool_response", "tool_output", "tool_result", "toolResult")
_OUTPUT_FIELDS = (
    "llmContent",
    "text_result_for_llm",
    "textResultForLlm",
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
_LOOKUPS |= {"cd", "true", "pwd", "printf", ":", "jq", "for", "done", "fi"}
_GIT_LOOKUPS = {"diff", "log", "show", "grep", "blame", "status"}
_PREFIXES = {"sudo", "time", "env", "nice", "command", "if", "then", "else", "do"}
_STATUS_LINE = r"(?im)^\W?(?:exit code:?|"
_STATUS_LINE += r"(?:process |command |shellId: \S+ )?(?:exited|completed) with (?:exit )?code:?) (-?\d+)\W?$"
_WRAPPING = r"(?m)^(?:(?:Wall time|Chunk ID|Original token count|Process Group PGID): .*|Output: ?(?:\(empty\))?)"
_WRAPPING += r"|</?untrusted_context>"
_MOST_WORDS = 200
_ENDING_LINES = 3

_Step = tuple[str, list[str]]  # the operator before a simple command, and its words


class ToolUse:
    def __init__(self, event: HookEvent) -> None:
        payload = event.payload
        self._event = event
        self._name = event.text("tool_name", "toolName")
        self._input = _fields(payload.get("tool_input") or payload.get("toolArgs"), "command")
        self._response = _fields(next(filter(None, map(payload.get, _RESPONSE_FIELDS)), None), "output")
        self._reported_failure = event.text("hook_event_name").endswith("Failure")
        command = self._input.get("command") or self._input.get("cmd") or ""
        self._text = " ".join(map(str, command)) if isinstance(command, list) else str(command)
        self._steps = _steps(self._text) if self._name.lower() in _SHELLS else []
        self._work = [words for _, words in filter(_is_work, self._steps)]

    @property
    def command(self) -> str:
        """This is the same for a retry with other flags, variables or filters, and empty unless there was work."""
        return " ".join(word for word in self._work[-1] if not word.startswith("-")) if self._work else ""

    @property
    def failed(self) -> bool | None:
        """Tell whether a command failed. It is None unless one ran to its end with a clear outcome."""
        payload, response = self._event.payload, self._response
        stopped = payload.get("is_interrupt") or response.get("interrupted") or self._input.get("run_in_background")
        if not self._steps or stopped or payload.get("failure_type") == "permission_denied":
            return None
        status = self._failed_by_status()
        if status is not None and not self.is_judged_by_output:
            return status
        if "Process running with session ID" in (output := self.output):
            return None
        if not self._work:
            return False
        # A failing status with no output may be a filter's, which found nothing.
        if (status and output) or re.search(fingerprint.ERROR_LINE, output):
            return True
        return None if status or self.may_have_failed else False

    @property
    def may_have_failed(self) -> bool:
        """Tell whether work of unclear outcome printed a word of trouble."""
        return bool(self._work and re.search(fingerprint.TROUBLE, self.output))

    @property
    def is_judged_by_output(self) -> bool:
        """Tell whether there was work whose exit status is hidden, or was not sent."""
        return bool(self._work) and (self._hides_status or self._failed_by_status() is None)

    @property
    def ending(self) -> str:
        """This is the command with its last lines, which are the same with and without a `tail`."""
        return "\n".join([self.command, *self.output.splitlines()[-_ENDING_LINES:]])

    def _failed_by_status(self) -> bool | None:
        """Return what the client says of the exit status. Codex and VS Code may say nothing."""
        response, client = self._response, self._event.client
        if self._reported_failure or response.get("error"):
            return True
        fields = response | _fields(response.get("metadata"), "")
        if codes := [fields[name] for name in ("exit_code", "exitCode") if isinstance(fields.get(name), int)]:
            return bool(codes[0])
        if client == "claude-code":  # it has an event for failures
            return False
        if codes := re.findall(_STATUS_LINE, self._whole_output()):
            return bool(int(codes[0 if client == "codex" else -1]))  # Codex's comes before the output
        return False if client in ("cursor", "gemini") else None

    @property
    def _hides_status(self) -> bool:
        """Tell whether the line's status is not that of its work, as after `| tail`, `|| true` or `; echo`."""
        hiding = {"||", ";", "\n"} if "pipefail" in self._text else {"||", ";", "\n", "|"}
        after = takewhile(lambda step: not _is_work(step), reversed(self._steps))
        return any(joint in hiding for joint, _ in after)

    @cached_property
    def output(self) -> str:
        """This is what the command printed, without what the client put around it."""
        return re.sub(_WRAPPING, "", re.sub(_STATUS_LINE, "", self._whole_output())).strip()

    @property
    def captured(self) -> bool:
        by_command = any(words[:2] == ["cambium", "capture"] for _, words in self._steps) and self.failed is False
        by_tool = re.search(r"(?i)(?:cambium.*|^mcp:)capture$", self._name) and not self._reported_failure
        return bool(by_command or by_tool)

    @property
    def files(self) -> list[str]:
        """These are the absolute paths of what was read or edited."""
        if self._reported_failure:
            return []
        folder = os.path.join(self._event.cwd, first_text(self._input, "workdir", "dir_path", "cwd"))
        named = re.findall(r"(?m)^\*\*\* (?:\w+ File|Move to): (.+?)\s*$", self._text or str(self._input.get("input")))
        if re.search(_FILE_TOOLS, self._name):
            edits = self._input.get("replacements")
            for fields in (self._input, *(edits if isinstance(edits, list) else ())):
                named.append(first_text(_fields(fields, ""), *_PATH_FIELDS))
        paths = [os.path.join(folder, name) for name in named if name]
        for _, step in self._steps:  # Codex reads through its shell
            if step[0] == "cd" and step[1:]:
                folder = os.path.join(folder, step[1])
            elif step[0] in _READERS:
                paths += filter(os.path.isfile, (os.path.join(folder, word) for word in step[1:]))
        return list(dict.fromkeys(paths))

    def _whole_output(self) -> str:
        texts = [self._event.text("error", "error_message"), *_texts(self._response)]
        return re.sub(fingerprint.ESCAPES, "", "\n".join(dict.fromkeys(filter(None, texts)))).replace("\r\n", "\n")


def _fields(value: object, name: str) -> dict[str, Any]:
    """Return the fields of an object or of its JSON text. A bare value gets `name`."""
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


def _steps(command: str) -> list[_Step]:
    """Return the simple commands of a shell line, without variables and redirections."""
    line = re.sub(r"^\S*sh -l?c +(['\"]?)(.*)\1$", r"\2", command.strip(), flags=re.DOTALL).partition("<<")[0]
    steps: list[_Step] = [("", [])]
    line = re.sub(r"[\d&]?>>?(?:&\d| ?[^\s;|&]+)|\\\n", " ", line)
    for word in re.findall(r"""(?:'[^']*'|"[^"]*"|[^\s;|&()])+|&&|\|\||[;|\n]""", line)[:_MOST_WORDS]:
        if word in ("&&", "||", ";", "\n", "|"):
            steps.append((word, []))
        elif words := steps[-1][1]:
            words.append(word.strip("'\""))
        elif not (word in _PREFIXES or re.match(r"\w+=", word)):
            words.append(os.path.basename(word))
    return [step for step in steps if step[1]]


def _is_work(step: _Step) -> bool:
    """Tell whether a step is neither a look-up nor a filter after a pipe."""
    joint, words = step
    git = re.match(r"git(?: -[Cc] \S+| -\S+)* (.*)", " ".join(words))
    is_lookup = words[0] in _LOOKUPS or (git and not _GIT_LOOKUPS.isdisjoint(git[1].split()[:2]))
    return not is_lookup and joint != "|"
