import shutil

import pytest

from cambium.base.git_command import Git
from cambium.stores.forges import address_of
from tests.support.world import git

GITHUB = "https://github.com/acme/app/blob/C/a.md?plain=1#L7"
SSH_CONFIG = """
Host github-work github.com.work
  HostName github.com
Host over-443
  HostName ssh.github.com
Host github.acme.io
  HostName 192.0.2.7
Host code
  HostName git.acme.io
"""
LINKS = {
    "git@github.com:acme/app.git": GITHUB,
    "git@github.com-work:acme/app": GITHUB,
    "git@github.com.home:acme/app": GITHUB,
    "git@github-work:acme/app": GITHUB,
    "git@github.com.work:acme/app": GITHUB,
    "ssh://over-443/acme/app.git": GITHUB,
    "ssh://git@ssh.github.com:443/acme/app.git": GITHUB,
    "gh:acme/app": GITHUB,
    "work:app": GITHUB,
    "https://github.com/acme/app": GITHUB,  # though it is fetched from a mirror
    "acme@acme.ghe.com:acme/app.git": "https://acme.ghe.com/acme/app/blob/C/a.md?plain=1#L7",
    "git@github.acme.io:acme/app.git": "https://github.acme.io/acme/app/blob/C/a.md?plain=1#L7",
    "https://x:p@ss@gitlab.acme.io:8443/a/b/c.git/": "https://gitlab.acme.io:8443/a/b/c/-/blob/C/a.md?plain=1#L7",
    "https://me@bitbucket.org/acme/app.git": "https://bitbucket.org/acme/app/src/C/a.md#lines-7",
    "git@codeberg.org:acme/app.git": "https://codeberg.org/acme/app/src/commit/C/a.md?display=source#L7",
    "git@git.acme.io:acme/app.git": None,
    "git@github-unknown:acme/app.git": None,
    "file:///srv/github.com/app.git": None,
    "/srv/app.git": None,
}


@pytest.mark.skipif(not shutil.which("ssh"), reason="aliases are ssh's to resolve")
def test_the_real_host_is_found_through_git_and_ssh_settings(world, project, monkeypatch):
    monkeypatch.delenv("GIT_SSH_COMMAND", raising=False)
    (world.folder / "ssh config").write_text(SSH_CONFIG)
    git(project, "config", "core.sshCommand", f"ssh -F '{world.folder}/ssh config'")
    git(project, "config", "url.git@github.com:.insteadOf", "gh:")
    git(project, "config", "url.git@github-work:acme/.insteadOf", "work:")
    git(project, "config", "url./srv/mirror/.insteadOf", "https://github.com/")

    def address(url):
        git(project, "config", "remote.origin.url", url)
        return address_of(Git(project, 20), "origin")

    forges = {url: (found := address(url)) and found.forge for url in LINKS}
    assert {url: forge and forge.link("C", "a.md", 7) for url, forge in forges.items()} == LINKS
    assert address("code:acme/app")[:2] == ("git.acme.io", "acme/app")
    assert address_of(Git(project, 20), "absent") is None
