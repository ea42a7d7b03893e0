"""This works out what has become of anchored files by a given commit."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from cambium.base import clock
from cambium.base.git_command import GitError
from cambium.following import anchors, terms
from cambium.following.anchors import Anchor
from cambium.following.places import digest
from cambium.following.repository import Repository

_BLOB = re.compile(r"[0-9a-f]{7,64}")  # anyone may have edited the stored one
_MOST_RENAMES = 20
_LARGEST_BYTES = 32 * anchors.SAMPLED_BYTES


class Fate(NamedTuple):
    """This is what has become of one anchored file."""

    path: str  # its latest name
    blob: str = ""
    removed_in: str = ""
    reason: str = ""  # why a note about it may be stale
    lost: str = ""  # the note's values and names that have left the file, if that is the reason


def key(anchor: Anchor) -> str:
    return digest(*map(str, anchor))


def update(kept: dict[str, Any], repository: Repository, head: str, anchored: Iterable[Anchor]) -> None:
    """Leave in `kept` the fate of each anchor, by key. What is known from an earlier commit is not looked up again."""
    earlier = kept.get("head", "")
    is_later = earlier == head or repository.continues(head, earlier)
    known = {name: Fate(*fate) for name, fate in kept.get("fates", {}).items()} if is_later else {}
    wanted = {key(anchor): anchor for anchor in anchored}
    fates = {name: known[name] for name in wanted if name in known and earlier == head}
    if unknown := {name: anchor for name, anchor in wanted.items() if name not in fates}:
        fates |= _Tree(repository, head, earlier).fates(unknown, known)
    kept.update(head=head, fates=fates)


class _Tree:
    def __init__(self, repository: Repository, head: str, earlier: str) -> None:
        self._repository = repository
        self._head = head
        self._since = f"{earlier}..{head}"
        self._files = repository.files(head)
        self._steps: dict[tuple[str, str], tuple[str, str]] = {}
        self._renames: dict[str, dict[str, str]] = {}

    def fates(self, wanted: dict[str, Anchor], known: dict[str, Fate]) -> dict[str, Fate]:
        fates = {name: self._found(anchor, known.get(name)) for name, anchor in wanted.items()}
        to_compare: dict[str, list[tuple[str, Anchor]]] = {}
        for name, fate in fates.items():
            if name in known and known[name][:3] == fate[:3]:
                fates[name] = known[name]
            elif (anchor := self._as_last_seen(wanted[name], fate)).existed is False:
                continue
            elif not self._exists(fate.path):
                fates[name] = fate._replace(reason=_why_missing(anchor, fate))
            elif anchor.lines and (anchor.uncommitted or not (anchor.blob and fate.blob.startswith(anchor.blob))):
                to_compare.setdefault(fate.blob, []).append((name, anchor))
        noted = self._by_prefix({anchor.blob for pairs in to_compare.values() for _, anchor in pairs})
        for blob, data in self._read(to_compare):
            for name, anchor in to_compare[blob]:
                if (compared := self._compared(anchor, fates[name], noted.get(anchor.blob, b""), data)).reason:
                    fates[name] = self._unchanged_elsewhere(anchor) or compared
        return fates

    def _compared(self, anchor: Anchor, fate: Fate, noted: bytes, data: bytes) -> Fate:
        if anchor.blob and fate.blob.startswith(anchor.blob) and not self._first_committed(anchor):
            return fate  # the work that the note describes is not committed yet
        if anchors.is_rewritten(anchor.lines, data):
            return fate._replace(reason=f"{_named(anchor, fate)} was largely rewritten.")
        if anchor.uncommitted or anchors.sample(noted) != anchor.lines:  # earlier releases did not mark such work
            noted = b"".join(first for _, first in self._read([self._first_committed(anchor)]))
        if lost := terms.lost(anchor.text, noted, data):
            reason = f"{_named(anchor, fate)} no longer has {terms.listed(lost)}, which this note names."
            return fate._replace(reason=reason, lost=" ".join(lost))
        return fate

    def _first_committed(self, anchor: Anchor) -> str:
        """Return the first blob that the file had after the note was written."""
        later = self._repository.versions(self._head, anchor.path, f"--max-age={int(clock.seconds(anchor.at))}")
        # Times are whole seconds, so the list may reach back to the blob that the note started from.
        starts = [place for place, blob in enumerate(later) if anchor.blob and blob.startswith(anchor.blob)]
        return "".join(later[: max(starts, default=len(later))][-1:])

    def _by_prefix(self, prefixes: set[str]) -> dict[str, bytes]:
        """Return the blobs that anchors name by the start of their ids, as far as this clone has them."""
        with suppress(GitError):  # an old git stops at a blob that a partial clone lacks
            blobs = self._repository.blobs(list(filter(_BLOB.fullmatch, prefixes)))
            data = dict(
                self._repository.read({blob: size for blob, size in blobs.values() if size <= anchors.SAMPLED_BYTES})
            )
            return {prefix: data.get(blob, b"") for prefix, (blob, _) in blobs.items()}
        return {}

    def _found(self, anchor: Anchor, known: Fate | None) -> Fate:
        path, removed_in = (known.path, known.removed_in) if known else (anchor.path, "")
        if not self._exists(path) and self._exists(anchor.path):
            path = anchor.path
        for _ in range(_MOST_RENAMES):
            if self._exists(path):
                return Fate(path, self._files.get(path, ""))
            commit, renamed = self._step(self._since if known else self._head, path)
            removed_in = commit or removed_in
            if not renamed:
                break
            path = renamed
        return (None if removed_in else self._unchanged_elsewhere(anchor)) or Fate(path, "", removed_in)

    def _step(self, revisions: str, path: str) -> tuple[str, str]:
        """Return the commit that took a path away, and the name that it gave it."""
        if (revisions, path) not in self._steps:
            commit = self._repository.last_change(revisions, path)
            if commit not in self._renames:
                self._renames[commit] = self._repository.renames(commit) if commit else {}
            self._steps[revisions, path] = commit, _new_name(path, self._renames[commit])
        return self._steps[revisions, path]

    def _unchanged_elsewhere(self, anchor: Anchor) -> Fate | None:
        """Find a rename that history does not show, since the clone is shallow or another file has taken the name."""
        same = [path for path, blob in self._files.items() if anchor.blob and blob.startswith(anchor.blob)]
        is_moved = anchor.lines and len(same) == 1 and same[0] != anchor.path
        return Fate(same[0], self._files[same[0]]) if is_moved else None

    def _as_last_seen(self, anchor: Anchor, fate: Fate) -> Anchor:
        """A verification that took no sample stands for the file as it was committed at that time."""
        seconds = int(clock.seconds(anchor.verified))
        for commit in self._repository.listed("-1", f"--min-age={seconds}", self._head) if seconds > 0 else ():
            files = self._repository.files(commit)
            blob = files.get(fate.path) or files.get(anchor.path, "")
            lines = "".join(anchors.sample(data) for _, data in self._read([blob]))
            existed = any(anchors.overlap(path, name) for path in files for name in (fate.path, anchor.path))
            return anchor._replace(blob=blob, lines=lines, existed=existed, uncommitted=False)
        return anchor

    def _read(self, blobs: Iterable[str]) -> Iterable[tuple[str, bytes]]:
        sizes = self._repository.sizes(blobs)
        return self._repository.read({blob: size for blob, size in sizes.items() if size <= _LARGEST_BYTES})

    def _exists(self, path: str) -> bool:
        return path in self._files or path in self._folders

    @cached_property
    def _folders(self) -> set[str]:
        innermost = set(map(posixpath.dirname, self._files))
        return {folder for path in innermost for folder in anchors.folders_above(f"{path}/")}


def _new_name(path: str, renames: dict[str, str]) -> str:
    """A folder goes where most of its files went."""
    within = {old.removeprefix(path): new for old, new in renames.items() if old.startswith(f"{path}/")}
    folders = Counter(new.removesuffix(rest) for rest, new in within.items() if new.endswith(rest))
    return renames.get(path) or next((folder for folder, _ in folders.most_common(1)), "")


def _why_missing(anchor: Anchor, fate: Fate) -> str:
    if fate.removed_in:
        return f"{_named(anchor, fate)} was deleted in {fate.removed_in[:12]}."
    return f"{anchor.path} was deleted, or is not on this branch." if anchor.existed else ""


def _named(anchor: Anchor, fate: Fate) -> str:
    return fate.path if fate.path == anchor.path else f"{fate.path} (formerly {anchor.path})"
