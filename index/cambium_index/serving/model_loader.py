"""Gets a model ready in the background: loads it if it is compiled, and has another process compile it if not."""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cambium_index.tuning import preparation
from cambium_models import profiles
from cambium_models.calibration import Calibration
from cambium_models.profiles import NO_MODEL, ModelError, Profile
from cambium_models.running.encoder import NotPrepared, ProfileEncoder, is_prepared
from cambium_system import files
from cambium_system.background import Background, Task, outlive

_RETRY_SECONDS = 300


@dataclass(frozen=True)
class Ready:
    encoder: ProfileEncoder
    calibration: Calibration


class ModelLoader:
    def __init__(self, name: str, cache: Path, background: Background) -> None:
        self.name = name
        self.may_prepare = True  # False: a model that is not ready is neither downloaded nor compiled
        self.ready: Ready | None = None
        self.profile: Profile | None = None
        self._cache = cache
        self._failure = f"CAMBIUM_MODEL is {NO_MODEL}" if name == NO_MODEL else ""
        self._failed_at = 0.0
        self._thread: Task | None = None
        self._starting = threading.Lock()
        self._not_worth_waiting = threading.Event()  # it is ready, has failed, or needs a download
        self._background = background
        self._closing = background.closing

    def start(self) -> None:
        with self._starting:
            busy = self._thread is not None and self._thread.is_alive()
            resting = self._failure and time.monotonic() - self._failed_at < _RETRY_SECONDS
            if self.name == NO_MODEL:
                self._not_worth_waiting.set()
            elif not (self.ready or busy or (resting and not self._is_prepared())):
                self._not_worth_waiting.clear()
                self._thread = self._background.start("load-model", self._run)
                if self._thread is None:
                    self._not_worth_waiting.set()

    def wait(self, seconds: float) -> Ready | None:
        """Wait for a model that only needs loading, never for a download."""
        if self.ready is None:
            self.start()
            self._not_worth_waiting.wait(seconds)
        return self.ready

    def join(self, seconds: float) -> bool:
        """Wait for the whole preparation. True once it has ended, well or not."""
        if self._thread:
            self._thread.join(seconds)
        return not (self._thread and self._thread.is_alive())

    @property
    def state(self) -> str:
        """Why there is no model yet."""
        if self._failure:
            return self._failure
        if self.profile is None or self._is_prepared():
            return "the model is loading"
        step, failure = self._note(preparation.STEP_FILE), self._note(preparation.FAILURE_FILE)
        earlier = f"; the last attempt failed: {failure}" if failure else ""
        return f"the model is being prepared in the background ({step or 'starting'}){earlier}"

    def _is_prepared(self) -> bool:
        profile = self.profile
        return bool(
            profile and is_prepared(profile, self._cache) and preparation.base_calibration(profile, self._cache)
        )

    def _run(self) -> None:
        try:
            self.profile = profile = profiles.resolve(self.name)
            self._failure = ""
            try:
                self.ready = self._load(profile)
            except NotPrepared:
                if not self.may_prepare:
                    raise ModelError("it is not prepared yet") from None
                self._not_worth_waiting.set()
                self._prepare(profile)
                if not self._closing.is_set():
                    self.ready = self._load(profile)
        except (ModelError, OSError) as error:
            self._failure, self._failed_at = f"the model is not available: {error}", time.monotonic()
        finally:
            self._not_worth_waiting.set()

    def _load(self, profile: Profile) -> Ready:
        calibration = preparation.base_calibration(profile, self._cache)
        if calibration is None:
            raise NotPrepared(f"{profile.name} has no calibration")
        return Ready(ProfileEncoder(profile, self._cache, self._background), calibration)

    def _prepare(self, profile: Profile) -> None:
        folder = profile.folder_in(self._cache)
        folder.mkdir(parents=True, exist_ok=True)
        while _is_held(folder / preparation.LOCK_FILE):  # another process is at it
            if self._closing.wait(0.3):
                return
        if self._is_prepared():
            return
        log = folder / "preparation.log"
        child = outlive(preparation.__name__, profile.name, self._cache, log=log)  # the next command finds it ready
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            if self._closing.wait(0.1):
                return
        if ended[1]:
            raise ModelError(self._note(preparation.FAILURE_FILE) or f"preparing it failed; see {log}")

    def _note(self, name: str) -> str:
        with suppress(OSError):
            if self.profile:
                return (self.profile.folder_in(self._cache) / name).read_text(encoding="utf-8", errors="replace")
        return ""


def _is_held(path: Path) -> bool:
    try:
        with files.locked(path, timeout=0):
            return False
    except files.LockBusy:
        return True
