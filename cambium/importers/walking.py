"""Finds the files to import from a folder, and says what it leaves out."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.base.text import counted, one_line
from cambium.importers.reading import checked_size, refuse_oversize
from cambium.importers.record import Problems

_NOT_NOTES = {".git", ".cambium", ".tox", ".pytest_cache", ".trash", "node_modules", "site-packages"}
_MOST_NAMED = 10


class Walk:
    def __init__(
        self, folder: Path, project: Path | None, suffixes: tuple[str, ...], exclude: Sequence[str], timeout: float
    ) -> None:
        self._folder = folder
        self._project = project if project and folder.is_relative_to(project) else folder
        self._suffixes = suffixes
        self._exclude = _patterns(exclude)
        self._timeout = timeout
        self._tops = [folder]  # it grows by the linked folders that are followed
        self._left_out: list[Path] = []
        self.excluded = 0

    def files(self, problems: Problems) -> list[Path]:
        found, size = [], 0
        for top in self._tops:
            for file in self._under(top, problems):
                try:
                    size += checked_size(file)
                    found.append(file)
                except CambiumError as error:
                    problems.skip(self.shown(file), str(error))
                refuse_oversize(size, str(self._folder))
        if self._left_out:
            names = ", ".join(map(self.shown, self._left_out[:_MOST_NAMED]))
            more = ", and others" if len(self._left_out) > _MOST_NAMED else ""
            what = f"{counted(len(self._left_out), 'path')} that git ignores or that is another worktree"
            problems.skip(what, f"{names}{more}. To import one, give it as the path.", count=len(self._left_out))
        return found

    def shown(self, path: Path) -> str:
        return os.path.relpath(path, self._folder)

    def _under(self, top: Path, problems: Problems) -> Iterator[Path]:
        ignored: set[Path] = set()
        walk = os.walk(top, onerror=lambda error: problems.skip(error.filename, f"{error.strerror}."))
        for visited, folders, names in walk:
            parent = Path(visited)
            if parent == top or ".git" in (*folders, *names):  # a submodule or a clone has rules of its own
                ignored |= self._ignored_in(parent, problems)
            below = (parent / folder for folder in sorted(set(folders) - _NOT_NOTES))
            folders[:] = [folder.name for folder in below if self._enters(folder, ignored, problems)]
            for file in (parent / name for name in sorted(names)):
                is_page = file.name.lower().endswith(self._suffixes)
                is_lost_folder = not file.suffix and file.is_symlink() and not os.access(file, os.F_OK)
                if not (is_page or is_lost_folder) or self._is_excluded(file):
                    continue
                if file not in ignored:
                    yield file
                elif is_page:
                    self._left_out.append(file)

    def _enters(self, folder: Path, ignored: set[Path], problems: Problems) -> bool:
        if self._is_excluded(folder, "/"):
            return False
        if folder in ignored or _is_linked_worktree(folder):
            if self._holds_pages(folder):
                self._left_out.append(folder)
            return False
        if folder.is_symlink():
            self._follow(folder, problems)
            return False
        return folder not in self._tops  # a link may have led there first

    def _follow(self, link: Path, problems: Problems) -> None:
        target = link.resolve()
        if any(target.is_relative_to(top) for top in self._tops):
            return  # it is read in its own place
        if not target.is_relative_to(self._project) or self._folder.is_relative_to(target):
            where = "above the folder" if self._folder.is_relative_to(target) else "out of the project"
            problems.skip(f"the link {self.shown(link)}", f"it leads {where}. To import it, give it as the path.")
        elif self._is_ignored(target):
            self._left_out.append(link)
        else:
            self._tops.append(target)

    def _is_excluded(self, path: Path, ending: str = "") -> bool:
        """Whether a pattern excludes the path. It may start at the folder or at the project."""
        starts = (start for start in (self._folder, self._project) if path.is_relative_to(start))
        matches = any(self._exclude.match_file(path.relative_to(start).as_posix() + ending) for start in starts)
        self.excluded += matches
        return matches

    def _ignored_in(self, folder: Path, problems: Problems) -> set[Path]:
        """What git ignores. That is nothing outside a repository, or in an ignored folder that was asked for."""
        if self._is_ignored(folder):
            return set()
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = Git(folder, self._timeout).attempt("ls-files", *options)
        if not listed.ok and "not a git repository" not in listed.stderr:
            problems.warn(
                f"Ignored files in {folder} were not left out, since git could not list them: {listed.reason}"
            )
        return {folder / os.fsdecode(name) for name in listed.stdout.split(b"\0") if name}

    def _is_ignored(self, folder: Path) -> bool:
        git = Git(folder, self._timeout)
        # At the top of a repository, "." would match the `*` of a file that ignores all but a few names.
        return not os.path.lexists(folder / ".git") and git.attempt("check-ignore", "--quiet", str(folder)).ok

    def _holds_pages(self, folder: Path) -> bool:
        for _, folders, names in os.walk(folder):
            folders[:] = set(folders) - _NOT_NOTES
            if any(name.lower().endswith(self._suffixes) for name in names):
                return True
        return False


def _patterns(exclude: Sequence[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(pattern.strip().removeprefix("./") for pattern in exclude)
    except ValueError as error:
        raise CambiumError(f"{one_line(str(error), 200)}. Write each pattern to exclude as in .gitignore.") from None


def _is_linked_worktree(folder: Path) -> bool:
    """Whether it is a linked worktree. A submodule has a `.git` file too, but shares no git folder."""
    try:
        git_dir = os.fsdecode((folder / ".git").read_bytes()).removeprefix("gitdir:").strip()
    except OSError:
        return False
    return Path(git_dir).parent.name == "worktrees"
