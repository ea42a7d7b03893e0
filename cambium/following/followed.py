"""The docs and history that cambium.toml names, kept at the worktree's HEAD."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from cambium.base.errors import CambiumError
from cambium.base.text import counted
from cambium.config.settings import Settings
from cambium.following import overlay
from cambium.following.checkout import Checkout
from cambium.following.forges import Forge, forge_of
from cambium.following.head import contents
from cambium.following.overlay import Finder
from cambium.following.places import digest
from cambium.following.selecting import Selection
from cambium.following.sources import DOCS, FILE_NAME, HISTORY, Sources
from cambium.notes.items import Item
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores.catalog import Catalog

_ID = re.compile(r"[cd]-[0-9a-f]{12}")
_WATCHED = ("config", "shallow", "objects/pack")  # for the remote's address, and for what a clone has fetched
_MOST_FAULTS = 3
_FILES_CITED = 10
_SHALLOW = "This clone is shallow, so older commits are not searched. `git fetch --unshallow` brings them."


def has_followed_form(item_id: str) -> bool:
    return _ID.fullmatch(item_id) is not None


def is_followed(item: Item) -> bool:
    """Whether it is a section or a commit, which no store holds."""
    return has_followed_form(item.id) and item.source.get("system") in (DOCS, HISTORY)


@dataclass(frozen=True)
class View:
    """What is followed at one moment."""

    version: str = ""  # empty if there is no cambium.toml
    commit: str = ""
    sources: Sources = field(default_factory=Sources)
    remote_url: str = ""
    is_shallow: bool = False
    warnings: tuple[str, ...] = ()
    docs: Snapshot = field(default_factory=Snapshot)
    history: Snapshot = field(default_factory=Snapshot)
    overlay: Snapshot = field(default_factory=Snapshot)

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.docs)

    @property
    def is_on(self) -> bool:
        return self.sources != Sources()

    def original(self, item_id: str) -> Item | None:
        """As git has it, with nothing attached."""
        return self.history.items.get(item_id) if item_id.startswith("c-") else self.finder.by_id(item_id)

    def get(self, item_id: str) -> Item | None:
        """With its citation, which is added last because it changes at every commit."""
        if (item := self.original(item_id)) is None:
            return None
        item = self.overlay.items.get(item.id, item)
        source = {**item.source, "commit": item.source.get("commit", self.commit)}
        if (files := source.get("files")) is not None:  # all of them are for the filter
            source["files"], count = files[:_FILES_CITED], source.pop("file_count")
            source |= {"more_files": count - _FILES_CITED} if count > _FILES_CITED else {}
        if self._forge:
            source["url"] = self._forge.link(source["commit"], source.get("path", ""), source.get("line", 1))
        return item.changed(source=source)

    @cached_property
    def _forge(self) -> Forge | None:
        return forge_of(self.remote_url)


_NOTHING = View()


class Followed:
    def __init__(self, checkout: Checkout | None, settings: Settings, project: str) -> None:
        self._checkout = checkout
        self._settings = settings
        self._project = project
        self._attachments = Selection(lambda facet: facet.status == overlay.ATTACHED)
        self._imports = Selection(lambda facet: facet.active and facet.imported and facet.system == "markdown")
        self._derived: tuple[object, View] = None, View()
        self._overlaid: tuple[object, View] = None, View()

    def view(self, stored: Catalog) -> View:
        """It never fails: whatever is wrong is among its warnings."""
        try:
            view = self._from_git(self._checkout) if self._checkout else _NOTHING
            return self._with_overlay(self._checkout, view, stored) if self._checkout and view.commit else view
        except (CambiumError, OSError) as error:
            return replace(self._overlaid[1], warnings=(f"Followed docs and history may be out of date. {error}",))

    def published(self, items: Iterable[Item]) -> set[str]:
        """Return the ids of those followed items whose text the remote already has, as far as this clone knows."""
        if not (self._checkout and (head := self._checkout.head.commit())):
            return set()
        repository = self._checkout.repository()
        listed = repository.listed("--boundary", head, "--not", f"--remotes={self._settings.remote}")
        pushed = next((commit[1:] for commit in listed if commit.startswith("-")), "") if listed else head
        now, then = repository.files(head), repository.files(pushed)
        return {
            item.id
            for item in items
            if (
                now.get(path) == then.get(path)
                if (path := item.source.get("path"))
                else item.source["commit"] not in listed
            )
        }

    def _from_git(self, checkout: Checkout) -> View:
        clone = checkout.clone
        is_bare = clone.worktree == clone.git_dir
        file = f"{clone.worktree}/{FILE_NAME}"
        written = contents(file) if os.path.isfile(file) else b""  # noqa: PTH113  (a link to a device would never end)
        if not (written or is_bare):
            return _NOTHING
        state = checkout.head.commit(), written, [_stamp(f"{clone.git_dir}/{name}") for name in _WATCHED]
        known = self._derived
        if state != known[0]:
            known = self._derived = state, self._derive(checkout, state[0], written, digest(repr(state)))
        return known[1]

    def _derive(self, checkout: Checkout, head: str, written: bytes, version: str) -> View:
        most, project, remote = self._settings.history_commits, self._project, self._settings.remote

        def read_settings(draft: Draft) -> None:
            from cambium.following import deriving

            deriving.settings(draft, checkout, head, written, remote)

        def read_pages(draft: Draft) -> None:
            from cambium.following import deriving

            deriving.pages(draft, checkout, head, view.sources, project)

        def read_commits(draft: Draft) -> None:
            from cambium.following import deriving

            deriving.commits(draft, checkout, head, most, project)

        kept, repository = checkout.derived("sources", remote, version, read_settings).other_keys, checkout.repository()
        docs, exclude, has_history = kept["sources"]
        view = View(
            version, head, Sources(tuple(docs), tuple(exclude), has_history), kept["url"], bool(repository.boundary)
        )
        if head and docs:
            state = repr(
                (head, view.sources.docs, view.sources.exclude, view.is_shallow, repository.is_partial and version)
            )
            view = replace(view, docs=checkout.derived("docs", project, state, read_pages))
        if head and has_history:
            basis, state = repr((project, view.is_shallow)), repr((head, most, sorted(repository.boundary)))
            view = replace(view, history=checkout.derived("history", basis, state, read_commits))
        return replace(view, warnings=tuple(filter(None, (kept["fault"], *_faults(view)))))

    def _with_overlay(self, checkout: Checkout, view: View, stored: Catalog) -> View:
        attachments, imports = self._attachments.of(stored), self._imports.of(stored)
        state, known = (view.version, attachments.digest, imports.digest), self._overlaid
        if state != known[0]:
            if attachments.digest or imports.digest:
                docs, commits = view.docs, view.history

                def lay(draft: Draft) -> None:
                    overlay.derive(draft, docs, commits, attachments.copies, imports.copies)

                inputs = repr((docs.version, commits.version, *state[1:]))
                view = replace(view, overlay=checkout.derived("overlay", "", inputs, lay))
            known = self._overlaid = state, view
        return known[1]


def _faults(view: View) -> list[str]:
    faults: list[str] = view.docs.other_keys.get("faults", [])
    lines = [f"A page is not followed: {fault}" for fault in faults[:_MOST_FAULTS]]
    if more := len(faults[_MOST_FAULTS:]):
        lines.append(f"{counted(more, 'more page')} could not be read; `cambium doctor` lists them.")
    return [*lines, _SHALLOW] if view.is_shallow and view.sources.history else lines


def _stamp(path: str) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = os.stat(path)  # noqa: PTH116  (a Path costs more than the call, at every recall)
        return status.st_size, status.st_mtime_ns
    return None
