"""What has become of anchored files by a given commit."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from cambium.base import clock
from cambium.following import anchors
from cambium.following.anchors import Anchor
from cambium.following.places import digest
from cambium.following.repository import Repository

_MOST_RENAMES = 20
_LARGEST_BYTES = 32 * anchors.SAMPLED_BYTES


class Fate(NamedTuple):
    path: str  # its latest name
    blob: str = ""
    removed_in: str = ""
    reason: str = ""  # why a note about it may be stale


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
            elif anchor.lines and not (anchor.blob and fate.blob.startswith(anchor.blob)):
                to_compare.setdefault(fate.blob, []).append((name, anchor))
        for blob, data in self._read(to_compare):
            for name, anchor in to_compare[blob]:
                if anchors.is_rewritten(anchor.lines, data):
                    reason = f"{_named(anchor, fates[name])} was largely rewritten."
                    fates[name] = self._unchanged_elsewhere(anchor) or fates[name]._replace(reason=reason)
        return fates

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
        """The commit that took a path away, and the name that it gave it."""
        if (revisions, path) not in self._steps:
            commit = self._repository.last_change(revisions, path)
            if commit not in self._renames:
                self._renames[commit] = self._repository.renames(commit) if commit else {}
            self._steps[revisions, path] = commit, _new_name(path, self._renames[commit])
        return self._steps[revisions, path]

    def _unchanged_elsewhere(self, anchor: Anchor) -> Fate | None:
        """For a rename that history does not show: the clone is shallow, or another file has taken the name."""
        same = [path for path, blob in self._files.items() if anchor.blob and blob.startswith(anchor.blob)]
        return Fate(same[0], self._files[same[0]]) if anchor.lines and len(same) == 1 else None

    def _as_last_seen(self, anchor: Anchor, fate: Fate) -> Anchor:
        """A verification that took no sample stands for the file as it was committed at that time."""
        seconds = int(clock.seconds(anchor.verified))
        for commit in self._repository.listed("-1", f"--min-age={seconds}", self._head) if seconds > 0 else ():
            files = self._repository.files(commit)
            blob = files.get(fate.path) or files.get(anchor.path, "")
            lines = "".join(anchors.sample(data) for _, data in self._read([blob]))
            existed = any(anchors.overlap(path, name) for path in files for name in (fate.path, anchor.path))
            return Anchor(anchor.path, blob, lines, existed)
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
