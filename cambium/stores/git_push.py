"""This moves a remote branch by compare-and-swap, and tells a lost race from a refusal and from an outage."""

import random
import re
import time
from collections.abc import Callable

from cambium.base.git_command import Git, GitError, Outcome
from cambium.stores import git_plumbing

RACE_SECONDS = 90  # how long a write keeps trying while other writers keep winning
_UNEXPLAINED_REJECTIONS = 5  # a winner's update can be invisible for a moment; a stuck lock on the remote stays so
# What git says when another writer moved or was moving the branch.
_CONTENDED = re.compile(
    r"stale info|fetch first|non-fast-forward|failed to (update ref|lock)|incorrect old value|cannot lock ref"
    r"|reference already exists"
)


def clash_remedy(scope: str) -> str:
    other_name = ", or have the whole team set CAMBIUM_TEAM_BRANCH to another name" if scope == "team" else ""
    return f"Rename or delete that branch{other_name}."


class Race:
    """This keeps count of one write's attempts to push."""

    def __init__(self, git: Git, remote: str, scope: str, advice: str = "Check your push rights.") -> None:
        """`advice` is the remedy for a refusal."""
        self._git = git
        self._remote = remote
        self._scope = scope
        self._advice = advice
        self._deadline = time.monotonic() + RACE_SECONDS
        self._losses = 0
        self._unexplained = 0

    def push(self, branch: str, commit: str, expected: str, fetch_tip: Callable[[], str]) -> bool:
        """Move the branch to `commit` if it is still at `expected` ("": if it does not exist).

        False, after a pause, means that the commit can no longer land and has to be built again on the new tip.
        """
        lease = f"--force-with-lease=refs/heads/{branch}:{expected}"
        # The clone's pre-push hook guards its code, often with a whole test run; the remote's own hooks still apply.
        options = ("--porcelain", "--no-verify", "--no-signed", "--no-follow-tags", "--no-recurse-submodules", lease)
        one_branch = {f"remote.{self._remote}.mirror": "false"}
        pushed = self._git.attempt(
            "push", *options, "--", self._remote, f"{commit}:refs/heads/{branch}", settings=one_branch
        )
        if pushed.ok:
            return True
        verdict = " ".join(line.rpartition("\t")[2] for line in pushed.text.splitlines() if line.startswith("!"))
        reason = f"{verdict} {pushed.reason}".strip()
        rejected = "rejected]" in verdict  # anything else leaves open what the remote did
        contended = rejected and bool(_CONTENDED.search(reason))
        declined = "hook declined" in verdict
        try:
            tip = fetch_tip()
            if self._git.contains(tip, commit):  # only the answer was lost
                return True
        except GitError as error:
            if contended and not declined:
                raise GitError(
                    f"Another writer moved the {self._scope} branch, and nothing was written, because the remote could "
                    f"not be reached again: {error}. Check the network, then try again."
                ) from None
            raise self._failure(pushed, reason, rejected) from None
        if rejected and not (tip or expected) and (clash := git_plumbing.name_clash(self._git, self._remote, branch)):
            raise GitError(f"Nothing was written to {self._scope} scope: {clash}. {clash_remedy(self._scope)}")
        if declined or pushed.timed_out or not (contended or tip != expected):
            raise self._failure(pushed, reason, rejected)
        self._lose(branch, reason, explained=tip != expected)
        return False

    def _lose(self, branch: str, reason: str, *, explained: bool) -> None:
        self._losses += 1
        self._unexplained = 0 if explained else self._unexplained + 1
        if self._unexplained >= _UNEXPLAINED_REJECTIONS or time.monotonic() > self._deadline:
            raise GitError(
                f"The branch {branch} of the {self._scope} remote stayed busy, and nothing was written: {reason}. "
                "Try again."
            )
        time.sleep(random.uniform(0, min(1.0, 0.05 * 2**self._losses)))

    def _failure(self, pushed: Outcome, reason: str, rejected: bool) -> GitError:
        if rejected:
            return GitError(
                f"The {self._scope} remote refused the push, and nothing was written: {reason}. {self._advice}"
            )
        error = pushed.error(
            f"The push to the {self._scope} remote is not confirmed: {reason}. Check the network and your push "
            "rights, run `cambium sync`, and repeat the call if the change is missing."
        )
        error.code = "unconfirmed"
        return error
