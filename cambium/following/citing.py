"""Says where a result comes from: its file and line, or its commit."""

from collections.abc import Mapping
from typing import Any

from cambium.base.text import one_line
from cambium.notes.items import Item

_FILES_SHOWN = 3


def citation(source: Mapping[str, Any]) -> list[str]:
    """Return the place, then the link if there is one. A note that came from no file has neither."""
    commit = str(source.get("commit") or "")[:12]
    if path := source.get("path"):
        place = f"{path}:{source['line']}" if source.get("line") else str(path)
        place += f" at {commit}" if commit else ""
    elif commit and isinstance(files := source.get("files"), list):
        place = f"commit {commit}, {str(source.get('date', ''))[:10]}"
        place += f": {', '.join(map(str, files[:_FILES_SHOWN]))}" if files else ""
        place += ", and more" if files[_FILES_SHOWN:] else ""
    else:
        return []
    return [one_line(str(line), 2_000) for line in (place, source.get("url")) if line]


def line_of(item: Item, offset: int) -> int | None:
    """Return the line of `source.path` that holds this offset of the item's content, or None if it cites no line.

    Text that a page includes from another file is at the line of the directive.
    """
    index = item.content.count("\n", 0, offset)
    for start, line, step in reversed((item.model_extra or {}).get("line_runs", ())):
        if start <= index:
            return int(line + (index - start) * step)
    return line if isinstance(line := item.source.get("line"), int) else None
