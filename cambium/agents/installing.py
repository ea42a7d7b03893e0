"""`cambium install` adds Cambium to a client or to git's hooks, or takes it out again."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from cambium.agents import git_hook, project
from cambium.agents.checking import is_installed
from cambium.agents.clients import CLIENTS, Client
from cambium.agents.configs.changes import Action, Change
from cambium.agents.launch import JUDGE_PREFIX, Launch
from cambium.agents.targets import Target
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.config import config_file
from cambium.config.home import Clone
from cambium.config.settings import given, settings_from
from cambium.runtime.call import Call

_DISTILLS = "Each commit now runs distill in the background."


class ChangedFile(TypedDict):
    path: str
    action: Action
    diff: str


class InstallReply(TypedDict):
    status: Literal["installed", "removed", "unchanged", "dry_run"]
    files: list[ChangedFile]
    next_step: NotRequired[str]


def install(
    call: Call,
    target: Target,
    *,
    undo: bool = False,
    dry_run: bool = False,
    portable: bool = False,
    hooks: bool = True,
    without: Collection[str] = (),
    tools: str | None = None,
) -> InstallReply:
    environment = call.session.environment
    launch = Launch.of(environment, portable=portable, tools=tools)
    clone: Clone | None
    if target == "git-hook":
        clone = project.required_clone(environment)
        changes, next_step = _git_hook_changes(call, clone, launch, undo=undo), _DISTILLS
    else:
        client = CLIENTS[target]
        clone = project.clone_here(environment) if client.of_user else project.required_clone(environment)
        files = client.files(
            client.root(environment, clone.worktree if clone else Path()), launch, without if hooks else None
        )
        if undo:
            files.reverse()  # the first one may have made the folder that they share
        changes, next_step = [file.plan(undo=undo) for file in files], client.next_step
    if not undo:
        _configure(call, clone, environment, dry_run=dry_run)
        if any(name.startswith(JUDGE_PREFIX) for name in given(environment)) and target not in ("git-hook", "codex"):
            call.warn(
                "The judge's settings are not written into a client's config, which may be committed. "
                f"Put them in {settings_from(environment).config_file}."
            )
    reply = InstallReply(
        status="dry_run",
        files=[ChangedFile(path=str(change.path), action=change.action, diff=change.diff) for change in changes],
    )
    if dry_run:
        return reply
    for change in changes:
        change.make()
    if all(change.action == "unchanged" for change in changes):
        reply["status"] = "unchanged"
    elif undo:
        reply["status"] = "removed"
    else:
        reply["status"], reply["next_step"] = "installed", next_step
    return reply


def detected(call: Call) -> dict[str, list[Client]]:
    """Return the clients that are `installed` for this project, and the others that were `found` on this machine."""
    environment = call.session.environment
    worktree = project.required_clone(environment).worktree
    clients: dict[str, list[Client]] = {"installed": [], "found": []}
    for client in CLIENTS.values():
        try:
            if is_installed(client, client.root(environment, worktree)):
                clients["installed"].append(client)
            elif client.is_here(environment, worktree):
                clients["found"].append(client)
        except (CambiumError, OSError) as error:
            call.warn(str(error))
    return clients


def _git_hook_changes(call: Call, clone: Clone, launch: Launch, *, undo: bool) -> list[Change]:
    folder = git_hook.hooks_folder(Git(clone.worktree, settings_from(call.session.environment).git_timeout))
    if not (folder.is_relative_to(clone.git_dir) or folder.is_relative_to(clone.worktree)):
        call.warn(f"Other repositories may share the hooks in {folder}. Ours acts only where Cambium is set up.")
    return git_hook.undo(folder) if undo else git_hook.install(folder, launch)


def _configure(call: Call, clone: Clone | None, environment: Mapping[str, str], *, dry_run: bool) -> None:
    """Save the agent's name. A server does not fall back to git's user, and may not get this shell's variables."""
    if clone is None:
        call.warn("This folder is not in a git clone. Run `cambium init` in a project before you use the server.")
        return
    agent = project.agent_for(clone, environment)
    if not dry_run:
        config_file.save(settings_from(environment).config_file, clone, {"CAMBIUM_AGENT_ID": agent})
