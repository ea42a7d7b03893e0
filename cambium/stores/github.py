"""This finds, opens and describes pull requests through the `gh` command."""

import json
import re
import shlex
from contextlib import suppress
from typing import NamedTuple

from cambium.base.errors import CambiumError
from cambium.notes.items import Item
from cambium.stores.forges import address_of
from cambium.stores.git_store import GitStore

_URL = re.compile(r"https?://\S+")
_LISTED = 1_000  # gh stops at 30 by itself, and newer pull requests from forks can fill those
_LISTED_FIELDS = "url,state,headRefOid,isCrossRepository"
_FIELD_CHARACTERS = 2_500  # GitHub takes 65,536 for a whole body, and each fence can be as long as its text


class Found(NamedTuple):
    open_url: str = ""
    # With none open: the latest that was closed or merged, and its head commit.
    finished_url: str = ""
    finished_at: str = ""


def find(org: GitStore, branch: str) -> Found:
    """Return what is known of the branch's pull requests, which is nothing if gh cannot say."""
    query = ("--head", branch, "--state", "all", "--limit", str(_LISTED), "--json", _LISTED_FIELDS)
    listed = org.git.attempt("pr", "list", *_repository(org), *query, program="gh")
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        # A fork can have a branch of the same name.
        requests = [request for request in json.loads(listed.stdout) if not request.get("isCrossRepository")]
        if urls := [request["url"] for request in requests if request.get("state", "OPEN") == "OPEN"]:
            return Found(open_url=urls[0])
        if requests:
            return Found(finished_url=requests[0]["url"], finished_at=requests[0].get("headRefOid", ""))
    return Found()


def promotion_body(item: Item) -> str:
    """Return the text, fenced, since escaping does not stop the host from acting on `@name` or `fixes #12`."""
    fields = {
        "Proposed for org knowledge": item.content,
        "Why": item.why,
        "Example": item.example,
        "Valid while": item.valid_while,
        "Asks": "\n".join(item.asks),
        "Endorsements": "\n".join(f"{stamp.by}: {stamp.note}".rstrip(": ") for stamp in item.standing_endorsements),
        "About": f"id: {item.id}\nkind: {item.kind}\nproject: {item.project}\ntags: {', '.join(item.tags)}\n"
        f"recalls: {item.trust.recalls}",
    }
    return "\n".join(_fenced(label, text) for label, text in fields.items() if text.strip())


def _fenced(label: str, text: str) -> str:
    shown = text[:_FIELD_CHARACTERS]
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", shown))])
    return f"**{label}**{'' if shown == text else ' (the rest is in the diff)'}\n\n{fence}\n{shown}\n{fence}\n"


def describe(org: GitStore, url: str, body: str) -> None:
    edited = org.git.attempt("pr", "edit", "--body-file", "-", url, stdin=body.encode(errors="replace"), program="gh")
    if not edited.ok:
        raise CambiumError(f"{url} has the new commit, but still its old description: {edited.reason}. Edit it there.")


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
    """Return the option that names the repository outright, since gh might choose a fork's parent."""
    address = address_of(org.git, org.branch.remote)
    if not address or address.path.count("/") != 1:
        return ()
    return "--repo", address.path if address.host == "github.com" else f"{address.host}/{address.path}"
