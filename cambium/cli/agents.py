"""These commands put Cambium into an agent's loop."""

import sys
from functools import partial
from typing import Annotated, Any, Literal, get_args

import typer

from cambium.agents import project
from cambium.agents.targets import ClientName, Event, Kind, Target
from cambium.base.errors import CambiumError
from cambium.cli.library import reply_of
from cambium.cli.maintenance import reindexed
from cambium.cli.output import AsJson, console, finish, plain
from cambium.following.followed import STOPPED
from cambium.following.proposing import propose
from cambium.runtime.call import Call
from cambium.tools.setup import setup

commands = typer.Typer()

_KEYWORD_ONLY = "Recall is keyword-only"
_JUDGE = (
    "For callers that cannot read the hits, such as bots, set CAMBIUM_JUDGE_URL and CAMBIUM_JUDGE_MODEL. Your model "
    "will then judge each recall (docs/judge.md)."
)
_DIFF_STYLES = {"+": "green", "-": "red"}
_KINDS = get_args(Kind)


def _checked_kinds(kinds: list[str] | None) -> list[str] | None:
    if unknown := set(kinds or ()) - set(_KINDS):
        raise typer.BadParameter(f"{min(unknown)!r} is not one of {', '.join(_KINDS)}.")
    return kinds


Without = Annotated[
    list[str] | None,
    typer.Option(
        help=f"Leave out a kind of hook: {', '.join(_KINDS)}. Give it once for each.", callback=_checked_kinds
    ),
]


@commands.command()
def init(
    agent_id: Annotated[str, typer.Option(help="The name to credit; by default the saved one, or git's user.")] = "",
    org_repo: Annotated[str, typer.Option(help="The path of the org repo's clone, or owner/name.")] = "",
    org_pr: Annotated[bool | None, typer.Option(help="Change the org repo only by pull request.")] = None,
    team_branch: Annotated[str, typer.Option(help="The branch that holds team scope.")] = "",
    follow: Annotated[bool, typer.Option(help="Write a cambium.toml, to answer from the docs and history.")] = True,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Install into every client found, without asking.")] = False,
    as_json: AsJson = False,
) -> None:
    """Configure this repository, propose its sources, index them, and offer to install into the clients found."""

    def work(call: Call) -> dict[str, object]:
        clone = project.required_clone(call.session.environment)
        agent = agent_id or project.agent_for(clone, call.session.environment)
        configured = setup(call, str(clone.worktree), agent, org_repo, org_pr, team_branch)
        # What setup said of the model and of cambium.toml is out of date once they have been seen to.
        call.warnings = [line for line in call.warnings if not line.startswith((_KEYWORD_ONLY, STOPPED))]
        reply: dict[str, object] = {key: value for key, value in configured.items() if key != "state"}
        if follow and (proposed := propose(call.space.checkout, call.space.catalog, call.warn)):
            reply["following"] = proposed
        return reply | {"project": call.space.project, "me": call.agent, **_prepared(call)}

    reply = reply_of(work, needs_setup=False)
    if "error" not in reply:
        at_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
        reply = _with_clients(reply, accept=yes, ask=at_terminal and not as_json)
    finish(reply, as_json)


@commands.command()
def install(
    target: Annotated[Target, typer.Argument(help="An MCP client, or git-hook to distill after each commit.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes and make none.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take out what install added.")] = False,
    portable: Annotated[
        bool, typer.Option("--portable", help="Rely on PATH and name nothing of this machine, for a file you commit.")
    ] = False,
    hooks: Annotated[bool, typer.Option(help="Also add the client's hooks.")] = True,
    without: Without = None,
    tools: Annotated[
        Literal["all", "everyday"] | None, typer.Option(help="Which tools the server offers; all, unless set before.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add Cambium to a client's config or to git's hooks, keeping everything else in the file."""
    from cambium.agents import installing

    reply = reply_of(
        lambda call: installing.install(
            call, target, undo=undo, dry_run=dry_run, portable=portable, hooks=hooks, without=without or (), tools=tools
        ),
        needs_setup=False,
    )
    for file in () if as_json else reply.pop("files", ()):
        console().print(plain(f"{file['action']} {file['path']}", "bold"), soft_wrap=True)
        for line in file["diff"].splitlines():
            console().print(plain(f"  {line}", _DIFF_STYLES.get(line[:1], "dim")), soft_wrap=True)
    finish(reply, as_json)


@commands.command()
def hook(
    event: Annotated[Event, typer.Argument(help="What happened. The client's JSON comes on standard input.")],
    client: Annotated[ClientName, typer.Option(help="Whose JSON it is.")] = "claude-code",
    without: Without = None,
) -> None:
    """What the installed hooks run. It always exits 0. CAMBIUM_HOOKS=off stops all; a list of kinds keeps those."""
    from cambium.agents.hooks.running import run_hook

    run_hook(event, client, without or ())


def _with_clients(reply: dict[str, Any], *, accept: bool, ask: bool) -> dict[str, Any]:
    """Offer to install into each client that is here. A client that cannot be edited does not fail the rest."""
    from cambium.agents import installing

    found = reply_of(installing.detected, needs_setup=False)
    installed = [client.name for client in found.get("installed", ())]
    left: list[str] = []
    steps: list[str] = []
    warnings = reply.pop("warnings") + found.get("warnings", [found.get("error")])
    for client in found.get("found", ()):
        done: dict[str, Any] = {}
        if accept or (ask and typer.confirm(f"Add Cambium's server and hooks to {client.title}?", default=True)):
            done = reply_of(partial(installing.install, target=client.name), needs_setup=False)
            warnings += done.get("warnings", [done.get("error")])
        (installed if "status" in done else left).append(client.name)
        steps += [done["next_step"]] if "next_step" in done else []
    if left:
        steps.append(f"Add it to your agent: {', or '.join(f'cambium install {name}' for name in left)}.")
    elif not installed:
        steps.append("Add it to your agent: cambium install claude-code (or cursor, codex, vscode or gemini).")
    clients = {"installed": installed, "not_installed": left}
    next_step = " ".join(steps) or "Ask your agent about this project."
    return reply | {"clients": clients, "next_step": next_step, "optional": _JUDGE, "warnings": warnings}


def _prepared(call: Call) -> dict[str, object]:
    try:
        items = reindexed(call)["items"]
    except CambiumError as error:
        call.warn(f"{_KEYWORD_ONLY} until `cambium reindex` succeeds; all else works. {error}")
        return {"items": len(call.space.catalog().active()), "retrieval": "keyword"}
    return {"items": items, "retrieval": call.space.search.engine.status()[0]["retrieval"]}
