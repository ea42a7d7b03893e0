"""This keeps the docs and history that one repository's cambium.toml names at the commit that is followed."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from cambium.base import files
from cambium.base.errors import CambiumError
from cambium.config.settings import Settings
from cambium.following import overlay
from cambium.following.checkout import Checkout
from cambium.following.overlay import Finder
from cambium.following.places import digest
from cambium.following.repository import Repository
from cambium.following.selecting import Selection
from cambium.following.source_types import SOURCES, Reading, Source, Unpushed
from cambium.following.sources import DOCS, FILE_NAME, HISTORY, Sources
from cambium.notes import markdown
from cambium.notes.items import Item
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores import codec
from cambium.stores.catalog import Catalog
from cambium.stores.forges import Forge, address_of

_PREFIXES = "|".join(source.id_prefix for source in SOURCES.values())
_ID = re.compile(rf"(?:[^:]+:)?(?:{_PREFIXES})[0-9a-f]{{12}}")  # another repository's ids start with its name
_EMPTY = Snapshot()
STOPPED = (
    f"{FILE_NAME} is gone, and this commit has none, so no docs or history are followed. Run `cambium init` to write "
    "it again. To follow nothing, leave an empty file of that name."
)


def has_followed_form(item_id: str) -> bool:
    return _ID.fullmatch(item_id) is not None


def source_of(item: Item) -> Source | None:
    """Return the source that a followed item comes from, or None for an item that a store holds."""
    return SOURCES.get(str(item.source.get("system"))) if has_followed_form(item.id) else None


def is_followed(item: Item) -> bool:
    return source_of(item) is not None


@dataclass(frozen=True)
class View:
    """A view is what is followed in one repository at one moment."""

    reading: Reading | None = None  # None if there is no cambium.toml
    snapshots: Mapping[str, Snapshot] = field(default_factory=dict)  # by the name of their source
    overlay: Snapshot = _EMPTY
    forge: Forge | None = None
    warnings: tuple[str, ...] = ()

    @property
    def commit(self) -> str:
        return self.reading.commit if self.reading else ""

    @property
    def sources(self) -> Sources:
        return self.reading.sources if self.reading else Sources()

    @property
    def is_on(self) -> bool:
        return self.sources != Sources()

    @property
    def is_shallow(self) -> bool:
        return bool(self.reading and self.reading.repository.boundary)

    @property
    def docs(self) -> Snapshot:
        return self.snapshots.get(DOCS, _EMPTY)

    @property
    def history(self) -> Snapshot:
        return self.snapshots.get(HISTORY, _EMPTY)

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.docs)

    def original(self, item_id: str) -> Item | None:
        """Return the item as git has it, with nothing attached."""
        for name, snapshot in self.snapshots.items():
            if item_id.startswith(SOURCES[name].id_prefix):
                return snapshot.items.get(item_id) or self.finder.by_id(item_id)
        return None

    def get(self, item_id: str) -> Item | None:
        """Return the item with its citation, which is added last because it changes at every commit."""
        if (item := self.original(item_id)) is None:
            return None
        item = self.overlay.items.get(item.id, item)
        source = SOURCES[item.source["system"]].citation(item, self.commit)
        if self.forge:
            source["url"] = self.forge.link(source["commit"], source.get("path", ""), source.get("line", 1))
        return item.changed(source=source)

    def why_lead(self, item_id: str) -> str:
        if not (self.reading and (item := self.original(item_id))):
            return ""
        return SOURCES[item.source["system"]].why_lead(item, self.reading)

    def why_stale(self, item_id: str) -> str:
        if not (self.reading and (item := self.original(item_id))):
            return ""
        name = item.source["system"]
        return SOURCES[name].why_stale(item, self.snapshots[name], self.reading)


_NOTHING = View()


class Followed:
    def __init__(self, checkout: Checkout | None, settings: Settings, project: str, *, audience: str = "") -> None:
        """`audience` names a set of stores. Each set has its own attached asks, even where they share a checkout."""
        self._checkout = checkout
        self._settings = settings
        self._project = project
        self._audience = audience
        self._attachments = Selection(lambda facet: facet.status == overlay.ATTACHED)
        self._imports = Selection(lambda facet: facet.active and facet.imported and facet.system == "markdown")
        self._watched = [checkout.clone.worktree / FILE_NAME, checkout.clone.git_dir / "config"] if checkout else []
        self._derived: tuple[object, View] = None, _NOTHING
        self._overlaid: tuple[View, object, View] = _NOTHING, None, _NOTHING

    def view(self, stored: Catalog) -> View:
        """Return the present view. It never fails: whatever is wrong is among its warnings."""
        try:
            view = self._from_git()
            return self._with_overlay(view.reading.checkout, view, stored) if view.reading and view.commit else view
        except (CambiumError, OSError) as error:
            return replace(self._overlaid[2], warnings=(f"Followed docs and history may be out of date. {error}",))

    def published(self, item_ids: Iterable[str]) -> set[str]:
        """Return those of the sections and commits whose text the remote already has, as far as this clone knows."""
        view = self._from_git()
        wanted = list(filter(None, map(view.original, item_ids)))
        if not (wanted and (reading := view.reading)):
            return set()
        commits, pushed = reading.repository.unpushed(view.commit, self._settings.remote, reading.checkout.fetched())
        if not commits:
            return {item.id for item in wanted}
        return {
            item_id
            for name, snapshot in view.snapshots.items()
            if (own := [item for item in wanted if item.source["system"] == name])
            for item_id in SOURCES[name].published(own, snapshot, reading, Unpushed(commits, pushed))
        }

    def _from_git(self) -> View:
        if not (checkout := self._checkout):
            return _NOTHING
        state, known = self._state(checkout), self._derived
        if state != known[0]:
            repository, git_dir = checkout.repository(), checkout.clone.git_dir
            # Only a clone that lacks history or files can gain them while its commit stays the same.
            lacking = {"shallow": repository.boundary, "objects/pack": repository.is_partial}
            self._watched[2:] = [git_dir / name for name, is_lacking in lacking.items() if is_lacking]
            state = self._state(checkout)
            known = self._derived = state, self._derive(checkout, repository, state[0], digest(repr(state)))
        return known[1]

    def _state(self, checkout: Checkout) -> tuple[str, list[files.FileIdentity | None]]:
        return checkout.commit(), [files.identity(path) for path in self._watched]

    def _derive(self, checkout: Checkout, repository: Repository, commit: str, state: str) -> View:
        written = _read(self._watched[0])
        mark = checkout.clone.git_dir / "cambium" / f"followed-{digest(str(checkout.clone.worktree))}"
        if written is None and not repository.files(commit, FILE_NAME).get(FILE_NAME):
            # Nothing is cached, so that a repository which follows nothing is left without a trace.
            is_lost = checkout.worktree and mark.exists() and not (commit and repository.last_change(commit, FILE_NAME))
            return View(warnings=(STOPPED,)) if is_lost else _NOTHING
        if checkout.worktree and not mark.exists():
            with suppress(OSError):
                mark.parent.mkdir(exist_ok=True)
                mark.touch()

        def read_settings(draft: Draft) -> None:
            sources, fault = _sources(checkout, repository, commit, written)
            if sources.docs and len(repository.files(commit, codec.FILE_NAME, markdown.FILE_NAME)) == 2:
                # This is an org repo, whose generated page only repeats its notes.
                sources = replace(sources, exclude=(*sources.exclude, f"/{markdown.FILE_NAME}"))
            address = address_of(checkout.git, checkout.remote or self._settings.remote)
            draft.other_keys.update(sources=asdict(sources), fault=fault, forge=address and address.forge)

        kept = checkout.derived(
            "sources", self._settings.remote, digest(state, repr(written)), read_settings
        ).other_keys
        given = {name: value if isinstance(value, bool) else tuple(value) for name, value in kept["sources"].items()}
        most, fetched = self._settings.history_commits, state if repository.is_partial else ""
        reading = Reading(checkout, repository, commit, Sources(**given), self._project, most, fetched)  # type: ignore[arg-type]
        snapshots = {
            name: checkout.derived(
                name, repr(version.basis), repr(version.state), partial(source.derive, reading=reading)
            )
            for name, source in SOURCES.items()
            if commit and (version := source.version(reading))
        }
        warnings = [line for name, items in snapshots.items() for line in SOURCES[name].warnings(items, reading)]
        forge = Forge(*kept["forge"]) if kept["forge"] else None
        return View(reading, snapshots, forge=forge, warnings=tuple(filter(None, (kept["fault"], *warnings))))

    def _with_overlay(self, checkout: Checkout, view: View, stored: Catalog) -> View:
        attachments, imports = self._attachments.of(stored), self._imports.of(stored)
        state, known = (attachments.digest, imports.digest), self._overlaid
        if view is not known[0] or state != known[1]:

            def lay(draft: Draft) -> None:
                overlay.derive(draft, view, attachments.copies, imports.copies)

            inputs = repr((view.docs.version, view.history.version, *state))
            laid = (
                replace(view, overlay=checkout.derived(f"overlay{self._audience}", "", inputs, lay))
                if any(state)
                else view
            )
            known = self._overlaid = view, state, laid
        return known[2]


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if os.path.isfile(file) else None  # noqa: PTH113  (a link to a device would never end)


def _sources(checkout: Checkout, repository: Repository, commit: str, written: bytes | None) -> tuple[Sources, str]:
    """Return the sources that the worktree's file names, or failing that the committed one; and what is wrong."""
    from cambium.following.sources_file import parse

    committed = repository.file(commit, FILE_NAME)
    if written is not None and (head := checkout.head.commit()) not in ("", commit):
        # The worktree is not at the followed commit, so its file counts only if it says something of its own.
        is_unedited = repository.file(head, FILE_NAME) is not None and not repository.has_uncommitted(FILE_NAME)
        if is_unedited and (committed is not None or repository.continues(commit, head)):
            written = None
    fault = ""
    for data in (written, committed):
        try:
            if data is not None:
                return parse(data), fault and f"{fault} The committed version is followed until it is mended."
        except CambiumError as error:
            fault = fault or str(error)
    return Sources(), fault and f"{fault} No docs or history are followed until it is mended."
