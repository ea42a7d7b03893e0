"""Notices that a clone has left the path at which it was opened."""

import errno
from pathlib import Path

from cambium.base.errors import CambiumError


class CloneMoved(CambiumError, OSError):
    """The clone has left its folder. It is also an OSError, so what can do without a disk does without it."""

    def __str__(self) -> str:
        return str(self.strerror)


class Anchor:
    def __init__(self, *folders: Path) -> None:
        self._inodes = {folder: _inode(folder) for folder in folders}

    def check(self) -> None:
        """Raise if the clone has moved. A write makes its folders, and so would succeed where the clone used to be."""
        for folder, inode in self._inodes.items():
            if inode is None or _inode(folder) != inode:
                raise CloneMoved(
                    errno.ESTALE,
                    f"{folder} was moved, deleted or replaced while Cambium was running, so nothing is stored there. "
                    "Restart Cambium in the clone's present folder.",
                )


def _inode(folder: Path) -> int | None:
    try:
        return folder.stat().st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None
