"""What a clone last saw of a remote branch is kept in a small file, which a read checks with one stat."""

import threading
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from cambium.base import files


class RemoteState(BaseModel):
    model_config = ConfigDict(frozen=True)

    branch: str
    tip: str = ""
    unpublished: bool = False  # the tip has commits that were made while there was no remote
    has_remote: bool = True
    synced_at: float | None = None
    tried_at: float = 0
    error: str = ""
    timed_out: bool = False
    last: str = ""  # the remote's own tip
    dropped: tuple[str, ...] = ()  # former tips that the branch no longer contains, oldest first
    in_refs: bool = False  # whether the private refs hold those commits


class RemoteStateFile:
    def __init__(self, path: Path, rebuild: Callable[[RemoteState | None], RemoteState]) -> None:
        """`rebuild` is given what an earlier release wrote, or None if the file is lost."""
        self._path = path
        self._rebuild = rebuild
        self._cached: tuple[files.FileIdentity | None, RemoteState] | None = None
        self._reading = threading.Lock()

    def read(self) -> RemoteState:
        with self._reading:
            identity = files.identity(self._path)
            if self._cached is None or self._cached[0] != identity:
                self._cached = identity, self._load()
            return self._cached[1]

    def save(self, seen: RemoteState) -> None:
        files.replace(self._path, seen.model_dump_json().encode())
        self.hold(seen)

    def hold(self, seen: RemoteState) -> None:
        """Keep a state in memory alone, until the file changes."""
        with self._reading:
            self._cached = files.identity(self._path), seen

    def _load(self) -> RemoteState:
        try:
            seen = RemoteState.model_validate_json(self._path.read_bytes())
        except (OSError, ValidationError):
            return self._rebuild(None)
        return seen if "last" in seen.model_fields_set else self._rebuild(seen)
