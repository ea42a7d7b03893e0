"""A file of `.cambium/` with a copy in git's own folder, from which it comes back after `git clean -x`.

The copy is a hard link where the disk allows one, so it costs nothing and follows edits in place. An empty
mark lies beside the file. If both are gone, the folder was swept; if only the file is, someone deleted it on purpose.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium_system.files import LOCK_SECONDS

RESTORED = "restored"  # a folder with an empty file for each restoration that nobody has been told of
_SWEEP_SECONDS = 1.0  # for a sweep that has taken one of the file and its mark to take the other
_RECOVERY_SECONDS = 2.0
_ATTEMPTS = 4  # a sweep can take the folder from under any step

Join = Callable[[bytes, bytes | None], bytes]  # the copy, and the file that was started in its absence, made into one


class KeptFile:
    def __init__(self, path: Path, copy: Path | None, prepare: Callable[[], None], join: Join) -> None:
        """`prepare` makes the folder. With no `copy`, it is an ordinary file with a lock."""
        self.path = path
        self.lock_file = (copy or path).with_suffix(".lock")  # beside the copy, since a sweep would delete it
        self._copy = copy
        self._mark = path.with_name(f".{path.name}.kept")
        self._prepare = prepare
        self._join = join

    def identity(self) -> files.FileIdentity | None:
        """The file's identity, or else its copy's, so that a reader never takes a swept file for an empty one."""
        return files.identity(self.path) or self._copy_identity()

    def open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except FileNotFoundError:
            if self._copy is None or not self._copy_identity():
                raise
            return self._copy.open("rb")

    def read(self) -> bytes | None:
        with suppress(FileNotFoundError), self.open() as file:
            return file.read()
        return None

    @property
    def is_settled(self) -> bool:
        """Whether the copy is as the file is."""
        if self._copy is None:
            return True
        file, copy = files.identity(self.path), self._copy_identity()
        if file is None or copy is None:
            return file == copy
        return file[1:3] == copy[1:3] and self._mark.exists()

    def recover(self) -> bool:
        """Bring a swept file back, or copy one that another program wrote. It tells if nothing had to be done."""
        with suppress(OSError, CambiumError):  # what fails now is tried at the next call
            if self.is_settled:
                return True
            with self.locked(0 if self.path.exists() and self._mark.exists() else _RECOVERY_SECONDS):
                pass
        return False

    @contextmanager
    def locked(self, timeout: float = LOCK_SECONDS, *, settled: bool = True) -> Iterator[None]:
        """Hold the lock under which every change is made. Unless `settled` is off, a swept file is back by then."""
        with ExitStack() as locks:
            self._despite_sweeps(self._prepare)
            try:
                locks.enter_context(files.locked(self.lock_file, timeout))
            except OSError:  # git's folder is read-only, as in some sandboxes, and has no lock yet
                locks.enter_context(files.locked(self.path.with_suffix(".lock"), timeout))
            if settled:
                self._despite_sweeps(self._settle)
            yield

    def replace(
        self,
        content: Callable[[], Iterable[bytes]],
        last_check: Callable[[], None] = lambda: None,
        modified_ns: int = 0,
    ) -> None:
        def write() -> None:
            self._prepare()
            files.replace(self.path, content(), last_check, modified_ns)
            self._keep()

        self._despite_sweeps(write)

    def delete(self) -> None:
        """Delete the file with its copies, so that it does not come back."""
        for path in (*((self._copy, _set_aside(self._copy)) if self._copy else ()), self.path, self._mark):
            if path.exists():
                path.unlink(missing_ok=True)

    def _copy_identity(self) -> files.FileIdentity | None:
        with suppress(OSError):
            return files.identity(self._copy) if self._copy else None
        return None

    def _despite_sweeps(self, step: Callable[[], object]) -> None:
        for attempt in range(_ATTEMPTS):
            try:
                if attempt:
                    self._prepare()
                step()
                return
            except FileNotFoundError:
                if attempt == _ATTEMPTS - 1:
                    raise

    def _settle(self) -> None:
        if self._copy is None or self.is_settled:
            return
        if self._copy_identity():
            has_file, has_mark = self._after_any_sweep()
            if not has_mark:
                self._restore(self._copy)
            elif not has_file:
                self._copy.replace(_set_aside(self._copy))
                return
        self._keep()

    def _after_any_sweep(self) -> tuple[bool, bool]:
        deadline = time.monotonic() + _SWEEP_SECONDS
        while len(set(found := (self.path.exists(), self._mark.exists()))) > 1 and time.monotonic() < deadline:
            time.sleep(0.01)
        return found

    def _restore(self, copy: Path) -> None:
        self._prepare()
        kept, present = copy.read_bytes(), self.path.read_bytes() if self.path.exists() else None
        if present not in (None, kept):  # a join takes only what it can read
            files.replace(_set_aside(copy), kept)
        if (whole := self._join(kept, present)) != present:
            (self.path.parent / RESTORED).mkdir(exist_ok=True)
            (self.path.parent / RESTORED / self.path.name).touch()
            files.replace(self.path, whole)
            shutil.copymode(copy, self.path)
        self._mark.touch()

    def _keep(self) -> None:
        """Make the copy. A disk that takes none must not stop writes, so only a sweep makes this fail."""
        if self._copy is None:
            return
        try:
            if not self._copy.exists():  # later, a missing mark is the sign of a sweep, and must stay missing
                self._mark.touch()
            _duplicate(self.path.resolve(), self._copy)
        except FileNotFoundError:
            raise
        except OSError:
            pass


def _set_aside(copy: Path) -> Path:
    return copy.with_name(f"{copy.name}.deleted")


def _duplicate(source: Path, copy: Path) -> None:
    link = copy.with_name(f".{copy.name}.link")
    copy.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    try:
        link.hardlink_to(source)
    except OSError:  # another disk, or one with no links
        status = source.stat()
        files.replace(copy, source.read_bytes())
        shutil.copymode(source, copy)
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    else:
        link.replace(copy)
        link.unlink(missing_ok=True)  # renaming a link over another of the same file does nothing
