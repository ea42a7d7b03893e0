"""This finishes a fetch in a process of its own, so that short commands catch up with a slow remote."""

import atexit
import sys
from contextlib import suppress
from pathlib import Path

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.stores.tracked_branch import TrackedBranch
from cambium_system.background import outlive

_put_off: dict[Path, TrackedBranch] = {}


def put_off(branch: TrackedBranch) -> None:
    """Note a branch to fetch after this process ends. Short commands would otherwise serve an old copy for ever."""
    _put_off[branch.folder] = branch


@atexit.register
def start_put_off() -> None:
    """Start the fetches as the process ends. Earlier, they would write to a clone that a program has closed."""
    while _put_off:
        _, branch = _put_off.popitem()
        if branch.git_dir.is_dir():
            with suppress(OSError):
                which = branch.git_dir, branch.remote, branch.name or "", "guarded" * branch.guarded
                outlive(__name__, branch.git.folder, branch.git.timeout, *which)


def _fetch(folder: str, timeout: str, git_dir: str, remote: str, name: str, guarded: str) -> None:
    branch = TrackedBranch(
        Git(Path(folder), float(timeout)), Path(git_dir), remote, name or None, guarded=bool(guarded)
    )
    # One at a time is enough, and the branch keeps the reason for a failure.
    with suppress(CambiumError), files.locked(branch.folder / "late-fetch.lock", timeout=0):
        branch.refresh()


if __name__ == "__main__":
    _fetch(*sys.argv[1:])
