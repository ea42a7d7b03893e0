"""The tool setup configures one project."""

import re
import shlex
from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import Field, TypeAdapter, ValidationError

from cambium.base.errors import CambiumError
from cambium.base.git_command import Git
from cambium.base.text import one_line
from cambium.config import config_file
from cambium.config.home import Clone, find_clone, find_clone_at
from cambium.config.settings import GitName, Settings, settings_from, user_path
from cambium.runtime.call import Call
from cambium.tools.registry import tool
from cambium.tools.status import StatusReply, status

_OWNER_AND_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,99}/\w[\w.-]{0,99}")
_LONGEST_AGENT = 200


class OrgToCreate(TypedDict):
    status: Literal["not_created"]
    run_these_yourself: list[str]


class SetupReply(TypedDict):
    status: Literal["configured"]
    config_file: str
    state: StatusReply
    org_repo: NotRequired[OrgToCreate]


@tool("host", idempotent=True, needs_setup=False)
def setup(
    call: Call,
    project_repo: Annotated[str, Field(description="The path of the project's git clone")],
    agent_id: Annotated[str, Field(description="The name to credit captures and endorsements to")],
    org_repo: Annotated[str, Field(description="The path of the org repo's clone, or owner/name")] = "",
    org_pr: Annotated[bool | None, Field(description="Change the org repo only by pull request")] = None,
    team_branch: Annotated[str, Field(description="cambium unless given")] = "",
) -> SetupReply:
    """Configure Cambium for a project, when status asks for it. Makes `.cambium/` and saves the settings given,
    keeping the others; they apply at once. It never creates or pushes a repo. Returns the new status."""
    settings = settings_from(call.session.environment)
    folder = user_path(project_repo.strip())
    clone = find_clone(folder, settings.git_timeout, exact=True) if project_repo.strip() else None
    if clone is None:
        raise CambiumError(
            f"project_repo {one_line(project_repo, 200)!r} is not in a git clone. Give its path, or run git init there."
        )
    if not 0 < len(agent_id.strip()) <= _LONGEST_AGENT or not agent_id.strip().isprintable():
        raise CambiumError(f"agent_id must be a name of one line and at most {_LONGEST_AGENT} characters.")
    given = {"CAMBIUM_AGENT_ID": agent_id.strip()}
    if org_pr is not None:
        given["CAMBIUM_ORG_PR"] = str(int(org_pr))
    if team_branch.strip():
        given["CAMBIUM_TEAM_BRANCH"] = _branch_name(team_branch.strip())
    org = _org_clone(org_repo.strip(), clone, agent_id.strip(), settings.git_timeout) if org_repo.strip() else None
    if isinstance(org, Clone):
        given["CAMBIUM_ORG_REPO"] = str(org.root)

    config_file.save(settings.config_file, clone, given)
    _warn_of_overrides(call, settings, given, clone)
    call.session.reopen(clone.worktree)
    reply = SetupReply(status="configured", config_file=str(settings.config_file), state=status(call))
    if not reply["state"]["configured"]:
        call.warn(f"The settings were saved, but Cambium cannot start yet. {reply['state']['next_step']}")
    if isinstance(org, dict):
        reply["org_repo"] = org
    return reply


def _warn_of_overrides(call: Call, environment: Settings, saved: dict[str, str], clone: Clone) -> None:
    in_force = environment.model_dump(by_alias=True, exclude_unset=True)
    wanted = settings_from(saved).model_dump(by_alias=True, exclude_unset=True) | {"CAMBIUM_REPO": clone.root}
    if environment.repo and (named := find_clone(environment.repo, environment.git_timeout)):
        in_force["CAMBIUM_REPO"] = named.root
    for name, value in wanted.items():
        if in_force.get(name, value) != value:
            call.warn(f"{name} is {in_force[name]} in the environment, which wins over the saved {value}.")


def _branch_name(name: str) -> str:
    try:
        return str(TypeAdapter(GitName).validate_python(name))
    except ValidationError:
        raise CambiumError(f"team_branch {name!r} is not a name that git allows for a branch.") from None


def _org_clone(given: str, project: Clone, agent: str, timeout: float) -> Clone | OrgToCreate:
    if clone := find_clone_at(user_path(given), timeout):
        return clone
    if not _OWNER_AND_NAME.fullmatch(given):
        raise CambiumError(
            f"org_repo {one_line(given, 200)!r} is neither the top folder of a git clone nor owner/name."
        )
    beside = project.root.parent / given.partition("/")[2]
    if clone := find_clone_at(beside, timeout):
        url = Git(beside, timeout).attempt("config", "remote.origin.url").text
        if re.search(rf"[/:]{re.escape(given)}(\.git)?/?$", url, re.IGNORECASE):
            return clone
    commands = [
        ["gh", "repo", "create", given, "--private", "--add-readme"],
        ["gh", "repo", "clone", given, str(beside)],
        ["cambium", "setup", str(project.root), agent, "--org-repo", str(beside)],
    ]
    return OrgToCreate(status="not_created", run_these_yourself=list(map(shlex.join, commands)))
