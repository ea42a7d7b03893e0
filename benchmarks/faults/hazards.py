"""The faults other than kills. Each is a context, in force until it is left."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from random import Random
from typing import BinaryIO, NamedTuple

from benchmarks.faults.ledger import Ledger
from benchmarks.faults.seat import Seat
from benchmarks.faults.site import Site, Teammate
from cambium.notes.items import Scope


class Scene(NamedTuple):
    site: Site
    seats: list[Seat]
    ledger: Ledger
    random: Random


Hazard = Callable[[Scene], AbstractContextManager[None]]
Damage = Callable[[BinaryIO, Random], None]
_PAGE_BYTES = 4096  # of a SQLite file


@contextmanager
def _remote_vanishes(scene: Scene) -> Iterator[None]:
    remote = scene.random.choice(list(scene.site.remotes.values()))
    remote.address.unlink()
    yield
    remote.address.symlink_to(remote.repository)


@contextmanager
def _remote_hook(name: str, script: str, scene: Scene) -> Iterator[None]:
    hook = scene.random.choice(list(scene.site.remotes.values())).repository / "hooks" / name
    hook.write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
    hook.chmod(0o755)
    yield
    hook.unlink()


@contextmanager
def _disk_full(scene: Scene) -> Iterator[None]:
    teammate = scene.random.choice(scene.site.teammates)
    # No room at all, or a little: then a file that is being written or appended to is cut part of the way.
    sizes = [0]
    for path in (Path(f"{teammate.logs}-wal"), teammate.home / "knowledge.json"):
        with suppress(FileNotFoundError):
            sizes.append(path.stat().st_size + scene.random.randrange(200))
    size = scene.random.choice(sizes)
    affected = [seat for seat in scene.seats if seat.teammate == teammate]
    for seat in affected:
        seat.limit_files(size)
    yield
    for seat in affected:
        seat.limit_files(None)


@contextmanager
def _index_deleted(scene: Scene) -> Iterator[None]:
    shutil.rmtree(scene.random.choice(scene.site.teammates).home / "index", ignore_errors=True)
    yield


def _derived_files(teammate: Teammate, pattern: str = "*") -> list[Path]:
    """The index and the caches of items, or those of their files that match."""
    paths = [path for clone in (teammate.project, teammate.org) for path in clone.glob(".git/cambium/*/*.entries")]
    with suppress(FileNotFoundError):  # a server may be removing a folder
        paths += (teammate.home / "index").rglob(pattern)
    return paths


def _truncate(file: BinaryIO, random: Random) -> None:
    file.truncate(random.randint(0, file.seek(0, os.SEEK_END)))


def _garble(file: BinaryIO, random: Random) -> None:
    file.seek(random.randint(0, file.seek(0, os.SEEK_END)))
    file.write(random.randbytes(5_000))


def _damage(paths: Iterable[Path], damage: Damage, random: Random) -> None:
    for path in paths:
        with suppress(FileNotFoundError, IsADirectoryError), path.open("r+b") as file:
            damage(file, random)


@contextmanager
def _stopped(scene: Scene) -> Iterator[Teammate]:
    """A teammate whose servers have ended, and start again only afterwards."""
    teammate = scene.random.choice(scene.site.teammates)
    with ExitStack() as stopping:
        for seat in scene.seats:
            if seat.teammate == teammate:
                stopping.enter_context(seat.stopped())
        yield teammate


@contextmanager
def _index_damaged(damage: Damage, scene: Scene) -> Iterator[None]:
    """Damage every file between two runs, since a running server has the index mapped into its memory."""
    with _stopped(scene) as teammate:
        _damage(_derived_files(teammate), damage, scene.random)
    yield


@contextmanager
def _item_caches_damaged(scene: Scene) -> Iterator[None]:
    paths = _derived_files(scene.random.choice(scene.site.teammates), "*.entries")
    _damage(paths, scene.random.choice([_truncate, _garble]), scene.random)
    yield


def _wreck_a_page(file: BinaryIO, random: Random) -> None:
    """Unlike bytes in space that is not in use, this is always damage: the first pages are the roots of tables."""
    start = random.randrange(8) * _PAGE_BYTES
    if random.random() < 0.5:
        file.truncate(start)
    else:
        file.seek(start)
        file.write(b"\xff" + random.randbytes(_PAGE_BYTES - 1))


@contextmanager
def _logs_damaged(scene: Scene) -> Iterator[None]:
    """Servers work on with the damaged file, until the teammate runs `cambium doctor --restore`."""
    site, ledger = scene.site, scene.ledger
    with _stopped(scene) as teammate:
        # Counts that are in the journal alone would be lost with it, and a write-ahead log would hide the damage.
        is_ready = "error" not in site.command(teammate, "sync") and not Path(f"{teammate.logs}-wal").exists()
        if is_ready and teammate.logs.exists():
            _damage([teammate.logs], _wreck_a_page, scene.random)
            if "logs" not in site.broken(teammate):
                ledger.violate("damage_hidden", f"the doctor missed the damage to the logs of {teammate.agent}")
    yield
    ledger.wait_for_calls()
    if fault := site.broken(teammate, "--restore").get("logs"):
        ledger.violate("crashes", f"a restore left this: {fault}")


@contextmanager
def _branch_rewritten(scopes: list[Scope], most_commits: int | None, scene: Scene) -> Iterator[None]:
    """Rewind a branch, or delete it if there is no `most_commits`, until each teammate runs `doctor --restore`."""
    site, ledger = scene.site, scene.ledger
    remote = site.remotes[scene.random.choice(scopes)]
    ref, back = f"refs/heads/{remote.branch}", scene.random.randint(1, most_commits or 1)
    ledger.era += 1
    if history := site.git(remote.repository, "rev-list", "--first-parent", ref, check=False).split():
        earlier = history[back : back + 1] if most_commits else []
        change = (ref, *earlier) if earlier else ("-d", ref)
        site.git(remote.repository, "-c", "core.filesRefLockTimeout=60000", "update-ref", *change)
    yield
    ledger.wait_for_calls()
    for fault in site.restore():
        ledger.violate("crashes", f"a restore left this: {fault}")
    ledger.era += 1


@contextmanager
def _clone_cleaned(scene: Scene) -> Iterator[None]:
    # It fails if a server puts a file into a folder that it is emptying, as it would for a user.
    scene.site.git(scene.random.choice(scene.site.teammates).project, "clean", "-fdx", check=False)
    yield


HAZARDS: dict[str, Hazard] = {
    "remote_vanishes": _remote_vanishes,
    "remote_refuses": partial(_remote_hook, "pre-receive", "echo 'pushes are refused for now' >&2; exit 1"),
    # The branch has moved by then, and the client has not been told.
    "remote_drops_its_answer": partial(_remote_hook, "reference-transaction", '[ "$1" != committed ] || kill -9 $PPID'),
    "branch_deleted": partial(_branch_rewritten, ["team"], None),
    "clone_cleaned": _clone_cleaned,
    "branch_rewound": partial(_branch_rewritten, ["team", "org"], 5),
    "disk_full": _disk_full,
    "index_deleted": _index_deleted,
    "index_truncated": partial(_index_damaged, _truncate),
    "index_garbled": partial(_index_damaged, _garble),
    "item_caches_damaged": _item_caches_damaged,
    "logs_damaged": _logs_damaged,
}
