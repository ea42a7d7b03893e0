"""Where a result comes from, in words."""

from collections.abc import Mapping
from typing import Any

from cambium.base.text import one_line

_FILES_SHOWN = 3


def citation(source: Mapping[str, Any]) -> list[str]:
    """The place, then the link if there is one. Empty for a note that came from no file."""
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
