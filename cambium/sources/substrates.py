"""What `status` says of the sources. It makes no network call and opens none of their files."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cambium.base.errors import CambiumError
from cambium.sources import context_keeper
from cambium.sources.board import Board
from cambium.stores.catalog import Catalog
from cambium.stores.scopes import Scopes

_COUNTED_AS = {"agentsync": "agentsync", context_keeper.SYSTEM: "context_keeper"}


def context_keeper_place(space: Scopes) -> Path | None:
    return context_keeper.locate([space.clone.worktree, space.clone.root] if space.clone else [])


def imported_counts(catalog: Catalog, project: str) -> dict[str, int]:
    """The project's items that came from each source, under the names of cambium-mcp's watermarks."""
    counts = Counter(
        "import" if item.source.get("imported") else _COUNTED_AS.get(str(item.source.get("system")))
        for scope, item in catalog
        if scope != "org" or item.project == project
    )
    return {name: counts[name] for name in (*_COUNTED_AS.values(), "import")}


def substrates(space: Scopes, environment: Mapping[str, str]) -> dict[str, Any]:
    board: dict[str, Any] = {"found": False, "branch": space.settings.agentsync_branch}
    try:
        located = Board.of(space, environment)
        board |= {"found": located.is_in_clone(), "repo": str(located.git.folder)}
    except (CambiumError, OSError) as error:
        board["error"] = str(error)
    place = context_keeper_place(space)
    return {
        "agentsync": board | {"release_capture": space.settings.release_capture},
        "context_keeper": {"found": place is not None} | ({"path": str(place)} if place else {}),
    }
