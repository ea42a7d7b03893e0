"""The local scope: one JSON file, locked and replaced whole."""

import threading

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.config.anchor import CloneMoved
from cambium.config.home import Home
from cambium.notes.merging import merged
from cambium.notes.snapshot import Change, Draft, Proposal, Snapshot, T, Warn
from cambium.stores import codec

_REMEDY = "fix the JSON by hand, or move the file away to start afresh."


class LocalStore:
    def __init__(self, home: Home) -> None:
        self.file = home.kept(codec.FILE_NAME, self._joined)
        self.path = self.file.path
        self.lock_file = self.file.lock_file
        self._home = home
        self._reading = threading.RLock()
        self._identity: files.FileIdentity | None = None
        self._snapshot = Snapshot()
        self._data: bytes | None = None  # what the snapshot was made from

    def snapshot(self) -> Snapshot:
        self.file.recover()
        return self._read(trust_identity=True)

    def apply(self, change: Change[T], message: str = "") -> T:
        try:
            with self.file.locked():
                # File times are coarse and inodes are reused, so a write builds on the bytes themselves.
                with self._reading:
                    draft, built_on = Draft(self._read(trust_identity=False)), self._data
                result = change(draft)
                if draft.changed:
                    data, written = codec.encode(draft, str(self.path))
                    self.file.replace(data, lambda: self._refuse_if_edited(built_on))
                    with self._reading:  # no identity, so that the next read sees an edit made just after this
                        self._identity, self._snapshot, self._data = None, written, data
                return result
        except CloneMoved:
            raise
        except OSError as error:
            raise CambiumError(
                f"Could not write {self.path}: {error.strerror}. Nothing was stored; "
                "check free space and permissions, then try again."
            ) from error

    def write(self, change: Change[T], message: str, warn: Warn) -> tuple[T, Proposal | None]:
        return self.apply(change, message), None

    def _refuse_if_edited(self, built_on: bytes | None) -> None:
        """An editor takes no lock, and recall counts are written at moments that its user cannot know."""
        self._home.anchor.check()
        if self.file.read() != built_on:
            raise CambiumError(f"{self.path} was edited during this write. Nothing was stored; try again.")

    def _read(self, *, trust_identity: bool) -> Snapshot:
        with self._reading:
            try:
                if (identity := self.file.identity()) is None:
                    self._home.anchor.check()
                is_known = identity is not None and identity == self._identity and trust_identity
                if not is_known and (data := self.file.read() if identity else None) != self._data:
                    self._snapshot, self._data = self._decode(data, self._snapshot), data
            except CloneMoved as error:
                return Snapshot(damage=str(error))
            except OSError as error:
                return Snapshot(damage=f"Could not read {self.path}: {error.strerror}. Check its permissions.")
            self._identity = identity
            return self._snapshot

    def _decode(self, data: bytes | None, previous: Snapshot) -> Snapshot:
        return Snapshot() if data is None else codec.decode(data, previous, str(self.path), _REMEDY)

    def _joined(self, kept: bytes, present: bytes | None) -> bytes:
        """An earlier release, or a person, may have started a new file before the old one was restored."""
        if present is None or present == kept:
            return kept
        earlier, draft = self._decode(kept, Snapshot()), Draft(self._decode(present, Snapshot()))
        for item in earlier.items.values():
            draft.put(merged(draft.get(item.id), item))
        draft.other_keys.update({**earlier.other_keys, **draft.other_keys})
        return codec.encode(draft, str(self.path))[0] if draft.changed else present
