"""What a hook does. A detached process does the work, so nothing that goes wrong there can reach the host."""

import json
import os
import select
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NoReturn

from cambium.agents.primer import primer_text
from cambium.agents.targets import Event
from cambium.base import clock, files
from cambium.base.errors import CambiumError
from cambium.runtime.session import Session
from cambium.stores import syncing
from cambium.tools import run

_PRIMER_SECONDS = 5.0
_LIFETIME_SECONDS = 600
_MOST_DESCRIPTORS = 1024


def run_hook(event: Event) -> bytes:
    """What to print for the host. It waits only for the primer, and not for long. Call it before any thread starts."""
    try:
        reading, writing = os.pipe()
        if os.fork() == 0:
            os.close(reading)
            _work_detached(event, writing)
    except OSError:
        return b""
    os.close(writing)
    return _read_within(reading, _PRIMER_SECONDS) if event == "session-start" else b""


def _read_within(pipe: int, seconds: float) -> bytes:
    deadline, received = time.monotonic() + seconds, b""
    while select.select([pipe], [], [], max(0.0, deadline - time.monotonic()))[0]:
        if not (more := os.read(pipe, 65536)):
            return received
        received += more
    return b""


def _work_detached(event: Event, pipe: int) -> NoReturn:
    try:
        os.setsid()
        signal.alarm(_LIFETIME_SECONDS)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):  # a host waits until its pipes are closed
            os.dup2(nowhere, stream)
        os.closerange(3, pipe)
        os.closerange(pipe + 1, _MOST_DESCRIPTORS)
        _work(event, pipe)
    finally:
        os._exit(0)


def _work(event: Event, pipe: int) -> None:
    # A commit made during a session may be in another repository than the session's.
    named = None if event == "post-commit" else os.environ.get("CLAUDE_PROJECT_DIR")
    session = Session(Path(named or Path.cwd()), overrides={"CAMBIUM_MODEL": "none"})
    space = session.state().space
    if space is None:
        return
    folder = space.home.path / "hooks"
    if event == "session-start":
        reply = run(session, "session_primer", {})
        with suppress(BrokenPipeError), os.fdopen(pipe, "wb") as host:
            host.write(primer_text(reply).encode())
        if space.home.path.is_dir():
            with files.locked(folder / "primer.lock"):
                _record(folder, event, reply)
    elif event == "session-end" or space.home.path.is_dir():  # every repository may share a git hook
        space.home.create()
        _distill_in_turn(session, folder, event)
    session.close(patience=2 * space.settings.git_timeout)  # a slow fetch still serves the next session
    syncing.before_exit()


def _distill_in_turn(session: Session, folder: Path, event: Event) -> None:
    """A rebase fires a hook for each commit. One runs and one waits, which will see all that the rest would have."""
    with suppress(CambiumError), ExitStack() as place:
        place.enter_context(files.locked(folder / "waiting.lock", timeout=0))
        with files.locked(folder / "distill.lock", _LIFETIME_SECONDS):
            place.close()
            _record(folder, event, run(session, "distill", {}))


def _record(folder: Path, event: Event, reply: dict[str, Any]) -> None:
    """Nobody sees a hook's output, so its last reply is kept."""
    files.replace(folder / f"{event}.json", json.dumps({"at": clock.now(), **reply}, indent=2).encode())
