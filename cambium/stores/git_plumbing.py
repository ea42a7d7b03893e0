"""Commits, fetches and pushes that touch no worktree, index or branch of the user's."""

import re
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from cambium.stores.git_command import Git, GitError, Outcome

# What git says when another writer moved or was moving the branch. Any other rejection is a refusal.
_CONTENDED = re.compile(
    r"stale info|fetch first|non-fast-forward|failed to (update ref|lock)|incorrect old value|cannot lock ref"
    r"|reference already exists"
)


class RemoteBranch(NamedTuple):
    name: str
    tip: str  # "" if the branch does not exist


def read_file(git: Git, commit: str, name: str) -> bytes | None:
    """None if the commit has no such file."""
    blob = blob_id(git, commit, name)
    return git.checked("cat-file", "blob", blob).stdout if blob else None


def holds(git: Git, commit: str, contents: Mapping[str, bytes]) -> bool:
    return all(read_file(git, commit, name) == data for name, data in contents.items())


def blob_id(git: Git, commit: str, name: str) -> str:
    # ls-tree tells an absent file from an unreadable commit, which must never pass for an empty store.
    listing = git("ls-tree", "--full-tree", commit, "--", name) if commit else ""
    return listing.split()[2] if listing else ""


def commit_files(git: Git, parent: str, contents: Mapping[str, bytes], message: str, agent: str) -> str:
    """A commit that replaces these files at the root of `parent` ("" starts a history) and keeps all others."""
    listing = git.checked("ls-tree", "--full-tree", "-z", parent).stdout if parent else b""
    rows = {row.partition(b"\t")[2]: row for row in listing.split(b"\0") if row}
    for name, data in contents.items():
        blob = git("hash-object", "-w", "--stdin", stdin=data)
        rows[name.encode()] = f"100644 blob {blob}\t{name}".encode()
    tree = git("mktree", "-z", "--missing", stdin=b"".join(row + b"\0" for row in rows.values()))
    # Without the nonce, equal writes in one second would be one commit, and each writer would take it for its own.
    text = f"{message}\n\nWrite-Id: {secrets.token_hex(8)}\n".replace("\0", "").encode(errors="replace")
    return git("commit-tree", tree, *(["-p", parent] if parent else []), stdin=text, env=_identity(git, agent))


def _identity(git: Git, agent: str) -> dict[str, str]:
    if git.attempt("var", "GIT_COMMITTER_IDENT").ok and git.attempt("var", "GIT_AUTHOR_IDENT").ok:
        return {}
    name = agent if re.search(r"\w", agent) else "cambium"
    fields = {"NAME": name, "EMAIL": "cambium@localhost"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in fields.items()}


def has_remote(git: Git, remote: str) -> bool:
    return remote in git("remote").splitlines()


def fetch_branch(git: Git, remote: str, branch: str | None, have: str = "") -> RemoteBranch:
    """Find where the remote's branch is (None: its default branch) and download it, writing no ref."""
    found = _advertised(git, remote, branch)
    if found.tip and found.tip != have:
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules")
        outcome = git.attempt("fetch", *options, "--refmap=", "--", remote, f"refs/heads/{found.name}")
        if not outcome.ok:
            raise GitError(outcome.reason)
        if not git.resolve(f"{found.tip}^{{commit}}"):
            raise GitError(f"{found.name} was rewritten during the fetch")
    return found


def _advertised(git: Git, remote: str, branch: str | None) -> RemoteBranch:
    patterns = [f"refs/heads/{branch}"] if branch else ["HEAD", "refs/heads/*"]
    outcome = git.attempt("ls-remote", "--symref", "--", remote, *patterns)
    if not outcome.ok:
        raise GitError(outcome.reason)
    tips = {name: tip for tip, name in re.findall(r"^(\w+)\trefs/heads/(.+)$", outcome.text, re.MULTILINE)}
    if not branch:
        named = re.search(r"^ref: refs/heads/(.+)\tHEAD$", outcome.text, re.MULTILINE)
        # An empty remote, or one whose HEAD names a missing branch, advertises no default.
        likely = [current_branch(git), "main", "master"]
        branch = named[1] if named else next((name for name in likely if name in tips), likely[0])
    return RemoteBranch(branch, tips.get(branch, ""))


def current_branch(git: Git) -> str:
    return git.attempt("symbolic-ref", "--quiet", "HEAD").text.removeprefix("refs/heads/") or "main"


def push(git: Git, remote: str, branch: str, commit: str, expected: str) -> Outcome:
    """Move the remote's branch to `commit` only if it is still at `expected` ("": only if it does not exist)."""
    lease = f"--force-with-lease=refs/heads/{branch}:{expected}"
    # The clone's pre-push hook guards its code, often with a whole test run; the remote's own hooks still apply.
    options = ("--porcelain", "--no-verify", "--no-follow-tags", "--no-recurse-submodules", lease)
    return git.attempt("push", *options, "--", remote, f"{commit}:refs/heads/{branch}")


def was_contended(pushed: Outcome) -> bool:
    return pushed.status == 1 and bool(_CONTENDED.search(pushed.text + pushed.stderr))


def push_reason(pushed: Outcome) -> str:
    verdicts = [line.rpartition("\t")[2] for line in pushed.text.splitlines() if line.startswith("!")]
    return " ".join([*verdicts, pushed.reason])
