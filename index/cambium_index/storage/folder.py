"""Segments on disk. Each view of a clone, such as a worktree, has a manifest that names those it uses.

Any segment is right for any view, since rows are chosen by their stamps. A lost or outdated manifest costs only time.
"""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cambium_index.disk.parcel import Parcel, edition_of
from cambium_index.disk.spans import Damaged
from cambium_index.storage.segment import Segment, edition
from cambium_system import files

UNUSED_SECONDS = 30 * 86_400


class SegmentFolder:
    def __init__(self, path: Path, view: str, recipe: int, make: Callable[[], None]) -> None:
        """`recipe` stands for the code that makes documents and their stamps. `make` is called before a write."""
        self.path = path
        self.make = make
        self._edition = edition_of(edition(), recipe)
        self._prefix = f"view-{self._edition:016x}-"  # so that two releases do not undo each other's work
        self._manifest = path / f"{self._prefix}{view}.json"
        self._seen: files.FileIdentity | None = None
        self._has_looked = False

    def has_news(self) -> bool:
        with suppress(OSError):
            return not self._has_looked or files.identity(self._manifest) not in (self._seen, None)
        return False

    def open(self, held: Iterable[Segment]) -> list[Segment]:
        """The saved segments that can be read. A new view starts from the latest other one's."""
        known = {segment.name: segment for segment in held if segment.saved}
        found, self._has_looked = [], True
        with suppress(OSError):
            self._seen = files.identity(self._manifest)
            others = () if self._seen else self.path.glob(f"{self._prefix}*.json")
            for name in _listed(max(others, key=_modified, default=self._manifest)):
                with suppress(Damaged):
                    found.append(known.get(name) or self._opened(name))
        return found

    def save(self, segments: Sequence[Segment], *, alone: bool = False) -> list[Segment]:
        """Make these the view's, and return them as read from disk. With `alone`, no other view's are kept."""
        self.make()
        with files.locked(self.path / "segments.lock"):
            saved = [self._saved(segment) for segment in segments]
            files.replace(self._manifest, json.dumps([segment.name for segment in segments]).encode())
            self._seen = files.identity(self._manifest)
            self._sweep(0 if alone else UNUSED_SECONDS)
        return saved

    def discard(self, segment: Segment) -> None:
        with suppress(OSError):
            self._file(segment.name).unlink()

    def parcels(self) -> Iterable[Parcel]:
        """Those of every view."""
        for path in self.path.glob("segment-*.parcel"):
            with suppress(Damaged):
                yield Parcel.open(path, self._edition)

    def _saved(self, segment: Segment) -> Segment:
        if segment.saved and self._file(segment.name).exists():
            return segment
        segment.parcel.write(self._file(segment.name), self._edition)
        try:
            return self._opened(segment.name)
        except Damaged:  # already
            return segment

    def _opened(self, name: str) -> Segment:
        return Segment(Parcel.open(self._file(name), self._edition), saved=True)

    def _file(self, name: str) -> Path:
        return self.path / f"segment-{self._edition % 16**8:08x}-{name}.parcel"

    def _sweep(self, seconds: float) -> None:
        """A process that has a deleted segment open goes on reading it."""
        used = set()
        for manifest in list(self.path.glob("view-*.json")):
            if manifest != self._manifest and time.time() - _modified(manifest) >= seconds:
                manifest.unlink(missing_ok=True)
            used |= {f"segment-{manifest.name[13:21]}-{name}.parcel" for name in _listed(manifest)}
        for path in [*self.path.glob("segment-*"), *self.path.glob(".segment-*")]:  # the second: a killed writer's
            if path.name not in used:
                path.unlink(missing_ok=True)


def _listed(manifest: Path) -> list[str]:
    try:
        return [name for name in json.loads(manifest.read_bytes()) if isinstance(name, str) and name.isalnum()]
    except (OSError, ValueError, TypeError, RecursionError):
        return []


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
