"""Hooks remember a conversation as empty files, named for facts and for checksums. They hold no text.

Making a file is atomic, so hooks that run at once need no lock to agree on which of them acts.
"""
# ruff: noqa: PTH103, PTH108, PTH110, PTH111, PTH118, PTH204, PTH208

import os
import time
from contextlib import suppress

from cambium.servers.ipc.wire import digest

_KEPT_SECONDS = 7 * 86_400  # not only until its session ends, since a conversation can be resumed


class Conversation:
    def __init__(self, worktree: str, name: str) -> None:
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        self._all = os.path.join(state, "cambium", "conversations")
        self._folder = os.path.join(self._all, digest(worktree) + digest(name))
        if not os.path.exists(self._folder):
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            self._forget_old()
        if self.mark("began"):
            os.utime(self._path("began"), (time.time(),) * 2)  # a file system's own clock lags

    @property
    def began(self) -> float:
        return os.path.getmtime(self._path("began"))

    def has(self, fact: str, about: str = "") -> bool:
        return os.path.exists(self._path(fact, about))

    def mark(self, fact: str, about: str = "") -> bool:
        """Record a fact, and return True to the one caller that is first."""
        try:
            os.close(os.open(self._path(fact, about), os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            return False
        return True

    def mark_again(self, fact: str, about: str, seconds: float) -> bool:
        """Do as `mark` does, for a fact that lapses after so many seconds."""
        with suppress(FileNotFoundError):
            if time.time() - os.path.getmtime(path := self._path(fact, about)) > seconds:
                os.utime(path)
                return True
        return self.mark(fact, about)

    def forget(self, *facts: str) -> None:
        for name in os.listdir(self._folder):
            if name.partition("-")[0] in facts:
                with suppress(FileNotFoundError):  # another hook is at it too
                    os.unlink(os.path.join(self._folder, name))

    def _path(self, fact: str, about: str = "") -> str:
        return os.path.join(self._folder, f"{fact}-{digest(about)}" if about else fact)

    def _forget_old(self) -> None:
        for name in os.listdir(self._all):
            with suppress(OSError):  # another hook is at it too
                if time.time() - os.path.getmtime(folder := os.path.join(self._all, name)) > _KEPT_SECONDS:
                    import shutil  # late, since it is slow to load

                    shutil.rmtree(folder)
