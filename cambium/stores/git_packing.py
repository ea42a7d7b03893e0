"""Packs the versions of a knowledge file, which git would leave loose, and whole, until there were thousands.

They go into one pack of our own, which is rewritten as it grows. The user's objects and packs are left to git.
"""

from contextlib import suppress
from pathlib import Path

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.stores import codec, git_plumbing

_OURS = ("", codec.FILE_NAME, "KNOWLEDGE.md")  # commits and their top trees have no name
_BLOCK_BYTES = 4096  # a file this small takes no less room loose than its commit does
_LOOSE_BYTES = 128 * 1024
_FULL_PACK_BYTES = 64 * 2**20
_COMMITS_AT_ONCE = 50  # a long backlog must not run into the time-out


def pack_when_due(git: Git, git_dir: Path, *tips: str) -> None:
    """Saving room is never worth a failed write, so nothing is raised."""
    objects, record = git_dir / "objects", git_dir / "cambium" / "pack"
    with suppress(OSError, CambiumError):
        if _loose_size(objects, git_plumbing.blob_id(git, tips[-1], codec.FILE_NAME)) <= _BLOCK_BYTES:
            return
        with files.locked(record.with_suffix(".lock"), timeout=0):
            options = ("--objects", "--unpacked", "--missing=allow-any", f"--max-count={_COMMITS_AT_ONCE}")
            rows = (row.partition(" ") for row in git("rev-list", *options, *tips, "--").split("\n"))
            loose = {name: size for name, _, path in rows if path in _OURS and (size := _loose_size(objects, name))}
            earlier = _replaceable_pack(objects, record)
            # Waiting for as much again as the pack holds keeps the cost of rewriting it in proportion.
            if sum(loose.values()) >= max(_LOOSE_BYTES, earlier.stat().st_size if earlier else 0):
                _repack(git, objects, record, list(loose), earlier)


def _repack(git: Git, objects: Path, record: Path, names: list[str], earlier: Path | None) -> None:
    if earlier:  # all of it, since the user's refs may reach what ours no longer do
        listing = git("show-index", stdin=earlier.with_suffix(".idx").read_bytes())
        names += [row.split()[1] for row in listing.splitlines()]
    options = ("--quiet", "--delta-base-offset", "--threads=1", "--window-memory=256m")
    listed = "".join(f"{name}\n" for name in names).encode()
    made = git("-c", "pack.packSizeLimit=0", "pack-objects", *options, str(objects / "pack" / "pack"), stdin=listed)
    files.replace(record, made.encode())
    if earlier and earlier.stem != f"pack-{made}":
        for suffix in (".idx", ".pack", ".rev"):
            earlier.with_suffix(suffix).unlink(missing_ok=True)
    git("prune-packed", "--quiet")


def _replaceable_pack(objects: Path, record: Path) -> Path | None:
    """The one that we made last, unless git has since removed it or come to count on it."""
    with suppress(FileNotFoundError):
        pack = objects / "pack" / f"pack-{record.read_text(encoding='ascii', errors='replace')}.pack"
        relied_on = any(pack.parent.glob("multi-pack-index*")) or any(
            pack.with_suffix(suffix).exists() for suffix in (".keep", ".bitmap")
        )
        if pack.stat().st_size < _FULL_PACK_BYTES and pack.with_suffix(".idx").exists() and not relied_on:
            return pack
    return None


def _loose_size(objects: Path, name: str) -> int:
    with suppress(FileNotFoundError):
        return (objects / name[:2] / name[2:]).stat().st_size if name else 0
    return 0
