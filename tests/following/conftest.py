import pytest

from cambium.base.git_command import Git
from tests.following.repos import DEPLOY, TOML, commit
from tests.releases.support import released
from tests.support.world import git

__all__ = ["released"]


@pytest.fixture
def repo(project):
    commit(project, {"cambium.toml": TOML, "docs/deploy.md": DEPLOY})
    return project


@pytest.fixture
def shared(clone):
    """A clone whose docs are on its remote."""
    commit(clone, {"cambium.toml": TOML, "docs/deploy.md": DEPLOY})
    git(clone, "push", "--quiet")
    return clone


@pytest.fixture
def git_calls(monkeypatch):
    """The subcommands that Cambium runs."""
    calls, attempt = [], Git.attempt

    def counting(self, *arguments, **options):
        calls.append(arguments[0])
        return attempt(self, *arguments, **options)

    monkeypatch.setattr(Git, "attempt", counting)
    return calls
