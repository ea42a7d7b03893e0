import re
import threading
from pathlib import Path

import pytest

from cambium.base import files
from cambium.writing import upkeep
from cambium_system.background import Background
from tests.support.counting import NOTE, hook, recall, share, until

ROOT = Path(__file__).parents[2]


def written(folder):
    return {path: files.identity(path) for path in folder.rglob("*")}


def test_close_leaves_no_thread_behind(hybrid, remote, clone):
    share(hybrid, remote, NOTE)
    before = set(threading.enumerate())
    with hybrid.open(clone) as cambium:
        recall(cambium)
        started = {thread.name for thread in set(threading.enumerate()) - before}
    assert {"fold-local", "fold-team"} <= started
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("sync_seconds", [0.001, 15])
def test_a_push_that_hangs_is_stopped_by_close_and_nothing_writes_afterwards(
    world, remote, clone, sync_seconds, monkeypatch
):
    monkeypatch.setattr(upkeep, "_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(upkeep, "_CLOSING_SECONDS", 0.1)
    share(world, remote, NOTE)
    hook(remote, "echo $$ > pid.new; mv pid.new pid; exec sleep 300")
    with world.open(clone, CAMBIUM_GIT_TIMEOUT=300, CAMBIUM_SYNC_SECONDS=sync_seconds) as cambium:
        cambium.call("promote")  # waits for a fetch
        recall(cambium)
        until((remote / "pid").exists)
    left = written(clone)
    status = Path("/proc", (remote / "pid").read_text(encoding="utf-8").strip(), "status")
    until(lambda: not status.exists() or "zombie" in status.read_text(encoding="utf-8"))
    assert written(clone) == left


def test_a_task_that_waits_for_a_lock_is_stopped(tmp_path):
    background, reached = Background(), []

    def work():
        with files.locked(tmp_path / "lock"):
            reached.append(True)

    with files.locked(tmp_path / "lock"):
        task = background.start("waiting", work)
        background.close()
    assert (task.is_alive(), reached, background.start("late", work)) == (False, [], None)


def test_only_the_owner_starts_threads():
    sources = [path for package in ("cambium", "index", "models", "system") for path in (ROOT / package).rglob("*.py")]
    starting = re.compile(r"threading\.(Thread|Timer)\b|from threading import|ThreadPool")
    assert [path.name for path in sources if starting.search(path.read_text(encoding="utf-8"))] == ["background.py"]
