"""`cambium install` adds Cambium to a client or to git's hooks or takes it out, and `doctor` checks the result."""

import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from cambium.agents import git_hook, project
from cambium.agents.clients import CLIENTS, Client
from cambium.agents.configs.changes import Action, Change
from cambium.agents.configs.client_file import ClientFile, Config
from cambium.agents.configs.entries import NAME, Hooks
from cambium.agents.launch import JUDGE_PREFIX, Launch
from cambium.agents.targets import Target
from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.base.text import counted
from cambium.config import config_file
from cambium.config.home import Clone
from cambium.config.settings import given, settings_from
from cambium.doctor.finding import Finding, broken, ok, warning
from cambium.runtime.call import Call

_DISTILLS = "Each commit now runs distill in the background."
_ANYWHERE = Launch(portable=True, environment={})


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


def check_clients(environment: Mapping[str, str]) -> Iterator[Finding]:
    try:
        clone = project.clone_here(environment)
    except CambiumError:
        return  # the check of the settings says why
    for client in CLIENTS.values():
        if clone or client.of_user:
            root = client.root(environment, clone.worktree if clone else Path())
            try:
                yield from _check(client, root, environment)
            except (CambiumError, OSError) as error:
                yield broken(client.name, str(error), f"Mend the file, or {client.title} may not start Cambium.")


def is_installed(client: Client, root: Path) -> bool:
    """Tell whether a client has the server. It raises CambiumError for a file that names Cambium and cannot be read."""
    return client.server(root, _ANYWHERE).found(_config(client, root / client.server_file)) is not None


def _check(client: Client, root: Path, environment: Mapping[str, str]) -> Iterator[Finding]:
    server = client.server(root, _ANYWHERE).found(_config(client, root / client.server_file))
    hooks = Hooks.found(_config(client, root / client.hooks_file))
    if server is None and not hooks:
        return
    commands = [str(hook["command"]) for listed in hooks.values() for hook in listed]
    programs = {*map(_program, commands), str((server or {}).get("command", ""))} - {""}
    without = sorted({kind for command in commands for kind in re.findall(r"--without (\w+)", command)})
    options = ["--portable"] if programs <= {"cambium", "cambium-mcp"} else []
    options += [f"--without {kind}" for kind in without] if hooks else ["--no-hooks"]
    again = f"Run `{' '.join(['cambium install', client.name, *options])}`."
    findings = []
    for program in sorted(programs):
        if "$" in program or shutil.which(program, path=environment.get("PATH")):
            continue
        if "/" in program:
            findings.append(broken(client.name, f"It runs {program}, which is missing or not executable.", again))
        else:
            remedy = f"Put it on the PATH that {client.title} is started with."
            findings.append(warning(client.name, f"It runs {program}, which is not on this PATH.", remedy))
    if server is None:
        findings.append(warning(client.name, f"It has hooks, but {root / client.server_file} has no server.", again))
    elif client.is_editor and (named := _named_project(server)) and named.resolve() != root:
        findings.append(broken(client.name, f"Its server is set to {named}, which is not this project.", again))
    if hooks and (missing := [name for name in client.hooks(_ANYWHERE, without).wanted if name not in hooks]):
        findings.append(warning(client.name, f"It has no hook for {', '.join(missing)}.", again))
    yield from findings or [ok(client.name, f"The server and {counted(len(commands), 'hook')} are installed.")]


def _config(client: Client, path: Path) -> Config:
    """Return a file's config if it names Cambium. Faults of any other are not ours to report."""
    is_ours = path.is_file() and NAME.encode() in path.read_bytes()
    return ClientFile(path, [], client.takes_comments).config() if is_ours else {}


def _program(command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    program = next((word for word in words if not re.match(r"\w+=", word)), "")
    return program if Path(program).name == NAME else ""  # or the user has wrapped it


def _named_project(server: Config) -> Path | None:
    named = str(server["env"].get("CAMBIUM_REPO", "")) if isinstance(server.get("env"), dict) else ""
    return Path(named) if named.startswith("/") else None
