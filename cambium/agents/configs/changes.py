"""A change to a user's file is planned before any is made, so that a refusal changes nothing."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Action = Literal["create", "update", "remove", "move", "unchanged"]


@dataclass(frozen=True)
class Change:
    path: Path
    action: Action
    diff: str
    make: Callable[[], None]

    @classmethod
    def of_text(cls, path: Path, old: str | None, new: str | None, make: Callable[[], None]) -> "Change":
        """Return the change from one text to another, where None stands for no file."""
        action: Action = "create" if old is None else "remove" if new is None else "update"
        # No lines of context: the neighbouring entries may hold other servers' keys.
        lines = difflib.unified_diff((old or "").splitlines(), (new or "").splitlines(), n=0, lineterm="")
        return cls(path, "unchanged" if old == new else action, "\n".join(list(lines)[2:]), make)
