"""`cambium doctor` and `cambium discard`."""

import os
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typer
from rich.text import Text

from cambium.base.errors import CambiumError
from cambium.base.text import counted, one_line
from cambium.cli.library import reply_of
from cambium.cli.output import DONE, FAILED, AsJson, console, finish, plain
from cambium.runtime.call import Call
from cambium.stores import logs

commands = typer.Typer()

_STYLES = {"ok": "green", "warning": "yellow", "broken": "bold red"}
_INDENT = " " * 9


@commands.command()
def doctor(
    restore: Annotated[
        bool, typer.Option("--restore", help="Bring back a damaged, deleted or rewound store, or damaged logs.")
    ] = False,
    accept_rewrite: Annotated[
        bool, typer.Option("--accept-rewrite", help="Let go of what a deleted or rewritten branch has lost.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the configuration, stores, remotes, model, index and clients, with remedies. Exits 1 if any is broken."""
    from cambium.agents.checking import check_clients
    from cambium.doctor import examine

    if restore and accept_rewrite:
        raise typer.BadParameter("Give --restore or --accept-rewrite, not both.")
    reply = reply_of(
        lambda call: examine(call, restore=restore, accept_rewrite=accept_rewrite, more=check_clients(os.environ)),
        needs_setup=False,
    )
    code = DONE if reply.get("status") in ("healthy", "degraded") else FAILED
    if as_json or "error" in reply:
        finish(reply, as_json, code)
    for line in _lines(reply, restore, accept_rewrite):
        console().print(line, soft_wrap=True)
    raise typer.Exit(code)


@commands.command()
def discard(
    yes: Annotated[bool, typer.Option("--yes", help="Do it. Without this, it only says what would go.")] = False,
    as_json: AsJson = False,
) -> None:
    """Throw away this clone's local items, labels, gaps and recall journal, with the copies that would restore them."""
    finish(reply_of(lambda call: _discarded(call, confirmed=yes)), as_json)


def _discarded(call: Call, *, confirmed: bool) -> dict[str, object]:
    local, home = call.space.local, call.space.home
    count = len(local.snapshot().items)
    if not confirmed:
        raise CambiumError(
            f"This would throw away {counted(count, 'local item')}, and the labels, gaps and recall journal of "
            "this clone. Team and org items stay. To go ahead, run `cambium discard --yes`."
        )
    logs.delete(home)
    home.discard(local.file)
    return {"status": "discarded", "local_items": count}


def _lines(report: Mapping[str, Any], asked_to_restore: bool, asked_to_accept: bool) -> Iterator[Text]:
    for finding in report["checks"]:
        state = plain(finding["state"].ljust(len(_INDENT)), _STYLES[finding["state"]])
        yield Text.assemble(state, plain(f"{finding['check']}: ", "bold"), plain(finding["detail"]))
        if finding["remedy"]:
            yield plain(f"{_INDENT}Remedy: {finding['remedy']}")
    for done in report["restored"]:
        what = f"the {done['scope']} store from commit {done['restored_from'][:10]} (items: {done['items']:,})"
        if done["status"] == "restored":
            yield plain(f"\nRestored {what}.", "bold")
        else:
            yield plain(f"\nMerge {done['pr_url'] or 'the branch ' + done['branch']} to restore {what}.", "bold")
        if done["set_aside"]:
            yield plain("The changes of these commits are set aside, and stay in the history:")
        for commit in done["set_aside"]:
            described = f"{commit['date']}  {commit['author']}  {one_line(commit['subject'], 80)}"
            yield plain(f"  {commit['commit'][:10]}  {described}")
    if asked_to_restore and not report["restored"]:
        yield plain("\nNo store was restored.")
    for done in report["accepted"]:
        given_up = f"{one_line(', '.join(done['item_ids']), 200)} (commit {', '.join(done['commits'])})"
        yield plain(f"\nAccepted the rewrite of the {done['scope']} branch, and gave up {given_up}.", "bold")
    if asked_to_accept and not report["accepted"]:
        yield plain("\nNo rewrite was accepted.")
    for line in report["warnings"]:
        yield plain(f"Warning: {line}", "yellow")
