"""Pull requests through the `gh` command."""

import json
import re
import shlex
from typing import NamedTuple

from cambium.errors import CambiumError
from cambium.stores.git_store import GitStore

_HOSTED = re.compile(r"(?:\w+://)?(?:[^@/]+@)?(\w[\w-]*\.[\w.-]+)(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_URL = re.compile(r"https?://\S+")


class Found(NamedTuple):
    open_url: str = ""
    finished_at: str = ""  # with none open: the head commit of the latest that was closed or merged


def find(org: GitStore, branch: str) -> Found:
    """What is known of the branch's pull requests; nothing if gh cannot say."""
    query = ("--head", branch, "--state", "all", "--json", "url,state,headRefOid")
    listed = org.git.attempt("pr", "list", *_repository(org), *query, program="gh")
    try:
        requests = list(json.loads(listed.stdout)) if listed.ok else []
        if urls := [request["url"] for request in requests if request.get("state", "OPEN") == "OPEN"]:
            return Found(open_url=urls[0])
        return Found(finished_at=requests[0].get("headRefOid", "")) if requests else Found()
    except (ValueError, TypeError, KeyError, AttributeError):
        return Found()


def create(org: GitStore, base: str, branch: str, title: str, body: str) -> str:
    arguments = ("pr", "create", *_repository(org), "--base", base, "--head", branch, "--title", title)
    created = org.git.attempt(*arguments, "--body-file", "-", stdin=body.encode(errors="replace"), program="gh")
    # Another clone may have opened it a moment ago; gh then fails, and names it.
    said = created.text if created.ok else created.stderr.partition("already exists")[2]
    if urls := _URL.findall(said):
        return str(urls[-1])
    raise CambiumError(
        f"The branch {branch} is pushed, but no pull request exists yet: {created.reason}. Open one on the host, "
        f"or run this in {org.git.folder}: {shlex.join(['gh', *arguments, '--body', ''])}"
    )


def _repository(org: GitStore) -> tuple[str, ...]:
    """Named outright, or gh might choose a fork's parent."""
    hosted = _HOSTED.fullmatch(org.git.attempt("config", f"remote.{org.branch.remote}.url").text)
    if not hosted:
        return ()
    return "--repo", hosted[2] if hosted[1] == "github.com" else f"{hosted[1]}/{hosted[2]}"
