"""The index's folder holds, for each view of a clone such as a worktree, one saved segment and its vectors.

Each is a folder that is written whole, named by its checksum, and never changed. Processes map its files, and so
share their pages. Any segment is right for any view, since rows are chosen by their content hashes.
"""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import tantivy
import xxhash
from numpy.typing import NDArray

from cambium_index.keywords.keyword_index import KeywordIndex
from cambium_index.storage import segment
from cambium_index.storage.segment import Columns, Entry, Segment
from cambium_index.vectors.vector_index import Vectors
from cambium_system import files

FORMAT_VERSION = 1  # raise it when documents, analysis, passages or columns change; a golden test tells when
_UNUSED_SECONDS = 30 * 86_400
_RELEASED_FILES = ("segment-*.parcel", "view-*.json", "level-*", "*-*.bin", "*-*.summary", "keywords.*")


class IndexFolder:
    def __init__(self, path: Path, view: str, recipe: object, make: Callable[[], None]) -> None:
        """Views share segments only if they have the same `recipe`. `make` runs before a write."""
        self.path = path
        self.make = make
        versions = FORMAT_VERSION, tantivy.__version__, recipe  # type: ignore[attr-defined]
        self._kind = f"segment-{xxhash.xxh32_hexdigest(repr(versions).encode())}"
        self._own = f"{self._kind}-{view}"

    def locked(self) -> AbstractContextManager[None]:
        """Hold off other processes' writes, which would do the same work."""
        self.make()
        return files.locked(self.path / "segments.lock", inf)

    def newest(self, held: Segment | None = None) -> Segment | None:
        """Open the view's segment, unless it is the one held. A new view starts from another view's."""
        for pattern in (self._own, self._kind):
            for folder in sorted(self.path.glob(f"{pattern}-*"), key=_modified, reverse=True):
                if held and held.folder and (folder == held.folder or pattern == self._kind):
                    return held
                if found := self._opened(folder):
                    return found
        return None

    def save(self, entries: Iterable[Entry], *, alone: bool = False) -> Segment:
        """Make the view's segment, under the lock. With `alone`, no other view's is kept."""

        def write(folder: Path) -> None:
            _write_arrays(folder, segment.build(entries, folder).columns._asdict())

        folder = _published(self.path, self._own, write)
        if (found := self._opened(folder)) is None:
            raise OSError(f"{folder} was removed while it was written")
        self.sweep(folder, alone=alone)
        return found

    def sweep(self, kept: Path | None = None, *, alone: bool = False) -> None:
        """Remove the view's other segments, unused ones and an earlier release's files. Their readers go on."""
        for path in [path for pattern in ("segment-*", *_RELEASED_FILES) for path in self.path.glob(pattern)]:
            if not path.is_dir():
                path.unlink(missing_ok=True)
            elif path != kept and (alone or path.name.startswith(self._own) or _age(path) > _UNUSED_SECONDS):
                shutil.rmtree(path, ignore_errors=True)

    def vectors(self, owner: Segment, fingerprint: str) -> Vectors | None:
        for folder in owner.folder.glob(f"vectors-{fingerprint}-*") if owner.folder else ():
            with suppress(OSError, ValueError):
                if _is_sound(folder):
                    return Vectors(*_read_arrays(folder, Vectors._fields))
        return None

    def save_vectors(self, owner: Segment, fingerprint: str, vectors: Vectors) -> Vectors:
        """Give the same vectors, mapped from the segment's folder if they can be saved there."""
        with suppress(OSError):
            if owner.folder:
                with files.locked(self.path / "segments.lock", 0):
                    for old in owner.folder.glob(f"vectors-{fingerprint}-*"):
                        shutil.rmtree(old)
                    _published(owner.folder, f"vectors-{fingerprint}", lambda to: _write_arrays(to, vectors._asdict()))
        return self.vectors(owner, fingerprint) or vectors

    def piece_keys(self) -> Iterator[NDArray[np.uint64]]:
        """Give the keys of the vectors that each view's segment needs."""
        for folder in self.path.glob("segment-*"):
            with suppress(OSError, ValueError, EOFError):
                yield from _read_arrays(folder, ["piece_keys"])

    def _opened(self, folder: Path) -> Segment | None:
        with suppress(OSError, ValueError):
            if _is_sound(folder):
                return Segment(Columns(*_read_arrays(folder, Columns._fields)), KeywordIndex.open(folder), folder)
        return None


def _published(parent: Path, prefix: str, write: Callable[[Path], None]) -> Path:
    """Fill a folder and then name it by its checksum, so that it is never seen half made."""
    draft = parent / ".draft"
    shutil.rmtree(draft, ignore_errors=True)  # a killed writer's
    draft.mkdir()
    try:
        write(draft)
    except ValueError as error:  # tantivy's way to report a full disk or a removed folder
        raise OSError(str(error)) from error
    folder = parent / f"{prefix}-{_checksum(draft)}"
    shutil.rmtree(folder, ignore_errors=True)
    return draft.rename(folder)


def _is_sound(folder: Path) -> bool:
    """Check a folder against its name, and remove it if it is damaged. Tantivy and numpy trust what they map."""
    if not (sound := folder.name.endswith(_checksum(folder))):
        shutil.rmtree(folder, ignore_errors=True)
    return sound


def _checksum(folder: Path) -> str:
    running = xxhash.xxh3_64()
    for path in sorted(filter(Path.is_file, folder.glob("[!.]*"))):  # tantivy's locks begin with a dot
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(1 << 18):
                running.update(chunk)
    return running.hexdigest()


def _write_arrays(folder: Path, arrays: dict[str, Any]) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def _read_arrays(folder: Path, names: Iterable[str]) -> list[Any]:
    return [np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names]


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _age(path: Path) -> float:
    return time.time() - _modified(path)
