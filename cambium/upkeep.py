"""Background writes: folding recall counts into the stores, and tidying up after merged pull requests."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from cambium import files, promotion
from cambium.errors import CambiumError, Refusal
from cambium.items import Scope
from cambium.stores.snapshot import Draft

if TYPE_CHECKING:
    from cambium.workspace import Workspace

_PAUSE_SECONDS = 5.0  # between rounds, so that a burst of recalls costs one write
_TEAM_SECONDS = 60.0
_CLOSING_SECONDS = 1.5  # what is unfinished by then stays in the journal for the next process
_log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, space: "Workspace") -> None:
        self._space = space
        self._closing = threading.Event()
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None
        self._reconciled: tuple[str, ...] = ()
        self._reconciling = threading.Lock()
        self._reconciler: threading.Thread | None = None
        self.count_fault = ""  # why the team's counts were last not pushed

    def start(self) -> None:
        with self._starting:
            if self._thread is None and not self._closing.is_set():
                self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)
                self._thread.start()

    def after_fetch(self) -> None:
        """Follow up on pending pull requests, once for each state of the two branches."""
        shared = self._space.shared
        if len(shared) < 2 or not any(item.promotion for item in shared["team"].snapshot().items.values()):
            return
        tips = tuple(store.branch.sighting().tip for store in shared.values())
        with self._starting:
            if tips != self._reconciled and not (self._reconciler and self._reconciler.is_alive()):
                self._reconciled = tips
                self._reconciler = threading.Thread(target=_quietly, args=[self.reconcile], daemon=True)
                self._reconciler.start()

    def reconcile(self) -> list[str]:
        with self._reconciling:
            return promotion.reconcile(self._space)

    def fold(self, scope: Scope) -> int:
        """Write the scope's outstanding recalls now, and count the items that gained some."""
        space = self._space
        store = space.stores.get(scope)
        if store is None or not self.owed(scope):
            return 0

        def add_counts(draft: Draft) -> int:
            return len([draft.put(item) for item in space.journal.owed(draft.get)])

        return store.apply(add_counts, "Count recalls")

    def owed(self, scope: Scope) -> int:
        """How many of the scope's items have recalls that are still in the journal alone."""
        catalog = self._space.catalog()
        if scope not in catalog.snapshots:
            return 0
        served = (catalog.get(item.id) for item in catalog.journal.owed(catalog.snapshots[scope].items.get))
        return sum(held is not None and held.scope == scope for held in served)

    def close(self) -> None:
        self._closing.set()
        deadline = time.monotonic() + _CLOSING_SECONDS
        if self._thread:
            _quietly(lambda: self.fold("local"))
        for thread in filter(None, (self._thread, self._reconciler)):
            thread.join(max(0.0, deadline - time.monotonic()))

    def _run(self) -> None:
        while not self._closing.wait(_PAUSE_SECONDS):
            _quietly(lambda: self.fold("local"))
            _quietly(self._compact)
            _quietly(self._fold_team_when_due)
        _quietly(self._fold_team_when_due)

    def _compact(self) -> None:
        snapshots = self._space.catalog().snapshots.values()
        self._space.journal.compact(
            lambda item_id: next((held.items[item_id] for held in snapshots if item_id in held.items), None)
        )

    def _fold_team_when_due(self) -> None:
        stamp = self._space.home.path / "usage.pushed"

        def due() -> bool:
            return not (stamp.exists() and abs(time.time() - stamp.stat().st_mtime) < _TEAM_SECONDS)

        if not due() or not self.owed("team"):
            return
        with files.locked(stamp.with_name("usage.pushed.lock")):
            if not due():
                return
            stamp.touch()  # before trying, so that a clone with no push rights also tries only once a minute
        try:
            self.fold("team")
            self.count_fault = ""
        except CambiumError as error:
            self.count_fault = str(error)
        stamp.touch()


def _quietly(work: Callable[[], object]) -> None:
    """Nothing here was promised to a caller, and a later round tries again."""
    try:
        work()
    except (CambiumError, Refusal, OSError) as error:
        _log.info("Upkeep was put off: %s", error)
    except Exception:
        _log.exception("Upkeep failed")
