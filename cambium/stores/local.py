"""The local scope: one JSON file, locked and replaced whole."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import xxhash

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.config.anchor import CloneMoved
from cambium.config.home import Home
from cambium.notes.merging import merged
from cambium.notes.snapshot import Change, Draft, Proposal, Snapshot, T, Warn
from cambium.stores import codec
from cambium.stores.item_cache import ItemCache

_REMEDY = "fix the JSON by hand, or move the file away to start afresh."
_CHUNK = 1 << 18
# File times are coarse, so two edits within this span may leave the same one. A file that is older than that is
# known by its identity, and needs no hashing. Our own writes are dated back, so that this holds for them at once.
_COARSE_NS = 2 * 10**9


class LocalStore:
    def __init__(self, home: Home) -> None:
        self.file = home.kept(codec.FILE_NAME, self._joined)
        self.path = self.file.path
        self.lock_file = self.file.lock_file
        self._home = home
        self._reading = threading.RLock()
        self._identity: files.FileIdentity | None = None  # of the file that `_snapshot` was read from
        self._is_certain = False  # whether any edit since then must have changed that identity
        self._settled: files.FileIdentity | None = None
        self._snapshot = Snapshot()
        self._cache = ItemCache(home.path / "index" / "local.entries", str(self.path), home.create, "file")

    def snapshot(self) -> Snapshot:
        with suppress(OSError):  # this one system call is all that most reads cost
            if self._settled and files.identity(self.path) == self._settled == self._identity:
                return self._snapshot
        is_settled = self.file.recover()
        snapshot = self._read(for_writing=False)
        self._settled = self._identity if is_settled else None
        return snapshot

    def apply(self, change: Change[T], message: str = "") -> T:
        try:
            with self.file.locked():
                draft = Draft(self._read(for_writing=True))
                result = change(draft)
                if draft.changed:
                    self._write(draft)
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

    def _write(self, draft: Draft) -> None:
        """Stream the new file to disk. The entries that stay are copied from the old one, and never parsed."""
        base, (written, parts) = draft.base, codec.applied(draft, str(self.path))
        extents, running = codec.extents(base, parts), xxhash.xxh3_64()

        def from_file(run: range) -> Iterator[bytes]:
            with self.file.open() as file:
                for start in range(extents[run].start, extents[run].stop, _CHUNK):
                    yield os.pread(file.fileno(), min(_CHUNK, extents[run].stop - start), start)

        def content() -> Iterator[bytes]:
            running.reset()
            for piece in codec.pieces(written, parts, from_file if base.is_laid_out else codec.from_cache(base)):
                running.update(piece)
                yield piece

        def refuse_if_edited() -> None:
            """An editor takes no lock, and recall counts are written at moments that its user cannot know."""
            self._home.anchor.check()
            if self._read(for_writing=True).version != base.version:
                raise CambiumError(f"{self.path} was edited during this write. Nothing was stored; try again.")

        self.file.replace(content, refuse_if_edited, modified_ns=time.time_ns() - 2 * _COARSE_NS)
        self._read(for_writing=True, written=replace(written, version=running.intdigest() >> 1))

    def _read(self, *, for_writing: bool, written: Snapshot | None = None) -> Snapshot:
        with self._reading:
            try:
                if (identity := self.file.identity()) is None:
                    self._home.anchor.check()
                    self._snapshot = Snapshot() if self._snapshot.version else self._snapshot
                elif identity != self._identity or (for_writing and not self._is_certain):
                    self._is_certain = identity[2] < time.time_ns() - _COARSE_NS
                    version = written.version if written and self._is_certain else self._hash()
                    made = written if written and written.version == version else None
                    self._snapshot = self._cache.at(str(version), self._decode_file, made=made)
            except CloneMoved as error:
                return Snapshot(damage=str(error))
            except OSError as error:
                return Snapshot(damage=f"Could not read {self.path}: {error.strerror}. Check its permissions.")
            self._identity = identity
            return self._snapshot

    def _hash(self) -> int:
        running = xxhash.xxh3_64()
        with suppress(FileNotFoundError), self.file.open() as file:
            for chunk in iter(lambda: file.read(_CHUNK), b""):
                running.update(chunk)
        return running.intdigest() >> 1

    def _decode_file(self, previous: Snapshot) -> Snapshot:
        return self._decode(self.file.read(), previous)

    def _decode(self, data: bytes | None, previous: Snapshot) -> Snapshot:
        return Snapshot() if data is None else codec.decode(data, previous, str(self.path), _REMEDY)

    def _joined(self, kept: bytes, present: bytes | None) -> bytes:
        """A person may have started a new file before the old one was restored."""
        if present is None or present == kept:
            return kept
        earlier, draft = self._decode(kept, Snapshot()), Draft(self._decode(present, Snapshot()))
        for item in earlier.items.values():
            draft.put(merged(draft.get(item.id), item))
        draft.other_keys.update({**earlier.other_keys, **draft.other_keys})
        return codec.encode(draft, str(self.path))[0] if draft.changed else present
