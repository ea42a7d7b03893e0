"""This decides when a hook speaks: never on small talk, once about each note or place, and once about capturing."""
# ruff: noqa: PTH103, PTH108, PTH110, PTH111, PTH113, PTH118, PTH120, PTH123, PTH204, PTH208

import os
import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice
from typing import Any

from cambium.agents.hooks import wording
from cambium.agents.hooks.event import HookEvent
from cambium.agents.targets import Event
from cambium.servers.ipc.wire import digest, worktree_around

Job = dict[str, Any]
Ask = Callable[[Job], Any]  # has `answering.answer` do the job, in whichever process

_DOUBLE_SECONDS = 20.0  # a second primer so soon comes from a second hook, not from a second compaction
_LONGEST_TEXT = 2_000_000
_KEPT_SECONDS = 7 * 86_400  # not only until its session ends, since a conversation can be resumed

_LONGEST_SMALL_TALK = 12  # words
_ASKS_FOR_KNOWLEDGE = r"\b(?:how (?:do|does|to|can|should) (?!you\b|it\b|that\b)|where|which|who|why)"
# One of these shows that someone is being spoken to; "run tests" alone may be a search.
_CONVERSATIONAL = """again ahead alright anyway awesome bye cheers continue cool done everything fine good goodbye great
hello hey hi hmm instead it let lets lgtm lol me mind nevermind next nice no nope now oh ok okay oops perfect please pls
proceed sorry sure thank thanks that them these this those thx wow yeah yep yes you your yup"""
_FILLERS = """a about all also am an and any are as at be but by can could d did do does doing don for from get got have
how i if in is just ll m my not of on one or re really s should so some t the then there to too up us ve very was we
well what when why will with would"""
# These are what people tell an agent on any project.
_EVERYDAY = """actually add afternoon agree almost another answer apply approach approve back best better bit branch
break build carry change check clean code come comment commit correct day detail diff else end enough error evening
exactly excellent explain fail far file finish first fix forget give go guess happen help hold idea issue job keep know
last later leave left like lint little look lot luck make many mean merge message minute moment more morning move much
need never new night nothing open option pass plan pr previous problem push put quick read ready redo remove repeat
rerun rest result retry revert review right run same save say second see seem sense ship short shorter show simpler skip
sound start step still stop suite summarise summarize summary take task tell test thing think tidy time today tomorrow
try two undo update use wait want way welcome work worry write wrong"""


class Conversation:
    """Hooks remember a conversation as empty files, named for facts and for checksums. They hold no text.

    Making a file is atomic, so hooks that run at once need no lock to agree on which of them acts.
    """

    def __init__(self, worktree: str, name: str) -> None:
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        self._all = os.path.join(state, "cambium", "conversations")
        self._folder = os.path.join(self._all, digest(worktree) + digest(name))
        if not os.path.exists(self._folder):
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            self._forget_old()
        if self.mark("began"):
            os.utime(self._path("began"), (time.time(),) * 2)  # a file system's own clock lags

    @property
    def began(self) -> float:
        return os.path.getmtime(self._path("began"))

    def has(self, fact: str, about: str = "") -> bool:
        return os.path.exists(self._path(fact, about))

    def mark(self, fact: str, about: str = "") -> bool:
        """Record a fact, and return True to the one caller that is first."""
        try:
            os.close(os.open(self._path(fact, about), os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            return False
        return True

    def mark_again(self, fact: str, about: str, seconds: float) -> bool:
        """Do as `mark` does, for a fact that lapses after so many seconds."""
        with suppress(FileNotFoundError):
            if time.time() - os.path.getmtime(path := self._path(fact, about)) > seconds:
                os.utime(path)
                return True
        return self.mark(fact, about)

    def forget(self, *facts: str) -> None:
        for name in os.listdir(self._folder):
            if name.partition("-")[0] in facts:
                with suppress(FileNotFoundError):  # another hook is at it too
                    os.unlink(os.path.join(self._folder, name))

    def _path(self, fact: str, about: str = "") -> str:
        return os.path.join(self._folder, f"{fact}-{digest(about)}" if about else fact)

    def _forget_old(self) -> None:
        for name in os.listdir(self._all):
            with suppress(OSError):  # another hook is at it too
                if time.time() - os.path.getmtime(folder := os.path.join(self._all, name)) > _KEPT_SECONDS:
                    import shutil  # late, since it is slow to load

                    shutil.rmtree(folder)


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
            conversation.mark("ended", use.ending)
        elif use.command and failed is False and conversation.has("failed", use.command):
            # A `tail` may have cut off the error, and left what followed it.
            is_as_before = use.is_judged_by_output and conversation.has("ended", use.ending)
            if not is_as_before:
                conversation.mark("won")
    is_trouble = failed or (failed is None and use.may_have_failed)
    if not is_trouble and (paths := use.files):
        return {"job": "file", "paths": paths}
    # An error need not look like one to have a fingerprint.
    if (is_trouble or use.is_judged_by_output) and use.output:
        return {"job": "failure", "text": _bounded(use.output), "command": use.command, "sure": bool(failed)}
    return None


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


def is_small_talk(prompt: str) -> bool:
    """Tell whether a prompt only steers the conversation, and names no subject."""
    if len(prompt.split(maxsplit=_LONGEST_SMALL_TALK)) > _LONGEST_SMALL_TALK:
        return False
    prompt = prompt.lower()
    words, conversational = set(re.findall(r"[^\W\d]+", prompt)), set(_CONVERSATIONAL.split())
    rest = words - conversational - set(_FILLERS.split())
    if rest and ((len(words) > 1 and words.isdisjoint(conversational)) or re.search(_ASKS_FOR_KNOWLEDGE, prompt)):
        return False
    everyday = set(_EVERYDAY.split())
    return all(not everyday.isdisjoint(_stems(word)) for word in rest)


def _stems(word: str) -> set[str]:
    """Give the word with and without its ending. The index's stemmer would take longer to load than the hook runs."""
    stems = {word.removesuffix(ending) for ending in ("s", "es", "ed", "ing")}
    return stems | {f"{stem}e" for stem in stems}
