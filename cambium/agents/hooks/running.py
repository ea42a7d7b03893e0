"""This runs a hook as a process: it reads its event, ends in time, and on any fault prints nothing and exits 0."""

import json
import math
import os
import select
import signal
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NoReturn, get_args

from cambium.agents.hooks.event import HookEvent
from cambium.agents.hooks.reacting import Job, react, worktree_in_use
from cambium.agents.targets import ClientName, Event, Kind
from cambium.servers.ipc.client import request

_SECONDS = 6.0
_LONGEST_SECONDS = 3_600.0
_INPUT_SECONDS = 0.5  # a session's hooks can do without their input, which a caller may leave open
_MOST_DESCRIPTORS = 1024


def run_hook(event: Event, client: ClientName, without: Collection[str]) -> NoReturn:
    """Run the hook and exit. It may fork, so call it before any thread starts."""
    try:
        if kinds := _switched_on() - set(without):
            signal.signal(signal.SIGALRM, lambda number, frame: os._exit(0))
            signal.setitimer(signal.ITIMER_REAL, _seconds())
            text = _reaction(event, client, kinds)
            signal.setitimer(signal.ITIMER_REAL, 0)  # half an answer would be worse than none
            with open(1, "wb", closefd=False) as host:  # UTF-8 in any locale
                host.write(text.encode(errors="replace"))
    finally:
        os._exit(0)


def _switched_on() -> set[str]:
    """Return the kinds that CAMBIUM_HOOKS keeps. `off` is none of them."""
    named = set(os.environ.get("CAMBIUM_HOOKS", "").lower().replace(",", " ").split())
    kinds = set(get_args(Kind))
    return kinds if named <= {"on", "all", "1", "true"} else kinds & named


def _seconds() -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(os.environ.get("CAMBIUM_HOOK_SECONDS", _SECONDS))) < math.inf:
            return min(seconds, _LONGEST_SECONDS)
    return _SECONDS


def _reaction(event: Event, client: ClientName, kinds: set[str]) -> str:
    if event in ("session-end", "post-commit"):
        if "distill" in kinds:
            # A commit made during a session may be in another repository than the session's.
            project = os.curdir if event == "post-commit" else HookEvent(client, _payload(_INPUT_SECONDS)).project
            if worktree := worktree_in_use(project):
                os.close(_start_worker({"job": event}, worktree))
        return ""
    sent = HookEvent(client, _payload(_INPUT_SECONDS if event == "session-start" else None))
    return react(event, sent, kinds, lambda job: _answer(worktree_in_use(sent.project), job))


def _payload(timeout: float | None) -> dict[str, Any]:
    """Return the event's JSON, as soon as it is whole."""
    data = bytearray()
    with suppress(OSError):
        while not os.isatty(0) and select.select([0], [], [], timeout)[0] and (more := os.read(0, 1 << 20)):
            data += more
            if more.rstrip().endswith(b"}"):
                with suppress(ValueError):
                    return dict(json.loads(data.decode("utf-8-sig", errors="replace")))
    return {}


def _answer(project: str, job: Job) -> Any:
    answer = request(job, _LONGEST_SECONDS, project)
    if answer is not None:
        return answer
    with os.fdopen(_start_worker(job, project), "rb") as pipe:
        return json.loads(pipe.readline())


def _start_worker(job: Job, project: str) -> int:
    """Return the pipe on which a detached process answers. Nothing that goes wrong there can reach the client."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        return reading
    try:
        os.setsid()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):  # a host waits until its pipes are closed
            os.dup2(nowhere, stream)
        os.closerange(3, writing)
        os.closerange(writing + 1, _MOST_DESCRIPTORS)
        from cambium.agents.hooks.standalone import work

        work(job, project, writing)
    finally:
        os._exit(0)
