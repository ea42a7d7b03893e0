"""A file or a folder can be the filter of a recall, or its query."""

from dataclasses import replace

from cambium.base.errors import CambiumError
from cambium.following import anchors
from cambium.runtime.workspace import Workspace
from cambium.stores.catalog import Catalog
from cambium_index.document import Filter


def narrowed(space: Workspace, only: Filter, given: str) -> Filter:
    """Narrow a filter to what is about this file or folder: its sections, its commits, and the notes anchored to it."""
    from cambium.runtime.documents import path_labels

    if not (path := space.anchored.path(given) if given.strip() else ""):
        return only
    return replace(only, any_of=(*only.any_of, path_labels(path, space.anchored.former_names(space.catalog(), path))))


def notes_named(space: Workspace, catalog: Catalog, query: str, only: Filter) -> list[str]:
    """Give the notes that are anchored where the query says. A path means those, as an id means its item."""
    from cambium.runtime.documents import passes

    notes = (held for path in _paths_meant(space, catalog, query) for held in space.anchored.notes_at(catalog, path))
    return list(dict.fromkeys(held.item.id for held in notes if passes(held, only)))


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
