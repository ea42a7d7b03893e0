"""Says which files and commits are followed."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal

FILE_NAME = "cambium.toml"
DOCS, HISTORY = "docs", "history"  # each is the `source.system` of its items
LINK = "-> "  # starts what a page keeps of a link that it includes, in place of a blob


@dataclass(frozen=True)
class Sources:
    docs: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    history: bool = False
    code: tuple[str, ...] = ()

    def follows(self, path: str) -> bool:
        """Tell whether a file is a followed page. `docs/` takes in known formats; any other needs its ending named."""
        return path.lower().endswith(self._endings) and self._included(path) and not self._excluded(path)

    def follows_code(self, path: str) -> bool:
        return path.lower().endswith(self._code_endings) and self._named_as_code(path) and not self.excludes(path)

    def excludes(self, path: str) -> bool:
        """Tell whether the user has left a file out, under `exclude` or by a `!` pattern under `docs`."""
        return self._excluded(path) or (self._negated(path) and not self._included(path))

    def could_be_page(self, path: str) -> bool:
        return path.lower().endswith(self._endings)

    def unused(self, key: Literal["docs", "code"], paths: Collection[str]) -> list[str]:
        """Return the patterns under this key that take in none of these files."""
        patterns = self.docs if key == "docs" else self.code
        return [line for line in patterns if not line.startswith("!") and not any(map(matcher([line]), paths))]

    @cached_property
    def _code_endings(self) -> tuple[str, ...]:
        from cambium.parsers.symbols import LANGUAGES  # late, like the patterns

        return tuple(LANGUAGES) if self.code else ()

    @cached_property
    def _named_as_code(self) -> Callable[[str], bool]:
        return matcher(self.code)

    @cached_property
    def _endings(self) -> tuple[str, ...]:
        from cambium.parsers.pages import SUFFIXES  # late, like the patterns

        names = [PurePosixPath(line.lower()) for line in self.docs if not line.endswith(("/", "*"))]
        return *SUFFIXES, *(name.suffix or name.name for name in names if name.name)

    @cached_property
    def _included(self) -> Callable[[str], bool]:
        return matcher(self.docs)

    @cached_property
    def _negated(self) -> Callable[[str], bool]:
        return matcher([line[1:] for line in self.docs if line.startswith("!")])

    @cached_property
    def _excluded(self) -> Callable[[str], bool]:
        return matcher(self.exclude)


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec  # late, since an unchanged HEAD needs no patterns

    return GitIgnoreSpec.from_lines(patterns).match_file


def lenient_matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a matcher for another tool's patterns, which matches nothing if they cannot be read."""
    try:
        return matcher(patterns)
    except (ValueError, re.error):
        return matcher([])
