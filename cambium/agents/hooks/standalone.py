"""This is a hook's detached worker. It distills, and does any job for which no server is running."""

import json
import os
import signal
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from cambium.agents.hooks import answering
from cambium.base import clock, files
from cambium.base.errors import CambiumError
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.stores import syncing
from cambium.tools import run

_KEPT = ("status", "error")
_LIFETIME_SECONDS = 600
_RECALL_SECONDS = 60  # past the hook's own limit, what it indexes still serves the next one


def work(job: Mapping[str, Any], project: str, pipe: int) -> None:
    kind = job["job"]
    searches = kind == "prompt" or job.get("sure", False)
    signal.alarm(_RECALL_SECONDS if searches else _LIFETIME_SECONDS)
    session = Session(Path(project), overrides={} if searches else {"CAMBIUM_MODEL": "none"})
    space = session.state().space
    if space is None:
        return
    if searches:
        space.search.engine.loader.may_prepare = False  # nobody asked for a download
    if kind not in ("session-end", "post-commit"):
        with suppress(BrokenPipeError), os.fdopen(pipe, "w") as hook:
            print(json.dumps(answering.answer(Call(session), job)), file=hook)
    else:
        space.home.create()
        _distill_in_turn(Call(session), kind)
    # A slow fetch still serves the next session.
    session.close(timeout=0 if searches else 2 * space.settings.git_timeout)
    syncing.before_exit()


def _distill_in_turn(call: Call, event: str) -> None:
    """Distill, unless another hook already waits to. A rebase fires a hook for each commit."""
    folder = call.space.home.path / "hooks"
    with suppress(CambiumError), ExitStack() as place:
        place.enter_context(files.locked(folder / "waiting.lock", timeout=0))
        with files.locked(folder / "distill.lock", _LIFETIME_SECONDS):
            place.close()
            reply = run(call.session, "distill", {})
            # Nobody sees this hook's output, so its outcome is kept, but no note's text: that could not be purged.
            kept = {name: value for name, value in reply.items() if isinstance(value, int) or name in _KEPT}
            files.replace(folder / f"{event}.json", json.dumps({"at": clock.now(), **kept}, indent=2).encode())
