"""Finishes a fetch in a process of its own, so that short commands catch up with a remote that is slow to answer."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.stores.tracked_branch import TrackedBranch


def start(branch: TrackedBranch) -> None:
    arguments = [branch.git.folder, branch.git.timeout, branch.git_dir, branch.remote, branch.name or ""]
    command = [sys.executable, "-P", "-m", __name__, *map(str, arguments)]  # -P: import nothing from the project
    # Whoever reads our output must not be kept waiting for the child's.
    streams = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
    os.posix_spawn(sys.executable, command, os.environ, file_actions=streams, setpgroup=0)


def _fetch(folder: str, timeout: str, git_dir: str, remote: str, name: str) -> None:
    branch = TrackedBranch(Git(Path(folder), float(timeout)), Path(git_dir), remote, name or None)
    # One at a time is enough, and the branch keeps the reason for a failure.
    with suppress(CambiumError), files.locked(branch.folder / "late-fetch.lock", timeout=0):
        branch.refresh()


if __name__ == "__main__":
    _fetch(*sys.argv[1:])
