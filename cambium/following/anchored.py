"""This relates notes to the files of one checkout, and says when a note, section or commit may no longer hold."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cambium.base.errors import CambiumError
from cambium.following import anchors, drift, terms
from cambium.following.anchors import Anchor
from cambium.following.catalog import is_foreign, other_of, view_of
from cambium.following.checkout import Checkout
from cambium.following.drift import Fate
from cambium.following.followed import is_followed
from cambium.following.places import digest
from cambium.following.selecting import Selection
from cambium.following.worktree import why_different
from cambium.notes.copies import best_first
from cambium.notes.items import ScopedItem
from cambium.notes.snapshot import Draft, Warn
from cambium.stores.catalog import Catalog

_log = logging.getLogger(__name__)


class _Known(NamedTuple):
    state: tuple[str, str]  # of the anchored notes, and of HEAD
    fates: Mapping[str, list[str]]
    moves: set[tuple[str, str]]


class Anchored:
    def __init__(self, checkout: Checkout | None, project: str) -> None:
        self._checkout = checkout
        self._project = project
        self._notes = Selection(lambda facet: facet.active and "files" in facet.fields)
        self._latest = _Known(("", ""), {}, set())

    @property
    def _root(self) -> Path | None:
        return self._checkout.worktree if self._checkout else None

    def path(self, given: str) -> str:
        return anchors.in_repository(given, self._root)

    def fields(self, given: Iterable[str], warn: Warn) -> dict[str, Any]:
        """Return the fields that anchor an item to these paths, as they are now."""
        paths = list(dict.fromkeys(self.path(path) for path in given if path.strip()))
        if len(paths) > anchors.MOST_FILES:
            raise CambiumError(f"There are {len(paths):,} files; the limit is {anchors.MOST_FILES}. Name their folder.")
        if "" in paths:
            raise CambiumError("The whole repository cannot be one of a note's files. Name a file or a folder in it.")
        taken = self._taken(paths)
        for anchor in taken if self._checkout else ():
            if not anchor.existed:
                warn(f"{anchor.path} is missing or ignored by git, so a change to it will not be noticed.")
        return anchors.fields(taken)

    def renewed(self, catalog: Catalog, held: ScopedItem) -> dict[str, Any]:
        """Return the fields that anchor a note afresh, once it has been checked against its files."""
        if not (anchors.is_anchored(held.item) and self._is_ours(held)):
            return {}
        return anchors.fields(self._taken(self.files_now(catalog, held)))

    def notes_at(self, catalog: Catalog, path: str) -> list[ScopedItem]:
        """Return the active notes on a path, under any of its names, then those on folders above it or files in it."""
        if not (related := {name for name in self.paths(catalog) if anchors.overlap(name, path)}):
            return []
        related |= self.former_names(catalog, path)
        exact = {path, *(then for then, now in self._moves(catalog) if now == path)}
        notes = [held for held in self._active(catalog) if related.intersection(anchors.files_of(held.item))]
        return sorted(notes, key=lambda held: (exact.isdisjoint(anchors.files_of(held.item)), *best_first(held.item)))

    def paths(self, catalog: Catalog) -> set[str]:
        """Return every path that a note is anchored to, under present and former names."""
        return {name for move in self._moves(catalog) for name in move}

    def former_names(self, catalog: Catalog, path: str) -> set[str]:
        """Return the anchored paths that have since moved to this one, or to within or above it."""
        return {then for then, now in self._moves(catalog) if then != now and anchors.overlap(now, path)}

    def files_now(self, catalog: Catalog, held: ScopedItem) -> list[str]:
        return list(dict.fromkeys(fate.path for _, fate in self._fates_of(catalog, held)))

    def why_stale(self, catalog: Catalog, held: ScopedItem) -> str:
        """Return why the item may no longer hold, or an empty string."""
        if other := other_of(catalog, held.item.id):
            own = other.own(held.item.id)
            return other.anchored.why_stale(other.catalog, own) if own else ""
        if is_followed(held.item):
            return view_of(catalog).why_stale(held.item.id)
        fates = self._fates_of(catalog, held)
        return " ".join(fate.reason for one, fate in fates if fate.reason and not self._holds_uncommitted(one, fate))

    def why_lead(self, catalog: Catalog, held: ScopedItem) -> str:
        """Return why the item may only be a lead and never a confident result, or an empty string."""
        if not is_followed(held.item):
            return ""
        if other := other_of(catalog, held.item.id):
            return view_of(other.catalog).why_lead(held.item.id.removeprefix(other.origin.prefix))
        return view_of(catalog).why_lead(held.item.id)

    def stale(self, catalog: Catalog) -> dict[str, str]:
        """Return the reason why each stale note may be stale, by id."""
        return {held.item.id: reason for held in self._active(catalog) if (reason := self.why_stale(catalog, held))}

    def _fates_of(self, catalog: Catalog, held: ScopedItem) -> list[tuple[Anchor, Fate]]:
        own = anchors.anchors_of(held.item)
        fates = (
            self._known(catalog).fates if own and self._is_ours(held) and not is_foreign(catalog, held.item.id) else {}
        )
        return [(anchor, _fate(fates, anchor)) for anchor in own]

    def _is_ours(self, held: ScopedItem) -> bool:
        """The paths of another project's note mean nothing here."""
        return self._checkout is not None and (held.scope != "org" or held.item.project == self._project)

    def _active(self, catalog: Catalog) -> list[ScopedItem]:
        served = (catalog.get(item_id) for item_id in {item.id for _, item in self._notes.of(catalog).copies})
        return [held for held in served if held and held.item.active and self._is_ours(held)]

    def _moves(self, catalog: Catalog) -> set[tuple[str, str]]:
        """Return each anchored path, with its present name."""
        return self._known(catalog).moves

    def _known(self, catalog: Catalog) -> _Known:
        notes, known = self._notes.of(catalog), self._latest
        try:
            state = notes.digest, self._checkout.commit() if self._checkout and notes.digest else ""
            if state != known.state:
                items = [held.item for held in notes.copies if self._is_ours(held)]
                found = {drift.key(anchor): anchor for item in items for anchor in anchors.anchors_of(item)}
                fates = self._fates(found, state[1])
                moves = {(anchor.path, _fate(fates, anchor).path) for anchor in found.values()}
                known = self._latest = _Known(state, fates, moves)
        except (CambiumError, OSError) as error:  # the notes are still worth serving
            _log.warning("Anchored files could not be checked: %s", error)
        return known

    def _fates(self, found: dict[str, Anchor], head: str) -> Mapping[str, list[str]]:
        if not ((checkout := self._checkout) and found and head):
            return {}

        def derive(draft: Draft) -> None:
            drift.update(draft.other_keys, checkout.repository(), head, found.values())

        return dict(checkout.derived("anchors", "", digest(head, *sorted(found)), derive).other_keys["fates"])

    def _holds_uncommitted(self, anchor: Anchor, fate: Fate) -> bool:
        """A note is often written before the work that it describes is committed."""
        data = self._on_disk(fate.path)
        if data is None or anchors.is_rewritten(anchor.lines, data):
            return False
        return not terms.lost(f"`{fate.lost}`", fate.lost.encode(), data)

    def _taken(self, paths: list[str]) -> list[Anchor]:
        if not (self._checkout and paths):
            return [Anchor(path, existed=False) for path in paths]
        repository = self._checkout.repository()
        committed = repository.files(self._checkout.commit(), *paths)
        blobs = {path: committed[path] for path in paths if path in committed}
        # Even hashes of an ignored file's lines must not be shared.
        visible = repository.unignored(paths) if self._root else []
        on_disk = {path: self._on_disk(path) for path in paths if any(anchors.overlap(path, one) for one in visible)}
        data = dict(repository.read(repository.sizes(blob for path, blob in blobs.items() if not on_disk.get(path))))
        return [
            Anchor(
                path,
                blobs.get(path, "")[:12],
                anchors.sample(on_disk.get(path) or data.get(blobs.get(path, ""), b"")),
                path in blobs or on_disk.get(path) is not None,
                uncommitted=bool(
                    blobs.get(path) and on_disk.get(path) and why_different(self._checkout, path, blobs[path])
                ),
            )
            for path in paths
        ]

    def _on_disk(self, path: str) -> bytes | None:
        """Return a worktree file's bytes: none for a folder or a link, and None if there is nothing of that name."""
        if (root := self._root) is None:
            return None
        file = root / path
        try:
            if not (os.path.lexists(file) and file.parent.resolve().is_relative_to(root)):
                return None
            if file.is_symlink() or not file.is_file():
                return b""
            with file.open("rb") as opened:
                return opened.read(anchors.SAMPLED_BYTES)
        except (OSError, ValueError):
            return None


def _fate(fates: Mapping[str, list[str]], anchor: Anchor) -> Fate:
    return Fate(*fates.get(drift.key(anchor), [anchor.path]))
