"""This warms a server's index, keeps it fresh while the server is idle, and saves the recall counts at the end."""

import logging
import threading
import time
from collections.abc import Callable, Iterable

from cambium.base.errors import CambiumError, Refusal
from cambium.runtime.workspace import Workspace
from cambium_models.profiles import NO_MODEL

_POLL_SECONDS = 0.5
_REMINDER_SECONDS = 30.0
_SLOWEST_ROUND_SECONDS = 15.0
_log = logging.getLogger(__name__)


class Refresher:
    """This does the background work of one server process."""

    def __init__(self, space: Workspace, narrowed: Iterable[Workspace]) -> None:
        # Once set it stays set: else one large promotion would take every replica out of service at the same time.
        self.ready = threading.Event()
        self._space = space
        self._views = [space, *narrowed]
        self._closing = space.background.closing

    def start(self, on_ready: Callable[[], None]) -> None:
        self._space.background.start("refresher", lambda: self._run(on_ready))

    def close(self, seconds: float) -> None:
        """Write the outstanding recall counts and close the workspace, giving up after `seconds`."""
        if flush := self._space.background.start("flush", self._flush):
            flush.join(seconds)
            if flush.is_alive():
                _log.warning("Gave up after %g s; recall counts not pushed stay in the clone's journal", seconds)
        for view in reversed(self._views):
            view.close()

    def _run(self, on_ready: Callable[[], None]) -> None:
        interval = self._space.settings.sync_seconds
        pause = min(max(interval / 2, _POLL_SECONDS), _SLOWEST_ROUND_SECONDS) if interval else _SLOWEST_ROUND_SECONDS
        while not self._closing.is_set():
            try:
                if self.ready.is_set():
                    for view in self._views:
                        view.warm_up()  # or the first question after a quiet night would get last night's answer
                elif self._warm():
                    on_ready()
                    self.ready.set()
            except Exception:
                _log.exception("Refreshing the index failed, and will be tried again")
            self._closing.wait(pause)

    def _warm(self) -> bool:
        space = self._space
        space.search.engine.start()
        space.syncer.fetch_now()
        space.fetcher.fetch_now()
        for line in (*space.setup_warnings, *space.syncer.warnings()):
            _log.warning("%s", line)
        for view in self._views:  # in turn, so that each finds the vectors of the one before
            retrieval = self._wait_for_vectors(view)
        if retrieval:
            _log.info("Ready, with %s recall", retrieval)
        return bool(retrieval)

    def _wait_for_vectors(self, space: Workspace) -> str:
        """Return how it will recall, or nothing if the server closes first."""
        from cambium_index.scoring.ranking import Request

        space.search.warm_up()
        remind_at = 0.0
        while not self._closing.is_set():
            trial = space.search.engine.rank(Request("is the index warm"))
            if trial.mode == "hybrid" or space.settings.model == NO_MODEL:
                return trial.mode
            if time.monotonic() >= remind_at:
                remind_at = time.monotonic() + _REMINDER_SECONDS
                _log.info("Not ready yet. %s", " ".join(trial.warnings))
            self._closing.wait(_POLL_SECONDS)
        return ""

    def _flush(self) -> None:
        for scope in ("local", "team"):
            try:
                self._space.upkeep.fold(scope)
            except (CambiumError, Refusal, OSError) as error:
                _log.warning("The %s recall counts stay in the clone's journal: %s", scope, error)
