"""Links to a line or a commit, on the forges whose addresses are known."""

import re
from typing import NamedTuple
from urllib.parse import quote

_REMOTE = re.compile(
    r"(?:(?P<scheme>https?|ssh|git|git\+ssh)://(?:[^/]*@)?(?P<host>[\w.-]+)(?P<port>:\d+)?/"
    r"|(?:[^/@]*@)?(?P<alias>[\w.-]+):(?!//)/?)(?P<path>[^?#]+?)(?:\.git)?/*"
)
_GITEA = "src/commit/{commit}/{path}?display=source#L{line}", "commit/{commit}"
# Without their query, these would render the page, and ignore the line.
_LINKS = {
    "github": ("blob/{commit}/{path}?plain=1#L{line}", "commit/{commit}"),
    "gitlab": ("-/blob/{commit}/{path}?plain=1#L{line}", "-/commit/{commit}"),
    "bitbucket.org": ("src/{commit}/{path}#lines-{line}", "commits/{commit}"),
    "codeberg.org": _GITEA,
    "gitea": _GITEA,
    "forgejo": _GITEA,
}
# Hosts that serve ssh alone, and the aliases that people give to a second account, such as github.com-work.
_WEB_HOST = re.compile(r"(?:(?:alt)?ssh\.|www\.)?(github\.com|gitlab\.com|bitbucket\.org)(?:[-_][\w-]+)?")


class Forge(NamedTuple):
    home: str
    line_link: str
    commit_link: str

    def link(self, commit: str, path: str = "", line: int = 1) -> str:
        form = self.line_link if path else self.commit_link
        return f"{self.home}/{form.format(commit=commit, path=quote(path), line=line)}"


def forge_of(remote_url: str) -> Forge | None:
    """Credentials in the remote's address never reach a link."""
    if not (remote := _REMOTE.fullmatch(remote_url)):
        return None
    host = (remote["host"] or remote["alias"]).lower()
    host = public[1] if (public := _WEB_HOST.fullmatch(host)) else host
    links = _LINKS.get(host) or _LINKS.get(host.partition(".")[0])
    if not links or "." not in host:
        return None
    is_web = remote["scheme"] in ("http", "https")
    origin = f"{remote['scheme']}://{host}{remote['port'] or ''}" if is_web else f"https://{host}"
    return Forge(f"{origin}/{quote(remote['path'], safe='/%')}", *links)
