"""This tells whether a server would answer just as a client would by itself."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.config import config_file
from cambium.config.config_file import Configuration
from cambium.runtime.workspace import Workspace
from cambium.servers.ipc import wire

# The clones themselves are compared, a job is done in the client's name, and no job lists the tools.
_OWN = {"repo", "agent_id", "tools"}


def agent_of(space: Workspace, client: Mapping[str, Any]) -> str:
    """Return whom to credit. It is empty if the client has another version, worktree or settings, or no name."""
    environment, cwd, project = client["env"], client["cwd"], client["project"]
    if client["code"] != wire.CODE or environment.get("HOME", str(Path.home())) != str(Path.home()):
        return ""
    try:
        theirs = config_file.load(environment, Path(project) if project else None, Path(cwd))
    except (CambiumError, OSError):
        return ""
    if theirs.clone is None or theirs.clone != space.clone or _means_other_paths_here(theirs, Path(cwd)):
        return ""
    mine = space.settings.model_dump(exclude=_OWN)
    differing = [name for name, value in theirs.settings.model_dump(exclude=_OWN).items() if value != mine[name]]
    if any(client["judges"] or not name.startswith("judge") for name in differing):
        return ""
    if theirs.settings.agent_id:
        return theirs.settings.agent_id
    if _git_settings(environment) != _git_settings(os.environ):
        return ""  # git would tell us another name than it tells the client
    return Git(theirs.clone.root, theirs.settings.git_timeout).attempt("config", "user.name").text


def _means_other_paths_here(theirs: Configuration, cwd: Path) -> bool:
    """Tell whether a relative path was read from our working folder, and not from the client's."""
    values = theirs.settings.model_dump(by_alias=True)
    paths = [str(given) for name, given in theirs.as_given.items() if isinstance(values[name], Path)]
    if (cwd / theirs.settings.model).is_dir() or Path(theirs.settings.model).is_dir():
        paths.append(theirs.settings.model)
    return any(not path.startswith(("/", "~")) for path in paths) and cwd != Path.cwd()


def _git_settings(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.startswith(("GIT_CONFIG", "XDG_CONFIG_HOME"))}
