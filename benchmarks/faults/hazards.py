"""The faults other than kills. Each is a context, in force until it is left."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from random import Random
from typing import BinaryIO

from benchmarks.faults.seat import Seat
from benchmarks.faults.site import Site

Hazard = Callable[[Site, list[Seat], Random], AbstractContextManager[None]]


@contextmanager
def _remote_vanishes(site: Site, seats: list[Seat], random: Random) -> Iterator[None]:
    remote = random.choice(list(site.remotes.values()))
    remote.address.unlink()
    yield
    remote.address.symlink_to(remote.repository)


@contextmanager
def _remote_hook(name: str, script: str, site: Site, seats: list[Seat], random: Random) -> Iterator[None]:
    hook = random.choice(list(site.remotes.values())).repository / "hooks" / name
    hook.write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
    hook.chmod(0o755)
    yield
    hook.unlink()


@contextmanager
def _disk_full(site: Site, seats: list[Seat], random: Random) -> Iterator[None]:
    teammate = random.choice(site.teammates)
    # No room at all, or a little: then a file that is being written or appended to is cut part of the way.
    sizes = [0]
    for name in ("usage.jsonl", "knowledge.json"):
        with suppress(FileNotFoundError):
            sizes.append((teammate.home / name).stat().st_size + random.randrange(200))
    size = random.choice(sizes)
    affected = [seat for seat in seats if seat.teammate == teammate]
    for seat in affected:
        seat.limit_files(size)
    yield
    for seat in affected:
        seat.limit_files(None)


@contextmanager
def _index_deleted(site: Site, seats: list[Seat], random: Random) -> Iterator[None]:
    shutil.rmtree(random.choice(site.teammates).home / "index", ignore_errors=True)
    yield


@contextmanager
def _index_damaged(
    damage: Callable[[BinaryIO, Random], object], site: Site, seats: list[Seat], random: Random
) -> Iterator[None]:
    for path in (random.choice(site.teammates).home / "index").glob("*"):
        with suppress(FileNotFoundError), path.open("r+b") as file:
            file.seek(random.randint(0, path.stat().st_size))
            damage(file, random)
    yield


HAZARDS: dict[str, Hazard] = {
    "remote_vanishes": _remote_vanishes,
    "remote_refuses": partial(_remote_hook, "pre-receive", "echo 'pushes are refused for now' >&2; exit 1"),
    # The branch has moved by then, and the client has not been told.
    "remote_drops_its_answer": partial(_remote_hook, "reference-transaction", '[ "$1" != committed ] || kill -9 $PPID'),
    "disk_full": _disk_full,
    "index_deleted": _index_deleted,
    "index_truncated": partial(_index_damaged, lambda file, random: file.truncate()),
    "index_garbled": partial(_index_damaged, lambda file, random: file.write(random.randbytes(5_000))),
}
