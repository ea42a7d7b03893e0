"""These functions read, commit, fetch and pack, without touching a worktree, index or branch of the user's."""

import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git, GitError
from cambium.notes.secret_check import masked
from cambium.stores import codec

_FETCH_ATTEMPTS = 4
_OBJECT_ID = re.compile(r"[0-9a-f]{40,64}")
_NO_PASSPHRASE_PROMPT = {"GPG_TTY": "", "DISPLAY": "", "WAYLAND_DISPLAY": ""}
_OURS = ("", codec.FILE_NAME, "KNOWLEDGE.md")  # commits and their top trees have no name
_BLOCK_BYTES = 4096  # a file this small takes no less room loose than its commit does
_LOOSE_BYTES = 128 * 1024
_FULL_PACK_BYTES = 64 * 2**20
_COMMITS_AT_ONCE = 50  # a long backlog must not run into the time-out


class Patch(NamedTuple):
    contents: Mapping[str, bytes]  # by file name; empty if no commit is needed
    parents: Sequence[str]  # "" stands for none


class RemoteBranch(NamedTuple):
    name: str
    tip: str  # "" if the branch does not exist


def read_file(git: Git, commit: str, name: str) -> bytes | None:
    """Return a file of a commit, or None if the commit has no such file."""
    blob = blob_id(git, commit, name)
    return git.checked("cat-file", "blob", blob).stdout if blob else None


def holds(git: Git, commit: str, contents: Mapping[str, bytes]) -> bool:
    return all(read_file(git, commit, name) == data for name, data in contents.items())


def blob_id(git: Git, commit: str, name: str) -> str:
    # ls-tree tells an absent file from an unreadable commit, which must never pass for an empty store.
    if "/" in name or not _OBJECT_ID.fullmatch(commit):
        row = git.checked("ls-tree", "--full-tree", commit, "--", name).stdout if commit else b""
    else:
        row = _top_rows(git, commit).get(name.encode(), b"")
    return row.split()[2].decode() if row else ""


@lru_cache(maxsize=8)  # a commit never changes, and each write reads its parent's top more than once
def _top_rows(git: Git, commit: str) -> Mapping[bytes, bytes]:
    listing = git.checked("ls-tree", "--full-tree", "-z", commit).stdout if commit else b""
    return {row.partition(b"\t")[2]: row for row in listing.split(b"\0") if row}


def commit_files(git: Git, patch: Patch, message: str, agent: str, *, for_review: bool = False) -> str:
    """Make a commit that replaces some files at the root of its first parent. Only one for review sets off CI."""
    parents = [parent for parent in patch.parents if parent]
    rows = dict(_top_rows(git, parents[0] if parents else ""))
    for name, data in patch.contents.items():
        blob = git("hash-object", "-w", "--stdin", stdin=data)
        rows[name.encode()] = f"100644 blob {blob}\t{name}".encode()
    tree = git("mktree", "-z", "--missing", stdin=b"".join(row + b"\0" for row in rows.values()))
    # Without the nonce, equal writes in one second would be one commit, and each writer would take it for its own.
    paragraphs = [masked(message), *["[skip ci]"] * (not for_review), f"Write-Id: {secrets.token_hex(8)}\n"]
    text = "\n\n".join(paragraphs).replace("\0", "").encode(errors="replace")
    signs = git.attempt("config", "--type=bool", "commit.gpgSign").text == "true"  # commit-tree itself ignores it
    command = ["commit-tree", tree, *(word for parent in parents for word in ("-p", parent)), *["-S"] * signs]
    made = git.attempt(*command, stdin=text, env=_NO_PASSPHRASE_PROMPT)
    if not (made.ok or made.timed_out) and (identity := _identity(git, agent)):
        made = git.attempt(*command, stdin=text, env=_NO_PASSPHRASE_PROMPT | identity)
    if not made.ok:
        advice = " commit.gpgSign is on, and Cambium never asks for a passphrase: unlock the key in its agent."
        raise GitError(f"git commit-tree failed in {git.folder}: {made.reason}.{advice if signs else ''}")
    return made.text


def _identity(git: Git, agent: str) -> dict[str, str]:
    if git.attempt("var", "GIT_COMMITTER_IDENT").ok and git.attempt("var", "GIT_AUTHOR_IDENT").ok:
        return {}
    name = agent if re.search(r"\w", agent) else "cambium"
    fields = {"NAME": name, "EMAIL": "cambium@localhost"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in fields.items()}


def has_remote(git: Git, remote: str) -> bool:
    return remote in git("remote").splitlines()


def fetch_branch(
    git: Git, remote: str, branch: str | None, have: str = "", *, with_blobs: bool = False
) -> RemoteBranch:
    """Find where the remote's branch is (None: its default branch) and download it, writing no ref."""
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--refmap=")
    for _ in range(_FETCH_ATTEMPTS):  # it can be rebuilt or deleted between the two calls
        found = _advertised(git, remote, branch)
        if found.tip in ("", have):
            return found
        outcome = git.attempt(
            "fetch", *options, *["--no-filter"] * with_blobs, "--", remote, f"refs/heads/{found.name}"
        )
        if outcome.ok and git.resolve(f"{found.tip}^{{commit}}"):
            return found
        if not outcome.ok and "couldn't find remote ref" not in outcome.stderr:
            raise outcome.error()
    raise GitError(f"{found.name} kept being rewritten during the fetch")


def _advertised(git: Git, remote: str, branch: str | None) -> RemoteBranch:
    patterns = [f"refs/heads/{branch}"] if branch else ["HEAD", "refs/heads/*"]
    outcome = git.attempt("ls-remote", "--symref", "--", remote, *patterns)
    if not outcome.ok:
        raise outcome.error()
    tips = {name: tip for tip, name in re.findall(r"^(\w+)\trefs/heads/(.+)$", outcome.text, re.MULTILINE)}
    if not branch:
        named = re.search(r"^ref: refs/heads/(.+)\tHEAD$", outcome.text, re.MULTILINE)
        # An empty remote, or one whose HEAD names a missing branch, advertises no default.
        usual = (name for name in ("main", "master") if name in tips)
        branch = named[1] if named else next(usual, "") or current_branch(git)
    return RemoteBranch(branch, tips.get(branch, ""))


def current_branch(git: Git) -> str:
    return git.attempt("symbolic-ref", "--quiet", "HEAD").text.removeprefix("refs/heads/") or "main"


def name_clash(git: Git, remote: str, branch: str) -> str:
    """Say why the remote cannot have this branch, if it has one that is a folder of it or lies within it."""
    listing = git.attempt("ls-remote", "--heads", "--", remote).text
    names = re.findall(r"^\w+\trefs/heads/(.+)$", listing, re.MULTILINE)
    clashing = [name for name in names if name.startswith(f"{branch}/") or branch.startswith(f"{name}/")]
    if not clashing:
        return ""
    return f"{remote} has the branch {', '.join(clashing[:3])}, beside which git allows no branch named {branch}"


def pack_when_due(git: Git, git_dir: Path, *tips: str) -> None:
    """Pack the versions of a knowledge file, which git would leave loose and whole until there were thousands.

    They go into one pack of our own, which is rewritten as it grows. The user's objects and packs are left to git.
    Saving room is never worth a failed write, so nothing is raised.
    """
    objects, record = git_dir / "objects", git_dir / "cambium" / "pack"
    with suppress(OSError, CambiumError):
        if _loose_size(objects, blob_id(git, tips[-1], codec.FILE_NAME)) <= _BLOCK_BYTES:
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
    """Return the pack that we made last, unless git has since removed it or come to count on it."""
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
