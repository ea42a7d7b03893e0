"""This runs library code for a command, with one session and a progress bar."""

from collections.abc import Callable, Mapping
from typing import Any

from cambium.base.errors import CambiumError
from cambium.cli.output import progress_bar
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from cambium.tools import answer


def reply_of(work: Callable[[Call], Mapping[str, object]], *, needs_setup: bool = True) -> dict[str, Any]:
    """For commands that are not tools. A failure is a reply with `error`."""

    def configured_work(call: Call) -> Mapping[str, object]:
        state = call.session.state()
        if needs_setup and state.space is None:
            raise CambiumError(f"{state.gaps[0]['cost']} {state.gaps[0]['fix']}")
        return work(call)

    session = Session()
    try:
        with progress_bar() as progress:
            return answer(Call(session, progress=progress), configured_work)
    finally:
        session.close()
