"""Recall by file or folder: as a filter, and as the query."""

from dataclasses import replace
from typing import TYPE_CHECKING

from cambium.base.errors import CambiumError
from cambium.following import anchors
from cambium.runtime.workspace import Workspace
from cambium.stores.catalog import Catalog

if TYPE_CHECKING:
    from cambium_index.document import Filter, Hit


def narrowed(space: Workspace, only: "Filter", given: str) -> "Filter":
    """To what is about this file or folder: its sections, its commits, and the notes anchored to it."""
    from cambium.runtime.documents import path_labels

    if not (path := space.anchored.path(given) if given.strip() else ""):
        return only
    return replace(only, any_of=(*only.any_of, path_labels(path, space.anchored.former_names(space.catalog(), path))))


def named_first(space: Workspace, catalog: Catalog, query: str, only: "Filter", hits: list["Hit"]) -> list["Hit"]:
    """A query that is a path means the notes anchored there, as an id means its item."""
    from cambium.runtime.documents import passes
    from cambium_index.document import Hit

    notes = (held for path in _paths_meant(space, catalog, query) for held in space.anchored.notes_at(catalog, path))
    named = dict.fromkeys(held.item.id for held in notes if passes(held, only))
    return [*(Hit(key, 1.0, True) for key in named), *(hit for hit in hits if hit.key not in named)] if named else hits


def _paths_meant(space: Workspace, catalog: Catalog, query: str) -> list[str]:
    """A file's name alone will do, but a plain word is not taken for a folder."""
    text = query.strip().strip("`'\"")
    is_one_word = len(text.split()) == 1
    if not (is_one_word or "/" in text) or not (known := space.anchored.paths(catalog)):
        return []
    try:
        path = space.anchored.path(text)
    except CambiumError:
        return []
    if not is_one_word or not set(text) & set("/\\."):
        is_folder = space.clone is not None and path in known and (space.clone.worktree / path).is_dir()
        return [path] if path in known and not is_folder else []
    if any(anchors.overlap(path, name) for name in known):
        return [path]
    return sorted(name for name in known if name.endswith(f"/{path}"))
