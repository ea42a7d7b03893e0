"""The local scope: one JSON file, locked and replaced whole."""

import threading
from contextlib import suppress

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.config.anchor import CloneMoved
from cambium.config.home import Home
from cambium.notes.merging import merged
from cambium.notes.snapshot import Change, Draft, Proposal, Snapshot, T, Warn
from cambium.stores import codec
from cambium.stores.saved_snapshot import SavedSnapshot
from cambium_index.disk.spans import OpenFile, checksum_of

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
        self._saved = SavedSnapshot(home.path / "index" / "local.entries", str(self.path), home.create)

    def snapshot(self) -> Snapshot:
        self.file.recover()
        return self._read(trust_identity=True)

    def apply(self, change: Change[T], message: str = "") -> T:
        try:
            with self.file.locked():
                # File times are coarse and inodes are reused, so a write builds on the bytes themselves.
                draft = Draft(self._read(trust_identity=False))
                result = change(draft)
                if draft.changed:
                    data, written = codec.encode(draft, str(self.path))
                    self.file.replace(data, lambda: self._refuse_if_edited(draft.base.version))
                    self._read(trust_identity=False, written=written)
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

    def _refuse_if_edited(self, built_on: int) -> None:
        """An editor takes no lock, and recall counts are written at moments that its user cannot know."""
        self._home.anchor.check()
        if self._opened()[1] != built_on:
            raise CambiumError(f"{self.path} was edited during this write. Nothing was stored; try again.")

    def _read(self, *, trust_identity: bool, written: Snapshot | None = None) -> Snapshot:
        with self._reading:
            try:
                if (identity := self.file.identity()) is None:
                    self._home.anchor.check()
                if identity is None or identity != self._identity or not trust_identity:
                    self._snapshot = self._present(written)
            except CloneMoved as error:
                return Snapshot(damage=str(error))
            except OSError as error:
                return Snapshot(damage=f"Could not read {self.path}: {error.strerror}. Check its permissions.")
            self._identity = None if written else identity  # so that the next read sees an edit made just after this
            return self._snapshot

    def _present(self, written: Snapshot | None) -> Snapshot:
        file, version = self._opened()
        if file is None:
            return Snapshot() if self._snapshot.version else self._snapshot
        made = written if written and written.version == version else None
        return self._saved.at(version, lambda earlier: self._decode(file.read(), earlier), file=file.whole(), made=made)

    def _opened(self) -> tuple[OpenFile | None, int]:
        """The file and its checksum."""
        with suppress(FileNotFoundError), self.file.open() as opened:
            return OpenFile(opened), checksum_of(iter(lambda: opened.read(1 << 18), b""))
        return None, 0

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
