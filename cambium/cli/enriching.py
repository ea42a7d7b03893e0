"""This is the command that has a model write the missing asks."""

import os
import signal
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cambium.base.errors import CambiumError
from cambium.cli.library import reply_of
from cambium.cli.output import AsJson, console, finish, plain
from cambium.notes.items import Scope

if TYPE_CHECKING:
    from cambium.llm.model import Model

commands = typer.Typer()
_PER_PROMPT_OF_AGENTS = 8  # their models are strong, and each start is slow
_KEY = "CAMBIUM_ENRICH_API_KEY"
_RETRIES = 7  # which wait for about a minute in all, as long as a rate limit lasts


@commands.command()
def enrich(
    agent: Annotated[Literal["claude", "codex", "gemini"] | None, typer.Option(help="Use this coding agent.")] = None,
    command: Annotated[str | None, typer.Option(help="Use this shell command, with the prompt on stdin.")] = None,
    url: Annotated[
        str | None, typer.Option(help="Use this OpenAI-compatible server, with any key in CAMBIUM_ENRICH_API_KEY.")
    ] = None,
    model: Annotated[str, typer.Option(help="The model's name, for --url or --agent.")] = "",
    limit: Annotated[int | None, typer.Option(min=1, help="At most so many items.")] = None,
    scope: Annotated[Scope | None, typer.Option(help="Only this scope. Followed sections are the team's.")] = None,
    per_prompt: Annotated[
        int | None, typer.Option(min=1, max=50, help="Items in a prompt; unset, 8 for an agent and otherwise 1.")
    ] = None,
    timeout: Annotated[int, typer.Option(min=1, max=86_400, help="Seconds to wait for one answer.")] = 180,
    share: Annotated[bool, typer.Option(help="Give the team the asks of followed sections.")] = True,
    again: Annotated[bool, typer.Option("--again", help="Also redo what a model has done before.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Remove generated asks instead.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan; send and change nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before sending.")] = False,
    as_json: AsJson = False,
) -> None:
    """Have a model of yours write asks for the items and sections that lack them, most used first."""
    from cambium.enrich import planning, running

    if remove:
        if agent or command or url or model or limit or again:
            raise typer.BadParameter("It goes only with --scope and --dry-run.", param_hint="--remove")
        finish(reply_of(lambda call: running.remove(call, scope, dry_run=dry_run)), as_json)
    size = per_prompt or (_PER_PROMPT_OF_AGENTS if agent else 1)
    options = planning.Options(limit, scope, size, again, share, timeout)
    writer = _writer(agent, command, url, model)
    if dry_run:
        finish(reply_of(lambda call: planning.plan_for(call, writer, options).preview(writer)), as_json)
    if writer is None:
        raise typer.BadParameter("Name a model with --agent, --command or --url.")
    for number in (signal.SIGTERM, signal.SIGHUP):  # stop the model's program and save, as at Ctrl-C
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    finish(reply_of(lambda call: running.enrich(call, writer, options, partial(_announce, yes=yes))), as_json)


def _writer(agent: str | None, command: str | None, url: str | None, model: str) -> "Model | None":
    from cambium.llm.agents import Agent
    from cambium.llm.programs import Command
    from cambium.llm.server import Names, Server

    if sum(choice is not None for choice in (agent, command, url)) > 1:
        raise typer.BadParameter("Give only one of --agent, --command and --url.")
    if command is not None:
        if model or not command.strip():
            raise typer.BadParameter("Give the whole command, with its model and no --model.", param_hint="--command")
        return Command(command)
    if url is None:
        return Agent(agent, model) if agent else None
    if not model.strip():
        raise typer.BadParameter("It needs --model, the name that the server knows.", param_hint="--url")
    try:
        return Server(url, model, os.environ.get(_KEY, ""), Names("--url", "--model", _KEY), retries=_RETRIES)
    except CambiumError as error:
        raise typer.BadParameter(str(error)) from None


def _announce(notice: str, *, yes: bool) -> None:
    """With nobody to ask, running the command is the consent."""
    console(stderr=True).print(plain(notice), soft_wrap=True)
    if yes or not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return
    try:
        typer.confirm("Go on?", default=True, abort=True, err=True)
    except typer.Abort:
        raise CambiumError("Nothing was sent.") from None
