"""The local scope: one JSON file, locked and replaced whole."""

import threading

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.config.home import Home
from cambium.notes.snapshot import Change, Draft, Proposal, Snapshot, T, Warn
from cambium.stores import codec

_REMEDY = "fix the JSON by hand, or move the file away to start afresh."


class LocalStore:
    def __init__(self, home: Home) -> None:
        self.path = home.path / codec.FILE_NAME
        self.lock_file = home.path / "knowledge.lock"
        self._home = home
        self._reading = threading.RLock()
        self._identity: files.FileIdentity | None = None
        self._snapshot = Snapshot()
        self._data: bytes | None = None  # what the snapshot was made from

    def snapshot(self) -> Snapshot:
        return self._read(trust_identity=True)

    def apply(self, change: Change[T], message: str = "") -> T:
        try:
            self._home.create()
            with files.locked(self.lock_file):
                # File times are coarse and inodes are reused, so a write builds on the bytes themselves.
                with self._reading:
                    draft, built_on = Draft(self._read(trust_identity=False)), self._data
                result = change(draft)
                if draft.changed:
                    data, written = codec.encode(draft, str(self.path))
                    files.replace(self.path, data, lambda: self._refuse_if_edited(built_on))
                    with self._reading:  # no identity, so that the next read sees an edit made just after this
                        self._identity, self._snapshot, self._data = None, written, data
                return result
        except OSError as error:
            raise CambiumError(
                f"Could not write {self.path}: {error.strerror}. Nothing was stored; "
                "check free space and permissions, then try again."
            ) from error

    def write(self, change: Change[T], message: str, warn: Warn) -> tuple[T, Proposal | None]:
        return self.apply(change, message), None

    def _refuse_if_edited(self, built_on: bytes | None) -> None:
        """An editor takes no lock, and recall counts are written at moments that its user cannot know."""
        if (self.path.read_bytes() if self.path.exists() else None) != built_on:
            raise CambiumError(f"{self.path} was edited during this write. Nothing was stored; try again.")

    def _read(self, *, trust_identity: bool) -> Snapshot:
        with self._reading:
            try:
                identity = files.identity(self.path)
                if identity is None and self._data is not None:
                    self._snapshot, self._data = Snapshot(), None
                elif identity is not None and (identity != self._identity or not trust_identity):
                    data = self.path.read_bytes()
                    if data != self._data:
                        self._snapshot, self._data = codec.decode(data, self._snapshot, str(self.path), _REMEDY), data
            except OSError as error:
                return Snapshot(damage=f"Could not read {self.path}: {error.strerror}. Check its permissions.")
            self._identity = identity
            return self._snapshot
