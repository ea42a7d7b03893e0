"""This tells how fresh this clone's copies of the shared scopes are."""

import time
from contextlib import suppress
from typing import NamedTuple

from cambium.base import clock
from cambium.base.errors import CambiumError
from cambium.notes.items import Scope
from cambium.runtime.workspace import Workspace

_WAIT_SECONDS = 1.5


class ScopeCopy(NamedTuple):
    """This is the state of this clone's copy of one scope."""

    scope: Scope
    synced_at: float | None  # None if it has no remote, or was never fetched
    loss: str  # the warning, if its branch was deleted or rewound
    error: str  # why the last fetch failed


def catch_up(space: Workspace) -> None:
    """People pause between pages, so a fetch that has fallen due gets a moment to finish."""
    if space.settings.sync_seconds and not any(copy.error for copy in copies(space)):
        for fetch in space.syncer.start_due():
            fetch.join(max(0.0, fetch.began + _WAIT_SECONDS - time.monotonic()))


def copies(space: Workspace) -> list[ScopeCopy]:
    found = []
    for scope, store in space.shared.items():
        with suppress(CambiumError):  # the snapshot reports a repository that cannot be read
            seen = store.branch.remote_state()
            synced_at = seen.synced_at if seen.has_remote else None
            found.append(ScopeCopy(scope, synced_at, store.loss_warning(seen), seen.error or ""))
    return found


def age(held: list[ScopeCopy]) -> str:
    """Return the age of the oldest copy in words, or nothing if none was ever fetched."""
    times = [copy.synced_at for copy in held if copy.synced_at]
    return clock.describe_age(time.time() - min(times)) if times else ""
