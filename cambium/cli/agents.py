"""Commands that put Cambium into an agent's loop."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from cambium.agents import project
from cambium.agents.targets import Event, Target
from cambium.base.errors import CambiumError
from cambium.cli.library import reply_of
from cambium.cli.maintenance import reindexed
from cambium.cli.output import AsJson, console, finish, plain
from cambium.following.proposing import propose
from cambium.runtime.call import Call
from cambium.tools.setup import setup

commands = typer.Typer()

_KEYWORD_ONLY = "Recall is keyword-only"
_DIFF_STYLES = {"+": "green", "-": "red"}


@commands.command()
def init(
    agent_id: Annotated[str, typer.Option(help="The name to credit; by default the saved one, or git's user.")] = "",
    org_repo: Annotated[str, typer.Option(help="The path of the org repo's clone, or owner/name.")] = "",
    org_pr: Annotated[bool | None, typer.Option(help="Change the org repo only by pull request.")] = None,
    team_branch: Annotated[str, typer.Option(help="The branch that holds team scope.")] = "",
    follow: Annotated[bool, typer.Option(help="Write a cambium.toml, to answer from the docs and history.")] = True,
    as_json: AsJson = False,
) -> None:
    """Configure the repository that you are in, propose its sources, prepare the model and index them all."""

    def work(call: Call) -> dict[str, object]:
        clone = project.required_clone(call.session.environment)
        agent = agent_id or project.agent_for(clone, call.session.environment)
        configured = setup(call, str(clone.worktree), agent, org_repo, org_pr, team_branch)
        # Setup's report on the model is out of date once the model has been waited for.
        call.warnings = [line for line in call.warnings if not line.startswith(_KEYWORD_ONLY)]
        reply: dict[str, object] = {key: value for key, value in configured.items() if key != "state"}
        if follow and (proposed := propose(call.space.checkout, call.space.catalog, call.warn)):
            reply["following"] = proposed
        reply |= {"project": call.space.project, "me": call.agent, **_prepared(call)}
        return reply | {"next_step": "Add it to your agent: cambium install claude-code (or cursor, or codex)."}

    finish(reply_of(work, needs_setup=False), as_json)


@commands.command()
def install(
    target: Annotated[Target, typer.Argument(help="An MCP client, or git-hook to distill after each commit.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes and make none.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take out what install added.")] = False,
    portable: Annotated[
        bool, typer.Option("--portable", help="Rely on PATH and name nothing of this machine, for a file you commit.")
    ] = False,
    hooks: Annotated[bool, typer.Option(help="For Claude Code, also the primer and distill hooks.")] = True,
    as_json: AsJson = False,
) -> None:
    """Add Cambium to a client's config or to git's hooks, keeping everything else in the file."""
    from cambium.agents import installing

    reply = reply_of(
        lambda call: installing.install(call, target, undo=undo, dry_run=dry_run, portable=portable, hooks=hooks),
        needs_setup=False,
    )
    for file in () if as_json else reply.pop("files", ()):
        console().print(plain(f"{file['action']} {file['path']}", "bold"), soft_wrap=True)
        for line in file["diff"].splitlines():
            console().print(plain(f"  {line}", _DIFF_STYLES.get(line[:1], "dim")), soft_wrap=True)
    finish(reply, as_json)


@commands.command()
def hook(event: Annotated[Event, typer.Argument(help="session-start prints the primer; the others distill.")]) -> None:
    """What the installed hooks run. It loads no model, distills in the background, and always exits 0."""
    from cambium.agents.hooks import run_hook

    text = run_hook(event)
    with suppress(OSError), open(sys.stdout.fileno(), "wb", closefd=False) as host:  # UTF-8 in any locale
        host.write(text)


def _prepared(call: Call) -> dict[str, object]:
    try:
        items = reindexed(call)["items"]
    except CambiumError as error:
        call.warn(f"{_KEYWORD_ONLY} until `cambium reindex` succeeds; all else works. {error}")
        return {"items": len(call.space.catalog().active()), "retrieval": "keyword"}
    return {"items": items, "retrieval": call.space.search.engine.status()[0]["retrieval"]}
