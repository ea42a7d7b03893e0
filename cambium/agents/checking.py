"""These are the doctor's checks of the clients that Cambium is installed in."""

import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from cambium.agents import project
from cambium.agents.clients import CLIENTS, Client
from cambium.agents.configs.client_file import ClientFile, Config
from cambium.agents.configs.entries import NAME, Hooks
from cambium.agents.launch import Launch
from cambium.base.errors import CambiumError
from cambium.base.text import counted
from cambium.doctor.finding import Finding, broken, ok, warning

_ANYWHERE = Launch(portable=True, environment={})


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
