"""The agentsync board as git holds it: one file on one branch, and every version of that file."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.config.home import find_clone_at
from cambium.importers.reading import json_document
from cambium.importers.record import Problems, Unavailable
from cambium.parsers.decoding import decoded
from cambium.stores import git_plumbing
from cambium.stores.scopes import Scopes
from cambium.stores.tracked_branch import TrackedBranch

FILE_NAME = "claims.json"
_COMMITS_AT_ONCE = 250


class Version(NamedTuple):
    commit: str
    message: str
    data: bytes | None  # None if the commit removed the file


@dataclass(frozen=True)
class Board:
    git: Git
    branch: TrackedBranch

    @classmethod
    def of(cls, space: Scopes, environment: Mapping[str, str]) -> "Board":
        settings = space.settings
        named = settings.agentsync_board_repo or settings.agentsync_repo
        clone = find_clone_at(named, settings.git_timeout) if named else space.clone
        if clone is None:
            raise Unavailable(
                f"The board's folder, {named}, is not a git clone." if named else "There is no project clone.",
                "Set AGENTSYNC_BOARD_REPO to the clone that has the board.",
            )
        is_project = space.clone is not None and clone.git_dir == space.clone.git_dir
        remote = environment.get("AGENTSYNC_REMOTE") or (settings.remote if is_project else "origin")
        git = Git(clone.root, settings.git_timeout)
        return cls(git, TrackedBranch(git, clone.git_dir, remote, settings.board_branch))

    def is_in_clone(self) -> bool:
        seen = self.branch.remote_state()
        return bool(seen.tip or self.git.resolve(f"refs/remotes/{self.branch.remote}/{seen.branch}"))

    def fetch(self, problems: Problems) -> str:
        """The newest commit that can be had."""
        try:
            seen = self.branch.refresh()
        except CambiumError as error:
            seen = self.branch.remote_state()
            if not seen.tip:
                raise Unavailable(
                    f"The board could not be fetched ({error}).", "Check the network and the remote, then try again."
                ) from error
            problems.warn(f"The agentsync board could not be fetched ({error}); its last copy was read.")
        if not seen.tip:
            on_remote = f" on {self.branch.remote}" if seen.has_remote else ""
            raise Unavailable(
                f"{self.git.folder} has no branch {seen.branch}{on_remote}.",
                "Make a claim with agentsync, or set AGENTSYNC_BOARD_REPO or CAMBIUM_AGENTSYNC_BRANCH to where the "
                "board is.",
            )
        return seen.tip

    def check(self, tip: str, problems: Problems) -> None:
        """Raise if the board is broken now, since it must not pass for one on which nothing is done."""
        data = git_plumbing.read_file(self.git, tip, FILE_NAME)
        if data is None:
            raise Unavailable(
                f"The board's branch has no {FILE_NAME}.",
                "Make a claim with agentsync, or check CAMBIUM_AGENTSYNC_BRANCH.",
            )
        try:
            claims_in(data, problems)
        except CambiumError as error:
            raise Unavailable(f"The board's {FILE_NAME} is damaged.", str(error)) from error

    def versions(self, since: str, tip: str) -> Iterator[Version]:
        """The board's versions, oldest first. Two git processes serve hundreds of commits."""
        span = f"{since}..{tip}" if since else tip
        options = ("--first-parent", "--reverse", "--encoding=UTF-8", "--format=%x00%H%x00%B%x00")
        log = self.git.checked("rev-list", *options, span, "--", FILE_NAME).stdout.decode(errors="replace").split("\0")
        commits = list(zip(log[1::3], log[2::3], strict=True))
        for start in range(0, len(commits), _COMMITS_AT_ONCE):
            some = commits[start : start + _COMMITS_AT_ONCE]
            wanted = "".join(f"{commit}:{FILE_NAME}\n" for commit, _ in some)
            blobs = io.BytesIO(self.git.checked("cat-file", "--batch", stdin=wanted.encode()).stdout)
            for commit, message in some:
                size = blobs.readline().split()[-1]
                yield Version(commit, message.strip(), None if size == b"missing" else blobs.read(int(size) + 1))

    def is_cut_short(self, tip: str) -> bool:
        """Whether a shallow clone lacks the start of the board's history."""
        if self.git("rev-parse", "--is-shallow-repository") != "true":
            return False
        oldest = self.git("rev-list", "--first-parent", "--max-parents=0", tip)
        has_parent = "\nparent " in self.git("cat-file", "commit", oldest).partition("\n\n")[0]
        return has_parent and bool(git_plumbing.blob_id(self.git, oldest, FILE_NAME))


def claims_in(data: bytes, problems: Problems) -> dict[str, Any]:
    """The board's claims, by agent."""
    board = json_document(decoded(data, FILE_NAME, problems.warn), FILE_NAME)
    claims = board.get("claims", {}) if isinstance(board, dict) else None
    if not isinstance(claims, dict):
        raise CambiumError(f'{FILE_NAME} must be an object with a "claims" object. Restore it from its history.')
    return claims
