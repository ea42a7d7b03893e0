"""The local scope: one JSON file, locked and replaced whole."""

import threading

from cambium import files
from cambium.errors import CambiumError
from cambium.home import Home
from cambium.stores import codec
from cambium.stores.snapshot import Change, Draft, Snapshot, T

_REMEDY = "fix the JSON by hand, or move the file away to start afresh."


class LocalStore:
    def __init__(self, home: Home) -> None:
        self.path = home.path / codec.FILE_NAME
        self._home = home
        self._reading = threading.Lock()
        self._identity: files.FileIdentity | None = None
        self._snapshot = Snapshot()
        self._data: bytes | None = None  # what the snapshot was made from

    def snapshot(self) -> Snapshot:
        return self._read(trust_identity=True)

    def apply(self, change: Change[T], message: str = "") -> T:
        try:
            self._home.create()
            with files.locked(self._home.path / "knowledge.lock"):
                # File times are coarse and inodes are reused, so a write builds on the bytes themselves.
                draft = Draft(self._read(trust_identity=False))
                result = change(draft)
                if draft.changed:
                    data, written = codec.encode(draft, str(self.path))
                    files.replace(self.path, data)
                    with self._reading:
                        self._identity, self._snapshot, self._data = files.identity(self.path), written, data
                return result
        except OSError as error:
            raise CambiumError(
                f"Could not write {self.path}: {error.strerror}. Nothing was stored; "
                "check free space and permissions, then try again."
            ) from error

    def _read(self, *, trust_identity: bool) -> Snapshot:
        with self._reading:
            try:
                identity = files.identity(self.path)
                if identity is None and self._identity is not None:
                    self._snapshot, self._data = Snapshot(), None
                elif identity is not None and (identity != self._identity or not trust_identity):
                    data = self.path.read_bytes()
                    if data != self._data:
                        self._snapshot, self._data = codec.decode(data, self._snapshot, str(self.path), _REMEDY), data
            except OSError as error:
                return Snapshot(damage=f"Could not read {self.path}: {error.strerror}. Check its permissions.")
            self._identity = identity
            return self._snapshot
