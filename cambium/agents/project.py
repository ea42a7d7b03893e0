"""This finds the project that `init` and `install` act on, and the name to save for it."""

from collections.abc import Mapping
from pathlib import Path

from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.config import config_file
from cambium.config.home import Clone, find_clone
from cambium.config.settings import settings_from


def clone_here(environment: Mapping[str, str]) -> Clone | None:
    """Return the clone that the user is in, and never the config file's fallback, since files are written into it."""
    settings = settings_from(environment)
    return find_clone(settings.repo or Path.cwd(), settings.git_timeout, exact=True)


def required_clone(environment: Mapping[str, str]) -> Clone:
    if clone := clone_here(environment):
        return clone
    place = settings_from(environment).repo or Path.cwd()
    raise CambiumError(f"{place} is not in a git clone. Run this in your project, or run git init first.")


def agent_for(clone: Clone, environment: Mapping[str, str]) -> str:
    settings = config_file.load(environment, clone.worktree).settings
    agent = settings.agent_id.strip() or Git(clone.root, settings.git_timeout).attempt("config", "user.name").text
    if not agent:
        raise CambiumError("There is no name to credit knowledge to. Run `cambium init --agent-id NAME`.")
    return agent
