"""What `status` says of the sources. It makes no network call and opens none of their files."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from cambium.base.errors import CambiumError
from cambium.importers import context_keeper
from cambium.importers.board import Board
from cambium.runtime.session import Session
from cambium.stores.catalog import Catalog
from cambium.stores.scopes import Scopes

_COUNTED_AS = {"agentsync": "agentsync", context_keeper.SYSTEM: "context_keeper"}


def context_keeper_place(space: Scopes, session: Session) -> Path | None:
    clone = space.clone
    worktrees = [clone.worktree, clone.root] if clone else []
    working = Path(space.settings.repo or session.folder or os.curdir)
    with suppress(OSError):  # the working folder may have been deleted
        working = working.resolve()
        if Path.cwd().is_relative_to(working):
            working = Path.cwd()
    return context_keeper.locate(space.settings.context_keeper_project, working, worktrees)


def imported_counts(catalog: Catalog, project: str) -> dict[str, int]:
    """The project's items that came from each source, under the names of cambium-mcp's watermarks."""
    counts = Counter(
        "import" if item.imported else _COUNTED_AS.get(item.system)
        for scope, item in catalog.facets()
        if scope != "org" or item.project == project
    )
    return {name: counts[name] for name in (*_COUNTED_AS.values(), "import")}


def substrates(space: Scopes, session: Session) -> dict[str, Any]:
    board: dict[str, Any] = {"found": False, "branch": space.settings.board_branch}
    try:
        located = Board.of(space, session.environment)
        board |= {"found": located.is_in_clone(), "repo": str(located.git.folder)}
    except (CambiumError, OSError) as error:
        board["error"] = str(error)
    place = context_keeper_place(space, session)
    return {
        "agentsync": board | {"release_capture": space.settings.release_capture},
        "context_keeper": {"found": place is not None} | ({"path": str(place)} if place else {}),
    }
