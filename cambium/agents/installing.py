"""`cambium install`: add Cambium to a client or to git's hooks, or take it out again."""

from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict

from cambium.agents import clients, git_hook, project
from cambium.agents.changes import Action, Change
from cambium.agents.launch import Launch
from cambium.agents.targets import Target
from cambium.base.git_command import Git
from cambium.config import config_file
from cambium.config.home import Clone
from cambium.config.settings import settings_from
from cambium.runtime.call import Call

_NEXT_STEPS: dict[Target, str] = {
    "claude-code": "Restart Claude Code in this project, and approve the cambium server when it asks.",
    "cursor": "Reload Cursor, and switch the cambium server on in its MCP settings.",
    "codex": "Restart Codex. It serves the project that it is started in.",
    "git-hook": "Each commit now runs distill in the background.",
}


class ChangedFile(TypedDict):
    path: str
    action: Action
    diff: str


class InstallReply(TypedDict):
    status: Literal["installed", "removed", "unchanged", "dry_run"]
    files: list[ChangedFile]
    next_step: NotRequired[str]


def install(call: Call, target: Target, *, undo: bool, dry_run: bool, portable: bool, hooks: bool) -> InstallReply:
    environment = call.session.environment
    launch = Launch.of(environment, portable=portable)
    if target == "codex":  # its config is the user's, not a project's
        clone = project.clone_here(environment)
        changes = [clients.codex_server(environment, launch).plan(undo=undo)]
    else:
        clone = project.required_clone(environment)
        changes = _project_changes(call, target, clone, launch, undo=undo, hooks=hooks)
    if not undo:
        _configure(call, clone, environment, dry_run=dry_run)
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
        reply["status"], reply["next_step"] = "installed", _NEXT_STEPS[target]
    return reply


def _project_changes(
    call: Call, target: Target, clone: Clone, launch: Launch, *, undo: bool, hooks: bool
) -> list[Change]:
    if target == "cursor":
        return [clients.cursor_server(clone.worktree, launch).plan(undo=undo)]
    if target == "claude-code":
        edits = [clients.claude_code_server, clients.claude_code_hooks] if hooks else [clients.claude_code_server]
        return [edit(clone.worktree, launch).plan(undo=undo) for edit in edits]
    folder = git_hook.hooks_folder(Git(clone.worktree, settings_from(call.session.environment).git_timeout))
    if not (folder.is_relative_to(clone.git_dir) or folder.is_relative_to(clone.worktree)):
        call.warn(f"Other repositories may share the hooks in {folder}. Ours acts only where Cambium is set up.")
    return git_hook.undo(folder) if undo else git_hook.install(folder, launch)


def _configure(call: Call, clone: Clone | None, environment: Mapping[str, str], *, dry_run: bool) -> None:
    """A server does not fall back to git's user, and may not get this shell's variables, so the name is saved."""
    if clone is None:
        call.warn("This folder is not in a git clone. Run `cambium init` in a project before you use the server.")
        return
    agent = project.agent_for(clone, environment)
    if not dry_run:
        config_file.save(settings_from(environment).config_file, clone, {"CAMBIUM_AGENT_ID": agent})
