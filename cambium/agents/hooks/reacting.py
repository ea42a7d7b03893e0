"""When a hook speaks: rarely, once about each note, and once about capturing."""
# ruff: noqa: PTH110, PTH113, PTH118, PTH120, PTH123

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from cambium.agents.hooks import wording
from cambium.agents.hooks.conversation import Conversation
from cambium.agents.hooks.event import HookEvent
from cambium.agents.hooks.small_talk import is_small_talk
from cambium.agents.hooks.tool_use import ToolUse
from cambium.agents.targets import Event
from cambium.servers.ipc.wire import worktree_around

Job = dict[str, Any]
Ask = Callable[[Job], Any]  # has `answering.answer` do the job, in whichever process

_DOUBLE_SECONDS = 20.0  # a second primer so soon comes from a second hook, not from a second compaction
_LONGEST_TEXT = 2_000_000


def react(event: Event, occasion: HookEvent, kinds: Collection[str], ask: Ask) -> str:
    """What to print for the client."""
    worktree = worktree_around(os.path.expanduser(os.environ.get("CAMBIUM_REPO", "").strip()) or occasion.project)  # noqa: PTH111
    conversation = None
    if is_in_use := _uses_cambium(worktree):
        with suppress(OSError):  # on a full or read-only disk
            conversation = Conversation(worktree, occasion.conversation) if occasion.conversation else None
    if event == "session-start":
        return _primer(occasion, conversation, ask) if "primer" in kinds else ""
    if not is_in_use or (occasion.conversation and not conversation):
        return ""
    if event == "stop":
        return _capture_request(occasion, conversation, ask) if conversation and "stop" in kinds else ""
    job = _prompt_job(occasion) if event == "prompt" else _tool_job(ToolUse(occasion), conversation, kinds)
    if not job or job["job"] not in kinds:
        return ""
    notes = ask(job)
    if conversation and notes:
        notes = _unshown(notes, occasion, conversation, str(job))
    return occasion.context(event, wording.framed(job["job"], notes[: wording.MOST_NOTES])) if notes else ""


def _uses_cambium(worktree: str) -> bool:
    """A user's hooks fire in every repository, and must leave the others alone."""
    git = os.path.join(worktree, ".git")
    if os.path.isfile(git):  # a linked worktree shares its clone's knowledge
        with open(git, "rb") as link:
            named = os.fsdecode(link.read()).removeprefix("gitdir:").strip()
        git = re.sub(r"/worktrees/[^/]+$", "", os.path.join(worktree, named))
    signs = [(worktree, ".cambium"), (worktree, "cambium.toml"), (os.path.dirname(git), ".cambium")]
    signs += [(git, ".cambium"), (git, "cambium/kept")]
    return bool(worktree) and any(os.path.exists(os.path.join(*sign)) for sign in signs)


def _primer(occasion: HookEvent, conversation: Conversation | None, ask: Ask) -> str:
    if conversation and not conversation.mark_again("primed", occasion.text("source"), _DOUBLE_SECONDS):
        return ""
    text = ask({"job": "primer"})
    return occasion.context("session-start", text) if text else ""


def _prompt_job(occasion: HookEvent) -> Job | None:
    prompt = occasion.text("prompt").strip()
    prompt = re.sub(r"^/[\w:-]+(?:\s+|$)", "", prompt)  # a slash command's name
    # Some clients pass our own request on as a prompt.
    if is_small_talk(prompt) or wording.CAPTURE_REQUEST in prompt:
        return None
    return {"job": "prompt", "text": _bounded(prompt)}


def _tool_job(use: ToolUse, conversation: Conversation | None, kinds: Collection[str]) -> Job | None:
    failed = use.failed
    if conversation and "stop" in kinds:
        if use.captured:
            conversation.mark("captured")
        elif use.command and failed:
            conversation.mark("failed", use.command)
        elif use.command and failed is False and conversation.has("failed", use.command):
            conversation.mark("won")
    if failed:
        return {"job": "failure", "text": _bounded(output)} if (output := use.output) else None
    return {"job": "file", "paths": paths} if (paths := use.files) else None


def _bounded(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}\n{text[-half:]}"


def _unshown(
    notes: list[wording.Note], occasion: HookEvent, conversation: Conversation, job: str
) -> list[wording.Note]:
    """A second hook on the same event gets none, not the next three."""
    event_id = occasion.text("tool_use_id", "timestamp")
    if event_id and not conversation.mark("answered", event_id + job):
        return []
    reader = occasion.text("agent_id")  # a subagent's context is its own
    fresh: list[wording.Note] = []
    for note in notes:
        if len(fresh) < wording.MOST_NOTES and conversation.mark("shown", reader + note["id"]):
            fresh.append(note)
    return fresh


def _capture_request(occasion: HookEvent, conversation: Conversation, ask: Ask) -> str:
    if (
        not (occasion.may_go_on and conversation.has("won"))
        or conversation.has("captured")
        or conversation.has("asked")
    ):
        return ""
    # The store is asked too, since not every client tells its hooks of an MCP call.
    if ask({"job": "stop", "since": conversation.began}) is not True:
        conversation.mark("captured")
        return ""
    return occasion.one_more_turn(wording.CAPTURE_REQUEST) if conversation.mark("asked") else ""
