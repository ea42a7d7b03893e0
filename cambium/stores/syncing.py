"""Keeps the shared stores fresh without putting the network on a read's path."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from cambium.base import clock, git_command
from cambium.base.errors import CambiumError
from cambium.stores import git_late_fetch
from cambium.stores.git_store import GitStore
from cambium_system.background import Background, Task

_FIRST_WAIT_SECONDS = 2.0


def before_exit() -> None:
    """Call it before os._exit, which skips atexit."""
    git_late_fetch.start_put_off()
    git_command.stop_running()


class Syncer:
    def __init__(self, stores: Iterable[GitStore], interval: float, background: Background) -> None:
        self.after_fetch: Callable[[], None] = lambda: None
        self._stores = list(stores)
        self._interval = interval
        self._background = background
        self._fetches: dict[GitStore, Task] = {}
        self._starting = threading.Lock()
        self._has_waited = False

    def before_read(self) -> None:
        if self._interval == 0 and not any(map(_is_silent, self._stores)):
            self.fetch_now()
            return
        fetches = self.start_due()
        if self._interval == 0 or not self._has_waited:
            for fetch in fetches:
                fetch.join(max(0.0, fetch.began + _FIRST_WAIT_SECONDS - time.monotonic()))
            self._has_waited = True

    def start_due(self) -> list[Task]:
        with self._starting:
            for store in self._stores:
                last = self._fetches.get(store)
                is_due = last is None or (not last.is_alive() and self._is_old(store, last))
                if is_due and (fetch := self._start(store)):
                    self._fetches[store] = fetch
            return list(self._fetches.values())

    def fetch_now(self) -> None:
        """Fetch every store side by side, and wait. A failure shows in `warnings`."""
        fetches = {store: fetch for store in self._stores if (fetch := self._start(store))}
        for store in self._stores:
            if store in fetches:
                fetches[store].join()
            else:  # a call that outlasts its workspace
                self._fetch(store)
        with self._starting:
            self._fetches |= fetches
        self._has_waited = True

    def warnings(self) -> list[str]:
        return [line for store in self._stores for line in (_loss_warning(store), self._warning(store)) if line]

    def put_off_slow_fetches(self) -> None:
        for store in filter(self._is_overdue, self._stores):
            git_late_fetch.put_off(store.branch)

    def _start(self, store: GitStore) -> Task | None:
        return self._background.start(f"fetch-{store.scope}", lambda: self._fetch(store))

    def _fetch(self, store: GitStore) -> None:
        with suppress(CambiumError):  # the branch keeps the reason, and each read reports it
            store.sync()
        store.snapshot()  # parsed here, not by the next read
        self.after_fetch()

    def _is_overdue(self, store: GitStore) -> bool:
        fetch = self._fetches.get(store)
        return fetch is not None and fetch.is_alive() and time.monotonic() - fetch.began >= _FIRST_WAIT_SECONDS

    def _is_old(self, store: GitStore, last: Task) -> bool:
        # Another process of this clone may have fetched meanwhile.
        recently_tried = 0 <= time.time() - store.branch.sighting().tried_at < self._interval
        return time.monotonic() - last.began >= self._interval and not recently_tried

    def _warning(self, store: GitStore) -> str:
        try:
            seen = store.branch.sighting()
        except CambiumError:
            return ""  # the snapshot reports a repository that cannot be read
        if not seen.has_remote:
            return store.no_remote_warning if seen.unpublished else ""
        if not (seen.error or self._is_overdue(store)):
            waiting = f"The {store.scope} changes made with no remote are not published yet. Run `cambium sync`."
            return waiting if seen.unpublished else ""
        trouble = f"could not be synced ({seen.error})" if seen.error else "has not answered yet"
        if seen.synced_at is None:
            served = "the copy that is in the clone, of unknown age" if seen.tip else "nothing from it"
        else:
            served = f"the last copy, {clock.describe_age(time.time() - seen.synced_at)} old"
        return f"The {store.scope} remote {trouble}; serving {served}."


def _loss_warning(store: GitStore) -> str:
    with suppress(CambiumError):  # the snapshot reports a repository that cannot be read
        return store.loss_warning(store.branch.sighting())
    return ""


def _is_silent(store: GitStore) -> bool:
    with suppress(CambiumError):  # the snapshot reports a repository that cannot be read
        return store.branch.sighting().timed_out
    return False
