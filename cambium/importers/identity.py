"""A name for the project that is the same in every teammate's clone."""

import re
from pathlib import Path

from cambium.base.git_command import Git
from cambium.importers.record import digest
from cambium.stores.scopes import Scopes


def project_identity(space: Scopes) -> str:
    """From the remote, which shallow clones share too; without one, from the folder's first name."""
    url = ""
    if space.clone:
        git = Git(space.clone.root, space.settings.git_timeout)
        url = git.attempt("remote", "get-url", "--", space.settings.remote).text
        if url and ":" not in url:
            url = Path(space.clone.root, url).resolve().as_posix()
    return digest(repository_name(url) or space.project)


def repository_name(url: str) -> str:
    """`owner/name`. The host and the start of the path differ between ssh, https and people's ssh aliases."""
    path = re.sub(r"^(\w[\w+.-]*://[^/]*|[^/]*:)", "", url).casefold()
    parts = [part.removesuffix(".git") for part in path.split("/") if part not in ("", ".git", "_git")]
    return "/".join(parts[-2:])
