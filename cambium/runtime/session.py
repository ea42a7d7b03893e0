"""A session opens a process's configuration when it is first needed, and again after `setup`."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.config import config_file
from cambium.config.config_file import Configuration
from cambium.config.home import Clone, Home, find_clone_at
from cambium.runtime.other_repos import first_clone
from cambium.runtime.workspace import Workspace

SERVER_TIMEOUT = 5.0
COMMAND_TIMEOUT = 30.0  # a command has no later call in which to do better


class Gap(TypedDict):
    setting: str
    cost: str
    fix: str


@dataclass(frozen=True)
class State:
    space: Workspace | None = None  # None until it is configured
    configuration: Configuration | None = None
    agent: str = ""
    gaps: list[Gap] = field(default_factory=list)


class Session:
    def __init__(
        self,
        folder: Path | None = None,
        *,
        overrides: Mapping[str, str] | None = None,
        serving: bool = False,
        default_agent: str = "",
        follows_remote: bool = False,
    ) -> None:
        """A server acts for an agent that must be named; a command falls back to git's user."""
        self.environment = {**os.environ, **(overrides or {})}
        self.folder = folder
        self.serving = serving
        self._default_agent = default_agent
        self._follows_remote = follows_remote
        self._state = State()
        self._opening = threading.Lock()

    def state(self) -> State:
        with self._opening:
            if self._state.space is None:  # looked at afresh each time, since another process may have run setup
                self._state = self._open()
            return self._state

    def reopen(self, folder: Path) -> None:
        with self._opening:
            old, self._state, self.folder = self._state, State(), folder
        if old.space:
            old.space.close()

    def take_warnings(self) -> list[str]:
        """Return what happened to the clone outside any call, for the next reply."""
        return self._state.space.home.take_warnings() if self._state.space else []

    def close(self, timeout: float = 0) -> None:
        if self._state.space:
            self._state.space.close(timeout)

    def _open(self) -> State:
        try:
            configuration = config_file.load(self.environment, self.folder)
            settings, clone = configuration.settings, configuration.clone
            org = find_clone_at(settings.org_repo, settings.git_timeout) if settings.org_repo else None
        except (CambiumError, OSError) as error:
            return State(gaps=[Gap(setting="settings", cost="Nothing works until this is mended.", fix=str(error))])
        # A project that was named but is not there is a mistake, not a wish to serve the other repositories alone.
        host = clone or (None if settings.repo else org or first_clone(settings))
        agent = settings.agent_id or self._default_agent or self._git_user(host or org, configuration)
        gaps = _gaps(configuration, org, agent)
        timeout = SERVER_TIMEOUT if self.serving else COMMAND_TIMEOUT
        if not (host and agent):
            return State(None, configuration, agent, gaps)
        # A bot with no project keeps its own state out of the worktree of a clone that it only reads.
        home = (
            Home.of(clone)
            if clone
            else Home(host.git_dir / "cambium" / "home", host.root.name.removesuffix(".git"), host)
        )
        space = Workspace(configuration, org, home, agent, timeout, follows_remote=self._follows_remote)
        return State(space, configuration, agent, gaps)

    def _git_user(self, clone: Clone | None, configuration: Configuration) -> str:
        if self.serving or clone is None:
            return ""
        return Git(clone.root, configuration.settings.git_timeout).attempt("config", "user.name").text


def _gaps(configuration: Configuration, org: Clone | None, agent: str) -> list[Gap]:
    settings = configuration.settings
    gaps = []
    if configuration.clone is None:
        place = settings.repo or "The working folder"
        gaps.append(
            Gap(
                setting="CAMBIUM_REPO",
                cost=f"{place} is not in a git clone, so there is no project to keep knowledge for.",
                fix="Call setup with project_repo, the path of the project's clone, or set CAMBIUM_REPO.",
            )
        )
    if not agent:
        gaps.append(
            Gap(
                setting="CAMBIUM_AGENT_ID",
                cost="Nothing can be saved or recalled without a name to credit it to.",
                fix="Call setup with agent_id, or set CAMBIUM_AGENT_ID.",
            )
        )
    if org is None and settings.org_repo:
        gaps.append(
            Gap(
                setting="CAMBIUM_ORG_REPO",
                cost=f"{settings.org_repo} is not the top folder of a git clone, so org scope is off.",
                fix="Clone the org's knowledge repo there, or call setup with its path as org_repo.",
            )
        )
    elif org is None:
        gaps.append(
            Gap(
                setting="CAMBIUM_ORG_REPO",
                cost="Knowledge stays within this project; nothing is shared with others or recalled from them.",
                fix="Optional: call setup with org_repo, the path of a clone of the org's knowledge repo.",
            )
        )
    return gaps + [
        Gap(
            setting=name,
            cost=f"It is ignored, since {settings.config_file} takes no such setting.",
            fix="Correct its name, remove it, or set it in the environment.",
        )
        for name in configuration.ignored
    ]
