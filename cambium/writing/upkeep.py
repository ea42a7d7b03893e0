"""Background writes: folding recall counts into the stores, and finishing promotions."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from cambium.base import files
from cambium.base.errors import CambiumError, Refusal
from cambium.notes.items import Item, Scope, ScopedItem
from cambium.notes.snapshot import Draft, Warn
from cambium.stores.scopes import Scopes
from cambium.writing import asks, promotion, superseding

PUSH_STAMP = "usage.pushed"  # its time is that of the clone's last try, and its text says why that failed
_PAUSE_SECONDS = 5.0  # between rounds, so that a burst of recalls costs one write
_REST_FACTOR = 100  # a round on a large store is followed by a longer pause
_TEAM_SECONDS = 60.0
_COUNT_SECONDS = 6 * 3_600.0  # between commits of counts, which are noise in the user's repository
_RETRY_SECONDS = 300.0  # for what is likely to end as it did last time, such as a push with no rights
_CLOSING_SECONDS = 1.5  # what is unfinished by then stays in the journal for the next process
_log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, space: Scopes) -> None:
        self._space = space
        self._stamp = space.home.path / PUSH_STAMP
        self._background = space.background
        self._starting = threading.Lock()
        self._owed: dict[Scope, tuple[int, tuple[object, ...], int]] = {}  # journal version, snapshots, answer
        self._reconciled: tuple[str, ...] = ()
        self._reconcile_by = 0.0
        self._reconciling = threading.Lock()

    def start(self) -> None:
        """Start a thread for each scope, so that a push which hangs holds up nothing local."""
        self._background.start_once("fold-local", lambda: self._repeat(self._tend_local), grace=math.inf)
        self._background.start_once("fold-team", lambda: self._repeat(self._fold_team_when_due), grace=_CLOSING_SECONDS)

    def after_fetch(self) -> None:
        """Follow up on promotions when a branch moves, and at intervals, since a closed pull request moves none."""
        shared = self._space.shared
        if "team" not in shared:
            return
        tips = tuple(store.branch.remote_state().tip for store in shared.values())
        with self._starting:
            running = self._background.running("reconcile")
            if (tips == self._reconciled and time.monotonic() < self._reconcile_by) or running:
                return
            self._reconciled, self._reconcile_by = tips, time.monotonic() + _RETRY_SECONDS
        pending = "org" in shared and shared["team"].snapshot().having("promotion")
        unfinished = pending or any(self._stranded_retirements()) or superseding.overtaken(self._space)
        if unfinished or asks.are_waiting(self._space):
            self._background.start_once("reconcile", self._reconcile_quietly, grace=_CLOSING_SECONDS)

    def reconcile(self, warn: Warn = _log.info) -> list[str]:
        with self._reconciling:
            for copy, served in self._stranded_retirements():
                promotion.absorb(self._space, [copy.item], copy.scope, served.scope, _log.info)
            superseding.finish(self._space, _log.info)
            merged = promotion.reconcile(self._space, warn)
            asks.share_waiting(self._space, _log.info)  # last, so that a refused push holds nothing else up
            return merged

    def fold(self, scope: Scope) -> int:
        """Write the scope's outstanding recalls now, and count the items that gained some."""
        if not self.owed(scope):
            return 0
        if scope == "local":
            return self._write_counts(scope)
        self._stamp_push("")  # before the push too, in case this process is killed during it
        try:
            counted = self._write_counts(scope)
        except CambiumError as error:
            self._stamp_push(str(error))
            raise
        self._stamp_push("")
        return counted

    def owed(self, scope: Scope) -> int:
        """How many of the scope's items have recalls that are still in the journal alone."""
        catalog = self._space.catalog()
        if scope == "org" or scope not in catalog.snapshots:
            return 0
        version, snapshots = catalog.journal.version, tuple(catalog.snapshots.values())
        known = self._owed.get(scope)
        if known and known[0] == version and all(old is new for old, new in zip(known[1], snapshots, strict=True)):
            return known[2]
        served = (catalog.get(item.id) for item in catalog.journal.owed(catalog.snapshots[scope].items.get))
        count = sum(held is not None and held.scope == scope for held in served)
        self._owed[scope] = version, snapshots, count
        return count

    @property
    def count_fault(self) -> str:
        """Why the team's counts were last not pushed, by whichever process of this clone."""
        try:
            return self._stamp.read_text(encoding="utf-8", errors="replace") if self.owed("team") else ""
        except OSError:
            return ""

    def _repeat(self, work: Callable[[], None]) -> None:
        """Do the work after each pause, and a last time on closing."""
        cost, closing = 0.0, False
        while not closing:
            closing = self._background.closing.wait(max(_PAUSE_SECONDS, min(_REST_FACTOR * cost, _TEAM_SECONDS)))
            began = time.thread_time()
            _quietly(work)
            cost = time.thread_time() - began

    def _tend_local(self) -> None:
        _quietly(lambda: self.fold("local"))  # a store that cannot be written must not let the journal grow
        if self._space.journal.is_long:
            self._compact()

    def _compact(self) -> None:
        snapshots = self._space.catalog().snapshots
        counting = [snapshots[scope] for scope in ("team", "local") if scope in snapshots]

        def lookup(item_id: str) -> Item | None:
            return next((snapshot.items[item_id] for snapshot in counting if item_id in snapshot.items), None)

        def unchanged() -> bool:
            now = self._space.catalog().snapshots
            return all(now[scope] is snapshot and not snapshot.damage for scope, snapshot in snapshots.items())

        self._space.journal.compact(lookup, is_complete=unchanged)

    def _fold_team_when_due(self) -> None:
        if self._is_due() and self.owed("team"):
            # Held throughout, so that no other process queues a second commit behind a slow push.
            with files.locked(self._stamp.with_name(f"{PUSH_STAMP}.lock"), timeout=0):
                if self._is_due():
                    self._stamp.touch()  # with no stamp there would be no limit, so this failure is not passed over
                    self.fold("team")

    def _is_due(self) -> bool:
        try:
            status = self._stamp.stat()
        except FileNotFoundError:
            return True
        return abs(time.time() - status.st_mtime) >= (_RETRY_SECONDS if status.st_size else _COUNT_SECONDS)

    def _stamp_push(self, fault: str) -> None:
        with suppress(OSError):
            self._stamp.write_text(fault, encoding="utf-8", errors="replace")

    def _write_counts(self, scope: Scope) -> int:
        def add_counts(draft: Draft) -> int:
            return len([draft.put(item) for item in self._space.journal.owed(draft.get)])

        return self._space.stores[scope].apply(add_counts, "Count recalls")

    def _stranded_retirements(self) -> Iterator[tuple[ScopedItem, ScopedItem]]:
        """Copies that were deprecated during a promotion which then died, each with the active one that is served."""
        catalog = self._space.catalog()
        for scope, snapshot in catalog.snapshots.items():
            for item in () if scope == "org" else snapshot.where(lambda facet: not facet.active):
                served = catalog.get(item.id)
                if served and served.item.active and promotion.is_copy_of(item, served.item):
                    yield ScopedItem(scope, item), served

    def _reconcile_quietly(self) -> None:
        if not _quietly(self.reconcile):
            self._reconcile_by = time.monotonic() + _TEAM_SECONDS


def _quietly(work: Callable[[], object]) -> bool:
    """Do the work, and tell whether it succeeded. No caller was promised it, and a later round tries again."""
    try:
        work()
    except (CambiumError, Refusal, OSError) as error:
        _log.info("Upkeep was put off: %s", error)
    except Exception:
        _log.exception("Upkeep failed")
    else:
        return True
    return False
