"""This finds where a remote is hosted, and makes links to a line or a commit on the forges that are known."""

import os
import re
import shlex
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import quote

from cambium.base.git_command import Git

_REMOTE = re.compile(
    r"(?:(?P<scheme>https?|ssh|git|git\+ssh)://(?:[^/]*@)?(?P<host>\w[\w.-]*)(?P<port>:\d+)?/"
    r"|(?:[^/@]*@)?(?P<alias>\w[\w.-]*):(?!//)/?)(?P<path>[^?#]+?)(?:\.git)?/*"
)
# Without their query, these would render the page, and ignore the line.
_GITHUB = "blob/{commit}/{path}?plain=1#L{line}", "commit/{commit}"
_GITEA = "src/commit/{commit}/{path}?display=source#L{line}", "commit/{commit}"
_LINKS = {
    "github": _GITHUB,
    "ghe.com": _GITHUB,
    "gitlab": ("-/blob/{commit}/{path}?plain=1#L{line}", "-/commit/{commit}"),
    "bitbucket.org": ("src/{commit}/{path}#lines-{line}", "commits/{commit}"),
    "codeberg.org": _GITEA,
    "gitea": _GITEA,
    "forgejo": _GITEA,
}
# These are hosts that serve ssh alone, and the aliases that people give to a second account, such as github.com-work.
_PUBLIC_HOST = re.compile(r"(?:(?:alt)?ssh\.|www\.)?(github\.com|gitlab\.com|bitbucket\.org)(?P<alias>[-_.][\w-]+)?")


class Forge(NamedTuple):
    home: str
    line_link: str
    commit_link: str

    def link(self, commit: str, path: str = "", line: int = 1) -> str:
        form = self.line_link if path else self.commit_link
        return f"{self.home}/{form.format(commit=commit, path=quote(path), line=line)}"


class Address(NamedTuple):
    """This is where a repository is on the web. It never holds credentials."""

    host: str
    path: str
    scheme: str = "https"
    port: str = ""

    @property
    def forge(self) -> Forge | None:
        first, _, domain = self.host.partition(".")
        links = _LINKS.get(self.host) or _LINKS.get(domain) or _LINKS.get(first)
        return Forge(f"{self.scheme}://{self.host}{self.port}/{quote(self.path, safe='/%')}", *links) if links else None


def address_of(git: Git, remote: str) -> Address | None:
    """Return where a remote is, through `insteadOf` and ssh's aliases. It is None for a folder or an unknown alias."""
    # The address as written comes first, since `insteadOf` may lead to a mirror that has no pages.
    urls = git.attempt("config", "--get", f"remote.{remote}.url").text, git.attempt("remote", "get-url", remote).text
    found = [address for url in dict.fromkeys(urls) for address in _addresses(git, url) if "." in address.host]
    return next((address for address in found if address.forge), found[0] if found else None)


def _addresses(git: Git, url: str) -> list[Address]:
    """Return what a URL may stand for, likeliest first."""
    if not (remote := _REMOTE.fullmatch(url)):
        return []
    written = remote["host"] or remote["alias"]
    if remote["scheme"] in ("http", "https"):
        public = _PUBLIC_HOST.fullmatch(host := written.lower())
        host = public[1] if public and not public["alias"] else host
        return [Address(host, remote["path"], remote["scheme"], remote["port"] or "")]
    is_plain = remote["scheme"] == "git" or written in ("github.com", "gitlab.com", "bitbucket.org")
    hosts = (host.lower() for host in ([written] if is_plain else [_ssh_host(git, written), written]))
    return [Address(public[1] if (public := _PUBLIC_HOST.fullmatch(host)) else host, remote["path"]) for host in hosts]


def _ssh_host(git: Git, alias: str) -> str:
    """Ask the ssh that git would run which host an alias names. With -G it only reads its configuration."""
    command = os.environ.get("GIT_SSH_COMMAND") or git.attempt("config", "core.sshCommand").text or "ssh"
    if PurePath(command.partition(" ")[0]).name != "ssh":  # a wrapper might ignore -G, and connect
        return alias
    printed = git.attempt("-c", f"{command} -G {shlex.quote(alias)}", program="sh").text
    return named[1] if (named := re.search(r"^hostname (\w[\w.-]*)$", printed, re.MULTILINE)) else alias
