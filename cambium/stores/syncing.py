"""This keeps the shared stores and the followed branches fresh, without putting the network on a read's path."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from cambium.base import clock, git_command
from cambium.base.errors import CambiumError
from cambium.stores import git_late_fetch
from cambium.stores.git_store import GitStore
from cambium.stores.remote_state import RemoteState
from cambium.stores.tracked_branch import TrackedBranch
from cambium_system.background import Background, Task

_FIRST_WAIT_SECONDS = 2.0
_FETCHES_AT_ONCE = 8


def before_exit() -> None:
    """Do what atexit would. Call this before os._exit, which skips that."""
    git_late_fetch.start_put_off()
    git_command.stop_running()


class Syncer:
    """This fetches the shared stores in the background, and publishes what waits to be."""

    def __init__(self, stores: Iterable[GitStore], interval: float, background: Background) -> None:
        self.after_fetch: Callable[[], None] = lambda: None
        self._stores = list(stores)
        self._interval = interval
        self._background = background
        self._fetches: dict[GitStore, Task] = {}
        self._starting = threading.Lock()
        self._has_waited = False

    def before_read(self) -> None:
        if self._interval == 0 and not any(_is_silent(store.branch) for store in self._stores):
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
        lines: list[str] = []
        for store in self._stores:
            with suppress(CambiumError):  # the snapshot reports a repository that cannot be read
                seen = store.branch.remote_state()
                lines += store.loss_warning(seen), self._warning(store, seen)
        return list(filter(None, lines))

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
        return _is_slow(self._fetches.get(store))

    def _is_old(self, store: GitStore, last: Task) -> bool:
        return time.monotonic() - last.began >= self._interval and not _was_just_tried(store.branch, self._interval)

    def _warning(self, store: GitStore, seen: RemoteState) -> str:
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


class Fetcher:
    """This fetches branches that are only read, of which there may be dozens. A read between rounds costs nothing."""

    def __init__(self, branches: Callable[[], list[TrackedBranch]], interval: float, background: Background) -> None:
        self.changes = 0  # rises whenever a fetch brings news
        self._branches = branches
        self._interval = interval
        self._background = background
        self._fetches: dict[TrackedBranch, Task] = {}
        self._starting = threading.Lock()
        self._turns = threading.Semaphore(_FETCHES_AT_ONCE)
        self._next_round = 0.0
        self._has_waited = False

    def before_read(self) -> None:
        """Start a round if one is due. Only the first is waited for, briefly, unless the interval is zero."""
        self.start_due()
        if self._interval == 0 or not self._has_waited:
            for branch, fetch in list(self._fetches.items()):
                is_awaited = self._interval == 0 and not _is_silent(branch)
                fetch.join(None if is_awaited else max(0.0, fetch.began + _FIRST_WAIT_SECONDS - time.monotonic()))
            self._has_waited = True

    def start_due(self) -> None:
        if time.monotonic() >= self._next_round:
            self._next_round = time.monotonic() + self._interval
            # A little slack, or a round would find that the one before it has just tried.
            self._start(branch for branch in self._branches() if not _was_just_tried(branch, self._interval / 2))

    def fetch_now(self) -> None:
        self._next_round = time.monotonic() + self._interval
        self._start(self._branches())
        for fetch in list(self._fetches.values()):
            fetch.join()

    def put_off_slow_fetches(self) -> None:
        for branch, fetch in list(self._fetches.items()):
            if _is_slow(fetch):
                git_late_fetch.put_off(branch)

    def _start(self, branches: Iterable[TrackedBranch]) -> None:
        with self._starting:
            for branch in branches:
                if fetch := self._background.start_once(f"fetch-{branch.folder}", partial(self._fetch, branch)):
                    self._fetches[branch] = fetch

    def _fetch(self, branch: TrackedBranch) -> None:
        with self._turns, suppress(CambiumError):
            before = branch.remote_state()
            with suppress(CambiumError):  # the branch keeps the reason, and each recall reports it
                branch.refresh()
            after = branch.remote_state()
            self.changes += (before.tip, before.error) != (after.tip, after.error)


def _is_slow(fetch: Task | None) -> bool:
    return fetch is not None and fetch.is_alive() and time.monotonic() - fetch.began >= _FIRST_WAIT_SECONDS


def _was_just_tried(branch: TrackedBranch, seconds: float) -> bool:
    """Tell whether any process of the clone has asked the remote within that time."""
    with suppress(CambiumError):
        return 0 <= time.time() - branch.remote_state().tried_at < seconds
    return False


def _is_silent(branch: TrackedBranch) -> bool:
    with suppress(CambiumError):  # the snapshot reports a repository that cannot be read
        return branch.remote_state().timed_out
    return False
