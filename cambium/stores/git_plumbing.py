"""Commits and fetches that touch no worktree, index or branch of the user's."""

import re
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from cambium.base.git_command import Git, GitError

_FETCH_ATTEMPTS = 4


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
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--refmap=")
    for _ in range(_FETCH_ATTEMPTS):  # it can be rebuilt or deleted between the two calls
        found = _advertised(git, remote, branch)
        if found.tip in ("", have):
            return found
        outcome = git.attempt("fetch", *options, "--", remote, f"refs/heads/{found.name}")
        if outcome.ok and git.resolve(f"{found.tip}^{{commit}}"):
            return found
        if not outcome.ok and "couldn't find remote ref" not in outcome.stderr:
            raise outcome.error()
    raise GitError(f"{found.name} kept being rewritten during the fetch")


def _advertised(git: Git, remote: str, branch: str | None) -> RemoteBranch:
    patterns = [f"refs/heads/{branch}"] if branch else ["HEAD", "refs/heads/*"]
    outcome = git.attempt("ls-remote", "--symref", "--", remote, *patterns)
    if not outcome.ok:
        raise outcome.error()
    tips = {name: tip for tip, name in re.findall(r"^(\w+)\trefs/heads/(.+)$", outcome.text, re.MULTILINE)}
    if not branch:
        named = re.search(r"^ref: refs/heads/(.+)\tHEAD$", outcome.text, re.MULTILINE)
        # An empty remote, or one whose HEAD names a missing branch, advertises no default.
        usual = (name for name in ("main", "master") if name in tips)
        branch = named[1] if named else next(usual, "") or current_branch(git)
    return RemoteBranch(branch, tips.get(branch, ""))


def current_branch(git: Git) -> str:
    return git.attempt("symbolic-ref", "--quiet", "HEAD").text.removeprefix("refs/heads/") or "main"
