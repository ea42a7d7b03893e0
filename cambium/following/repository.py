"""This is all that following reads from git. Nothing here uses the network, even in a partial clone."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from cambium.base.git_command import Git, GitError
from cambium.config.home import Clone
from cambium.following.head import contents

# An older git ignores the first, and would fetch what a partial clone lacks if any transport were allowed.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none", "GIT_LITERAL_PATHSPECS": "1"}
_AT_ONCE = 2_000  # commits, so that each process ends well within its time-out
_MOST_NEAREST = 5
_MOST_RENAMES = 20
_BYTES_AT_ONCE = 16 * 1024 * 1024


class Change(NamedTuple):
    path: str
    before: str  # a blob, or empty where there was no regular file
    after: str


class Commit(NamedTuple):
    id: str
    author: str
    email: str
    date: str
    message: str


class Repository:
    """This serves one look at a clone, since it remembers whether the clone was shallow or partial."""

    def __init__(self, clone: Clone, git: Git) -> None:
        self._git_dir = clone.git_dir
        self._git = git

    @cached_property
    def boundary(self) -> set[str]:
        """These are the commits whose parents a shallow clone lacks."""
        return set(contents(f"{self._git_dir}/shallow").decode().split())

    @cached_property
    def is_partial(self) -> bool:
        return any(self._git_dir.glob("objects/pack/*.promisor"))

    def has(self, commit: str) -> bool:
        return bool(commit) and self._git.attempt("cat-file", "-e", f"{commit}^{{tree}}", env=_OFFLINE).ok

    def continues(self, head: str, earlier: str) -> bool:
        return bool(earlier) and self._git.attempt("merge-base", "--is-ancestor", earlier, head, env=_OFFLINE).ok

    def files(self, commit: str, *paths: str) -> dict[str, str]:
        """Return blobs by path, of all files or of those named. A link, a submodule or a named folder has none."""
        return {path: about.split()[2] if about[:3] == "100" else "" for about, _, path in self._tree(commit, paths)}

    def links(self, commit: str) -> dict[str, str]:
        """Return what each symbolic link points to, by its path."""
        blobs = {path: about.split()[2] for about, _, path in self._tree(commit, ()) if about[:3] == "120"}
        targets = dict(self.read(self.sizes(blobs.values())))
        return {path: _text(targets[blob]) for path, blob in blobs.items() if blob in targets}

    def file(self, commit: str, path: str) -> bytes | None:
        """Return the bytes of one regular file, or None if the commit or this clone lacks it."""
        return next((data for _, data in self.read(self.sizes(self.files(commit, path).values()))), None)

    def blobs(self, names: Sequence[str]) -> dict[str, tuple[str, int]]:
        """Return the id and size of each blob that is named, as by `commit:path`. Absent ones are left out."""
        if not (names := [name for name in names if name.isprintable()]):
            return {}
        rows = map(bytes.split, self._run("cat-file", "--batch-check", given=names).splitlines())
        return {
            name: (row[0].decode(), int(row[2]))
            for name, row in zip(names, rows, strict=True)
            if row[1:2] == [b"blob"] and row[-1].isdigit()
        }

    def has_uncommitted(self, path: str) -> bool:
        options = "status", "--porcelain", "--untracked-files=no", "--", path
        return bool(self._git.attempt(*options, env=_OFFLINE | {"GIT_OPTIONAL_LOCKS": "0"}).stdout)

    def unpushed(self, head: str, remote: str, fetched: str) -> tuple[set[str], list[str]]:
        """Return the commits of `head` that the remote lacks, and the remote's commits that are nearest to them."""
        listed = self.listed("--boundary", head, "--not", f"--remotes={remote}", *filter(None, [fetched]))
        nearest = [commit[1:] for commit in listed if commit.startswith("-")]
        # After a squash or a rebase, the default branch has the same files in other commits.
        default = self._git.resolve(f"refs/remotes/{remote}/HEAD") if listed else ""
        return set(listed), list(dict.fromkeys(filter(None, [*nearest[:_MOST_NEAREST], default, fetched])))

    def unignored(self, paths: Sequence[str]) -> list[str]:
        """Return the worktree's files at or under these paths that git tracks, or would."""
        options = "ls-files", "-z", "--cached", "--others", "--exclude-standard"
        return _text(self._git.attempt(*options, "--", *paths, env=_OFFLINE).stdout).split("\0")[:-1]

    def sizes(self, blobs: Iterable[str]) -> dict[str, int]:
        """Return the sizes of those blobs that this clone has."""
        wanted = [blob for blob in dict.fromkeys(blobs) if blob and (not self.is_partial or blob in self._present)]
        rows = self._run("cat-file", "--batch-check", given=wanted).decode().splitlines() if wanted else []
        return {row[0]: int(row[2]) for row in map(str.split, rows) if row[1] == "blob"}

    def read(self, sizes: dict[str, int]) -> Iterator[tuple[str, bytes]]:
        """Yield each blob with its bytes, in order, reading a few megabytes at a time."""
        batches: list[list[str]] = []
        room = 0
        for blob, size in sizes.items():
            if room <= 0:
                batches.append([])
                room = _BYTES_AT_ONCE
            batches[-1].append(blob)
            room -= size + 1
        for batch in batches:
            data, end = self._run("cat-file", "--batch", given=batch), -1
            for blob in batch:
                start = data.index(b"\n", end + 1) + 1
                end = start + sizes[blob]
                yield blob, data[start:end]

    def listed(self, *arguments: str) -> list[str]:
        """Return the lines that `git rev-list` prints."""
        return self._run("rev-list", *arguments).decode().splitlines()

    def commits(self, ids: Sequence[str]) -> Iterator[Commit]:
        options = "--no-walk=unsorted", "--stdin", "-z", "--no-show-signature", "--encoding=UTF-8"
        for batch in _batches(ids):
            rows = _text(self._run("log", *options, "--format=%H%n%an%n%ae%n%aI%n%B", given=batch)).split("\0")
            yield from (Commit(*row.split("\n", 4)) for row in rows if row)

    def changes(self, commits: Sequence[str]) -> dict[str, list[Change]]:
        """Return the files that each commit changed. A commit is left out if the clone lacks its parent or trees."""
        found: dict[str, list[Change]] = {}
        for batch in _batches([commit for commit in commits if commit not in self.boundary]):
            found |= _changes(self._if_present("diff-tree", "--stdin", "--root", "-r", "-z", given=batch))
        return found

    def difference(self, before: str, after: str) -> list[Change]:
        return _changes(self._if_present("diff-tree", "-r", "-z", before, after)).get("", [])

    def last_change(self, revisions: str, path: str) -> str:
        return self._if_present("rev-list", "-1", revisions, "--", path).decode().strip()

    def latest_name(self, since: str, head: str, path: str) -> str:
        """Follow a file that `head` lacks through the renames made after `since`."""
        for _ in range(_MOST_RENAMES):
            commit = self.last_change(f"{since}..{head}", path)
            if not (renamed := commit and self.renames(commit).get(path)):
                break
            since, path = commit, renamed
        return path

    def versions(self, head: str, path: str, *options: str) -> list[str]:
        """Return the blobs that a file has had, newest first, in the commits that the options select."""
        commits = self._if_present("rev-list", "--no-merges", *options, head, "--", path).decode().split()
        changes = self.changes(commits)
        return [one.after for commit in commits for one in changes.get(commit, ()) if one.path == path and one.after]

    def renames(self, commit: str) -> dict[str, str]:
        """Return new paths by old ones. A partial clone may know only of the files that moved unchanged."""
        options = "diff-tree", "-r", "-z", "-m", "--no-commit-id", "--name-status", "--diff-filter=R"
        data = self._if_present(*options, "-M", commit) or self._if_present(*options, "-M100%", commit)
        words = _text(data).split("\0")
        return dict(zip(words[1::3], words[2::3], strict=True))

    @cached_property
    def _present(self) -> set[str]:
        """Asking for an object that a partial clone lacks ends the whole command."""
        options = "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"
        return set(self._run("cat-file", *options).decode().split())

    def _tree(self, commit: str, paths: Sequence[str]) -> Iterator[tuple[str, str, str]]:
        options = ("--", *paths) if paths else ("-r",)
        rows = _text(self._run("ls-tree", "-z", "--full-tree", commit, *options)).split("\0") if commit else []
        return (row.partition("\t") for row in rows if row)

    def _if_present(self, *arguments: str, given: Sequence[str] | None = None) -> bytes:
        try:
            return self._run(*arguments, given=given)
        except GitError:
            if self.is_partial:
                return b""
            raise

    def _run(self, *arguments: str, given: Sequence[str] | None = None) -> bytes:
        stdin = None if given is None else "".join(f"{line}\n" for line in given).encode()
        return self._git.checked(*arguments, stdin=stdin, env=_OFFLINE).stdout


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _batches(commits: Sequence[str]) -> Iterator[Sequence[str]]:
    return (commits[start : start + _AT_ONCE] for start in range(0, len(commits), _AT_ONCE))


def _changes(data: bytes) -> dict[str, list[Change]]:
    found: dict[str, list[Change]] = {}
    commit, words = "", iter(_text(data).split("\0"))
    for word in words:
        if not word.startswith(":"):
            commit = word
            continue
        old_mode, new_mode, old, new, _ = word[1:].split()
        change = Change(next(words), old if old_mode[:3] == "100" else "", new if new_mode[:3] == "100" else "")
        found.setdefault(commit, []).append(change)
    return found
