"""Keeps the shared stores fresh without putting the network on a read's path."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from cambium.base import clock, git_command
from cambium.base.errors import CambiumError
from cambium.stores import git_late_fetch
from cambium.stores.git_store import GitStore

_FIRST_WAIT_SECONDS = 2.0
_log = logging.getLogger(__name__)


class _Fetch(threading.Thread):
    def __init__(self, store: GitStore, then: Callable[[], None]) -> None:
        super().__init__(name=f"fetch-{store.scope}", daemon=True)
        self.began = time.monotonic()
        self.store = store
        self._then = then
        self.start()

    @property
    def overdue(self) -> bool:
        return self.is_alive() and time.monotonic() - self.began >= _FIRST_WAIT_SECONDS

    def wait_briefly(self) -> None:
        self.join(max(0.0, self.began + _FIRST_WAIT_SECONDS - time.monotonic()))

    def run(self) -> None:
        try:
            with suppress(CambiumError):  # the branch keeps the reason, and each read reports it
                self.store.sync()
            self.store.snapshot()  # parsed here, not by the next read
            self._then()
        except Exception:
            _log.exception("The background fetch failed")


@atexit.register
def before_exit() -> None:
    """Stop the git commands that are running. Call it before os._exit, which skips atexit."""
    # Commands that all exit before their fetch ends would otherwise serve the same old copy for ever.
    for store in {thread.store for thread in threading.enumerate() if isinstance(thread, _Fetch) and thread.overdue}:
        with suppress(OSError):
            git_late_fetch.start(store.branch)
    git_command.stop_running()


class Syncer:
    def __init__(self, stores: Iterable[GitStore], interval: float, after_fetch: Callable[[], None]) -> None:
        self._stores = list(stores)
        self._interval = interval
        self._after_fetch = after_fetch
        self._fetches: dict[GitStore, _Fetch] = {}
        self._starting = threading.Lock()
        self._has_waited = False

    def before_read(self) -> None:
        if self._interval == 0 and not any(map(_is_silent, self._stores)):
            self.fetch_now()
            return
        fetches = self.start_due()
        if self._interval == 0 or not self._has_waited:
            for fetch in fetches:
                fetch.wait_briefly()
            self._has_waited = True

    def start_due(self) -> list[_Fetch]:
        with self._starting:
            for store in self._stores:
                last = self._fetches.get(store)
                if last is None or (not last.is_alive() and self._is_old(store, last)):
                    self._fetches[store] = _Fetch(store, self._after_fetch)
            return list(self._fetches.values())

    def fetch_now(self) -> None:
        """Fetch every store side by side, and wait. A failure shows in `warnings`."""
        fetches = {store: _Fetch(store, self._after_fetch) for store in self._stores}
        for fetch in fetches.values():
            fetch.join()
        with self._starting:
            self._fetches |= fetches
        self._has_waited = True

    def warnings(self) -> list[str]:
        return [line for store in self._stores if (line := self._warning(store))]

    def _is_old(self, store: GitStore, last: _Fetch) -> bool:
        # Another process of this clone may have fetched meanwhile.
        recently_tried = 0 <= time.time() - store.branch.sighting().tried_at < self._interval
        return time.monotonic() - last.began >= self._interval and not recently_tried

    def _warning(self, store: GitStore) -> str:
        try:
            seen = store.branch.sighting()
        except CambiumError:
            return ""  # the snapshot reports a repository that cannot be read
        fetch = self._fetches.get(store)
        overdue = fetch is not None and fetch.overdue
        if not seen.has_remote:
            return no_remote_warning(store) if seen.unpublished else ""
        if not (seen.error or overdue):
            waiting = f"The {store.scope} changes made with no remote are not published yet. Run `cambium sync`."
            return waiting if seen.unpublished else ""
        trouble = f"could not be synced ({seen.error})" if seen.error else "has not answered yet"
        if seen.synced_at is None:
            served = "the copy that is in the clone, of unknown age" if seen.tip else "nothing from it"
        else:
            served = f"the last copy, {clock.describe_age(time.time() - seen.synced_at)} old"
        return f"The {store.scope} remote {trouble}; serving {served}."


def _is_silent(store: GitStore) -> bool:
    with suppress(CambiumError):  # the snapshot reports a repository that cannot be read
        return store.branch.sighting().timed_out
    return False


def no_remote_warning(store: GitStore) -> str:
    return (
        f"There is no remote named {store.branch.remote}, so {store.scope} scope lives in a local ref of "
        f"{store.git.folder} alone. It is published once that remote exists."
    )
