"""A source is one sort of followed content, such as docs or commits. Each implements the same small interface.

The parsers are imported late, since a commit that has been read before needs none of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

from cambium.base.text import counted
from cambium.following.checkout import Checkout
from cambium.following.repository import Repository
from cambium.following.sources import DOCS, HISTORY, LINK, Sources
from cambium.following.worktree import why_different
from cambium.notes.items import Item
from cambium.notes.snapshot import Draft, Snapshot

_MOST_FAULTS = 3
_FILES_CITED = 10
_SHALLOW = "This clone is shallow, so older commits are not searched. `git fetch --unshallow` brings them."


class Reading(NamedTuple):
    """A reading is one repository at one commit, with the settings that say what to take from it."""

    checkout: Checkout
    repository: Repository
    commit: str
    sources: Sources
    project: str
    history_commits: int
    fetched: str  # changes when a partial clone gains objects


class Version(NamedTuple):
    basis: object  # when this changes, all items are derived anew
    state: object  # when this changes, they are brought up to date


class Unpushed(NamedTuple):
    commits: set[str]
    pushed: list[str]  # commits of the remote's in which the same files are likely to be found


class Source(ABC):
    name: str  # the `source.system` of its items
    id_prefix: str

    @abstractmethod
    def version(self, reading: Reading) -> Version | None:
        """Return what its items depend on, or None if cambium.toml does not ask for them."""

    @abstractmethod
    def derive(self, draft: Draft, reading: Reading) -> None:
        """Edit a draft of its earlier items into those of this reading."""

    @abstractmethod
    def warnings(self, items: Snapshot, reading: Reading) -> list[str]:
        """Return what every recall should say about content that is missing."""

    @abstractmethod
    def citation(self, item: Item, commit: str) -> dict[str, Any]:
        """Return the item's `source` as callers see it."""

    def label(self, item: Item) -> str:
        """Return the label by which the search ranks the item."""
        return self.name

    @abstractmethod
    def why_lead(self, item: Item, reading: Reading) -> str:
        """Return why the item may never be a confident result, or an empty string."""

    def why_stale(self, item: Item, items: Snapshot, reading: Reading) -> str:
        """Return why the item may no longer hold, or an empty string."""
        return self.why_lead(item, reading)

    @abstractmethod
    def published(self, wanted: Iterable[Item], items: Snapshot, reading: Reading, unpushed: Unpushed) -> set[str]:
        """Return the ids of those whose text the remote has."""


class _Docs(Source):
    """These are the sections of pages, and the documented symbols of code."""

    name, id_prefix = DOCS, "d-"

    def version(self, reading: Reading) -> Version | None:
        if not (reading.sources.docs or reading.sources.code):
            return None
        is_shallow = bool(reading.repository.boundary)
        return Version(reading.project, (reading.commit, reading.sources, is_shallow, reading.fetched))

    def derive(self, draft: Draft, reading: Reading) -> None:
        from cambium.following import lineage, sections

        checkout, repository, commit, sources, project, *_ = reading
        steps = checkout.derived(
            "lineage",
            repr((sources.docs, sources.exclude, sources.code)),
            repr((commit, bool(repository.boundary))),
            lambda own: lineage.update(own.other_keys, repository, sources, commit),
        )
        sections.update(draft, repository, commit, sources, lineage.replayed(steps.other_keys), project)

    def warnings(self, items: Snapshot, reading: Reading) -> list[str]:
        faults: list[str] = items.other_keys.get("faults", [])
        lines = [f"A page is not followed: {fault}" for fault in faults[:_MOST_FAULTS]]
        if more := len(faults[_MOST_FAULTS:]):
            lines.append(f"{counted(more, 'more page')} could not be read; `cambium doctor` lists them.")
        return lines

    def citation(self, item: Item, commit: str) -> dict[str, Any]:
        return {**item.source, "commit": commit}

    def label(self, item: Item) -> str:
        return "code" if item.kind == "code" else self.name

    def why_lead(self, item: Item, reading: Reading) -> str:
        return str((item.model_extra or {}).get("only_a_lead", ""))

    def why_stale(self, item: Item, items: Snapshot, reading: Reading) -> str:
        reasons = [self.why_lead(item, reading), (item.model_extra or {}).get("notice")]
        if reading.checkout.worktree:
            blobs, shown = _blobs(item, items), (item.source["path"], *item.source.get("includes", ()))
            reasons += [why_different(reading.checkout, path, blobs[path]) for path in shown if path in blobs]
        return " ".join(filter(None, reasons))

    def published(self, wanted: Iterable[Item], items: Snapshot, reading: Reading, unpushed: Unpushed) -> set[str]:
        trees = [reading.repository.files(commit).items() for commit in unpushed.pushed]
        return {item.id for item in wanted if any(_blobs(item, items).items() <= tree for tree in trees)}


def _blobs(section: Item, docs: Snapshot) -> dict[str, str]:
    """Return the blobs of a section's page and of every file that the page draws on, by path."""
    page = docs.other_keys["pages"][section.source["path"]]
    used = {path: blob for path, blob in page["uses"].items() if blob and not blob.startswith(LINK)}
    return used | {section.source["path"]: page["blob"]}


class _History(Source):
    """These are the commits whose messages explain something."""

    name, id_prefix = HISTORY, "c-"

    def version(self, reading: Reading) -> Version | None:
        if not reading.sources.history:
            return None
        boundary = sorted(reading.repository.boundary)
        return Version((reading.project, bool(boundary)), (reading.commit, reading.history_commits, boundary))

    def derive(self, draft: Draft, reading: Reading) -> None:
        from cambium.following import history

        history.derive(draft, reading.repository, reading.commit, reading.history_commits, reading.project)

    def warnings(self, items: Snapshot, reading: Reading) -> list[str]:
        return [_SHALLOW] if reading.repository.boundary else []

    def citation(self, item: Item, commit: str) -> dict[str, Any]:
        source = {**item.source, "files": item.source["files"][:_FILES_CITED]}  # all of them are for the path filter
        more = source.pop("file_count") - _FILES_CITED
        return source | {"more_files": more} if more > 0 else source

    def why_lead(self, item: Item, reading: Reading) -> str:
        if revert := item.source.get("reverted_by"):
            return f"This commit was reverted in {revert[:12]}."
        from cambium.following import overturned

        files = tuple(item.source["files"])
        return overturned.reason(reading.repository, reading.commit, item.source["commit"], files, item.content)

    def published(self, wanted: Iterable[Item], items: Snapshot, reading: Reading, unpushed: Unpushed) -> set[str]:
        return {item.id for item in wanted if item.source["commit"] not in unpushed.commits}


SOURCES: dict[str, Source] = {source.name: source for source in (_Docs(), _History())}
