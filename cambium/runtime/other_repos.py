"""This reads the repositories beside the caller's own: the org's handbook, and those that CAMBIUM_OTHER_REPOS names.

Each is read at its remote's default branch. Fetching writes in its git folder alone, and its caches are the caller's.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from cambium.base.errors import CambiumError
from cambium.base.text import counted
from cambium.config.anchor import CloneMoved
from cambium.config.home import Clone, Home, find_clone_at
from cambium.config.settings import Settings, user_path
from cambium.following.anchored import Anchored
from cambium.following.catalog import NO_OTHERS, Other, Others, following, view_of
from cambium.following.checkout import RemoteCheckout, default_branch
from cambium.following.followed import Followed
from cambium.notes.items import Scope
from cambium.notes.snapshot import Snapshot
from cambium.stores.catalog import Catalog, Origin
from cambium.stores.git_reader import GitReader
from cambium.stores.scopes import Scopes
from cambium.stores.syncing import Fetcher
from cambium.stores.tracked_branch import TrackedBranch

_ALWAYS_CHECKED = 3  # more repositories than this are checked for changes once a second, and not at each call
_CHECK_SECONDS = 1.0
_MOST_WARNINGS = 4

State = tuple[Other | None, tuple[str, ...]]  # with its warnings


class OtherRepo:
    """This is one clone that is only read. It may be missing, and is then looked for again from time to time."""

    def __init__(self, space: Scopes, path: Path, name: str, scope: Scope) -> None:
        self.origin = Origin(name, scope, f"{name}:")
        self.branches: list[TrackedBranch] = []  # those that nothing else fetches
        self._space = space
        self._path = path
        self._checkout: RemoteCheckout | None = None
        self._notes: GitReader | None = None
        self._retry_at = 0.0
        self._reading = threading.Lock()  # several views share it
        self._latest: tuple[object, State] = None, (None, ())

    def open(self, clone: Clone) -> None:
        space, settings = self._space, self._space.settings
        if self.origin.scope == "org":
            pages = space.shared["org"].branch
        else:
            pages = default_branch(clone, settings.remote, settings.git_timeout)
            team = TrackedBranch(pages.git, clone.git_dir, pages.remote, settings.team_branch, guarded=True)
            self._notes, self.branches = GitReader("team", team), [pages, team]
        checkout = RemoteCheckout(clone, space.home, pages)
        self._followed = Followed(checkout, settings, self.origin.project)
        self._anchored = Anchored(checkout, self.origin.project)
        self._checkout = checkout

    def state(self) -> State:
        """Return the same object for as long as nothing has changed."""
        with self._reading:
            try:
                return self._read()
            except (CambiumError, OSError) as error:
                warning = f"{self.origin.project} is not searched. {error}"
                if self._latest[0] != warning:
                    self._latest = warning, (None, (warning,))
                return self._latest[1]

    def _read(self) -> State:
        if self._checkout and self.origin.scope != "org":
            try:
                self._checkout.branch.anchor.check()
            except CloneMoved:  # it was deleted, and perhaps cloned anew
                self._checkout, self.branches, self._retry_at = None, [], 0.0
        if self._checkout is None:
            if time.monotonic() < self._retry_at:
                return self._latest[1]
            self._retry_at = time.monotonic() + self._space.settings.sync_seconds
            self.open(_find(self._path, self._space.settings.git_timeout))
            self._latest = None, (None, ())
        snapshots: dict[Scope, Snapshot] = {}
        if self._notes:  # what a rewrite has dropped from the remote is for that project's own users to judge
            seen = self._notes.branch.remote_state()
            snapshots["team"] = self._notes.snapshot_at(seen.last if seen.has_remote else seen.tip)
        catalog = following(Catalog(snapshots, self._space.journal), self._followed.view)
        view = view_of(catalog)
        errors = [
            f"Its remote could not be fetched ({error}), so its last copy is served."
            for branch in self.branches
            if (error := branch.remote_state().error)
        ]
        faults = *errors[:1], *(notes.damage for notes in snapshots.values() if notes.damage), *view.warnings
        warnings = tuple(f"{self.origin.project}: {line}" for line in faults)
        key = (
            view.commit,
            view.forge,
            [layer.snapshot.version for layer in catalog.followed],
            [one.version for one in snapshots.values()],
            warnings,
        )
        if key != self._latest[0]:
            self._latest = key, (Other(self.origin, catalog, self._anchored), warnings)
        return self._latest[1]


class OtherRepos:
    """These are the repositories that one caller may read."""

    def __init__(self, find: Callable[[], list[OtherRepo]], fetcher: Fetcher, interval: float) -> None:
        """`find` is called on first use."""
        self._find = find
        self._fetcher = fetcher
        self._check_seconds = min(interval, _CHECK_SECONDS)
        self._repos: list[OtherRepo] | None = None
        self._lock = threading.RLock()
        self._fresh_until, self._fetches = 0.0, 0
        self._states: list[State] = []
        self._latest = NO_OTHERS

    @property
    def repos(self) -> list[OtherRepo]:
        if self._repos is None:
            with self._lock:
                self._repos = self._find() if self._repos is None else self._repos
        return self._repos

    def now(self) -> Others:
        if not self.repos or (time.monotonic() < self._fresh_until and self._fetcher.changes == self._fetches):
            return self._latest
        with self._lock:
            fetches, states = self._fetcher.changes, [repo.state() for repo in self.repos]
            if not self._states or any(new is not old for new, old in zip(states, self._states, strict=True)):
                by_prefix = {other.origin.prefix: other for other, _ in states if other}
                self._states, self._latest = (
                    states,
                    Others(by_prefix, _few([line for _, lines in states for line in lines])),
                )
            if len(states) > _ALWAYS_CHECKED:
                self._fresh_until, self._fetches = time.monotonic() + self._check_seconds, fetches
            return self._latest


def configured(space: Scopes, org: Clone | None) -> list[OtherRepo]:
    """Open the org repo and each of CAMBIUM_OTHER_REPOS. A clone that is named twice, or is the own, counts once."""
    known = {space.clone.git_dir} if space.clone else set()
    names = {space.project} if space.clone else set()
    repos = []
    named: list[tuple[Scope, Path, Clone | None]] = [("org", org.worktree, org)] if org else []
    named += [("team", path, clone) for path, clone in _clones(space.settings)]
    for scope, path, clone in named:
        if (place := clone.git_dir if clone else path) in known:
            continue
        known.add(place)
        name = _unused_name(Home.of(clone).project if clone else path.name.removesuffix(".git"), path, names)
        names.add(name)
        repos.append(repo := OtherRepo(space, path, name, scope))
        if clone:
            repo.open(clone)
    return repos


def first_clone(settings: Settings) -> Clone | None:
    return next((clone for _, clone in _clones(settings) if clone), None)


def _clones(settings: Settings) -> Iterator[tuple[Path, Clone | None]]:
    for path in map(user_path, filter(None, map(str.strip, settings.other_repos.split(os.pathsep)))):
        try:
            yield path, _find(path, settings.git_timeout)
        except (CambiumError, OSError):  # reading it reports why
            yield path, None


def _find(path: Path, timeout: float) -> Clone:
    if not (clone := find_clone_at(path, timeout)):
        raise CambiumError(
            f"{path} is not the top folder of a git clone. Clone it there, or correct CAMBIUM_OTHER_REPOS."
        )
    return clone


def _unused_name(name: str, path: Path, taken: set[str]) -> str:
    """Two clones of one name are told apart by the folders above them. Filters ignore case, and so does this."""
    name, lowered = name.replace(":", "-") or "project", {one.casefold() for one in taken}
    for parent in path.parents:
        if name.casefold() in lowered:
            name = f"{parent.name.replace(':', '-')}-{name}"
    return name


def _few(warnings: list[str]) -> tuple[str, ...]:
    if len(warnings) <= _MOST_WARNINGS:
        return tuple(warnings)
    more = counted(len(warnings) - _MOST_WARNINGS, "more warning")
    return *warnings[:_MOST_WARNINGS], f"Other repositories have {more}; `cambium doctor` lists them."
