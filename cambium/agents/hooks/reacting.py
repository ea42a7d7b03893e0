"""This decides when a hook speaks: rarely, once about each note or place, and once about capturing."""
# ruff: noqa: PTH110, PTH111, PTH113, PTH118, PTH120, PTH123

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice
from typing import Any

from cambium.agents.hooks import wording
from cambium.agents.hooks.conversation import Conversation
from cambium.agents.hooks.event import HookEvent
from cambium.agents.hooks.small_talk import is_small_talk
from cambium.agents.targets import Event
from cambium.servers.ipc.wire import worktree_around

Job = dict[str, Any]
Ask = Callable[[Job], Any]  # has `answering.answer` do the job, in whichever process

_DOUBLE_SECONDS = 20.0  # a second primer so soon comes from a second hook, not from a second compaction
_LONGEST_TEXT = 2_000_000


def react(name: Event, event: HookEvent, kinds: Collection[str], ask: Ask) -> str:
    """Return what to print for the client."""
    if not (worktree := worktree_in_use(event.project)):
        return ""
    conversation = None
    with suppress(OSError):  # on a full or read-only disk
        conversation = Conversation(worktree, event.conversation) if event.conversation else None
    if conversation and (name == "compact" or event.text("source") in ("compact", "clear")):
        conversation.forget("shown", "pointed")  # the agent's context no longer has them
    if name == "session-start":
        return _primer(event, conversation, ask) if "primer" in kinds else ""
    if name == "compact" or (event.conversation and not conversation):
        return ""
    if name == "stop":
        return _capture_request(event, conversation, ask) if conversation and "stop" in kinds else ""
    job = _prompt_job(event) if name == "prompt" else _tool_job(event, conversation, kinds)
    if not job or job["job"] not in kinds or not ((answer := ask(job)) and any(answer.values())):
        return ""
    notes, pointers = _unshown(answer, event, conversation, str(job))
    texts = [wording.framed_notes(job["job"], notes)] if notes else []
    texts += [wording.framed_pointers(pointers)] if pointers else []
    return event.context(name, "\n".join(texts)) if texts else ""


def worktree_in_use(project: str) -> str:
    """Return the worktree around a folder if it uses Cambium. A user's hooks fire in every repository."""
    named = os.path.expanduser(os.environ.get("CAMBIUM_REPO", "").strip())
    if not (worktree := worktree_around(named or project)) or named:
        return worktree
    git = os.path.join(worktree, ".git")
    if os.path.isfile(git):  # a linked worktree shares its clone's knowledge
        with open(git, "rb") as link:
            git = os.fsdecode(link.read()).removeprefix("gitdir:").strip()
        git = re.sub(r"/worktrees/[^/]+$", "", os.path.normpath(os.path.join(worktree, git)))
    signs = [(worktree, ".cambium"), (worktree, "cambium.toml"), (os.path.dirname(git), ".cambium")]
    signs += [(git, ".cambium"), (git, "cambium/kept")]
    if any(os.path.exists(os.path.join(*sign)) for sign in signs) or _has_team_branch(git):
        return worktree
    is_submodule = "/.git/modules/" in git
    return worktree_in_use(os.path.dirname(worktree)) if is_submodule else ""


def _has_team_branch(git: str) -> bool:
    """Tell whether teammates use Cambium, of which a new clone has no other sign."""
    remote, branch = os.environ.get("CAMBIUM_REMOTE") or "origin", os.environ.get("CAMBIUM_TEAM_BRANCH") or "cambium"
    ref = f"refs/remotes/{remote}/{branch}"
    with suppress(OSError), open(os.path.join(git, "packed-refs"), "rb") as packed:
        if os.fsencode(f" {ref}\n") in packed.read():
            return True
    return os.path.isfile(os.path.join(git, ref))


def _primer(event: HookEvent, conversation: Conversation | None, ask: Ask) -> str:
    if conversation and not conversation.mark_again("primed", event.text("source"), _DOUBLE_SECONDS):
        return ""
    text = ask({"job": "primer"})
    return event.context("session-start", text) if text else ""


def _prompt_job(event: HookEvent) -> Job | None:
    prompt = event.prompt
    # Some clients pass our own request on as a prompt.
    if is_small_talk(prompt) or wording.CAPTURE_REQUEST in prompt:
        return None
    return {"job": "prompt", "text": _bounded(prompt)}


def _tool_job(event: HookEvent, conversation: Conversation | None, kinds: Collection[str]) -> Job | None:
    from cambium.agents.hooks.tool_use import ToolUse  # late, since a prompt's hook has no use for it

    use = ToolUse(event)
    failed = use.failed
    if conversation and "stop" in kinds:
        if use.captured:
            conversation.mark("captured")
        elif use.command and failed:
            conversation.mark("failed", use.command)
        elif use.command and failed is False and conversation.has("failed", use.command):
            conversation.mark("won")
    if failed or (failed is None and use.may_have_failed):
        job = {"job": "failure", "text": _bounded(use.output), "command": use.command, "sure": bool(failed)}
        return job if use.output else None
    return {"job": "file", "paths": paths} if (paths := use.files) else None


def _bounded(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}\n{text[-half:]}"


def _unshown(
    answer: wording.Answer, event: HookEvent, conversation: Conversation | None, job: str
) -> tuple[list[wording.Note], list[wording.Pointer]]:
    """Return what the agent has not seen. A second hook on the same event gets nothing, and not the next three."""
    if conversation is None:
        return answer["notes"][: wording.MOST_NOTES], answer["pointers"]
    event_id = event.text("tool_use_id", "timestamp")
    if event_id and not conversation.mark("answered", event_id + job):
        return [], []
    reader = event.text("agent_id")  # a subagent's context is its own
    notes = (note for note in answer["notes"] if conversation.mark("shown", reader + note["id"]))
    return list(islice(notes, wording.MOST_NOTES)), [
        pointer
        for pointer in answer["pointers"]
        if not conversation.has("shown", key := reader + pointer["id"]) and conversation.mark("pointed", key)
    ]


def _capture_request(event: HookEvent, conversation: Conversation, ask: Ask) -> str:
    if not (event.may_go_on and conversation.has("won")) or conversation.has("captured") or conversation.has("asked"):
        return ""
    # The store is asked too, since not every client tells its hooks of an MCP call.
    if ask({"job": "stop", "since": conversation.began}) is not True:
        conversation.mark("captured")
        return ""
    return event.one_more_turn(wording.CAPTURE_REQUEST) if conversation.mark("asked") else ""
