"""These commands look after the model, the index, the remotes and this clone's own files."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from cambium.base.errors import CambiumError
from cambium.base.text import counted, one_line
from cambium.cli.library import reply_of
from cambium.cli.output import DONE, FAILED, AsJson, console, finish, plain
from cambium.runtime.call import Call
from cambium.stores import logs
from cambium.stores.item_cache import ItemCache
from cambium.tools.status import sync_states

commands = typer.Typer()
_STYLES = {"ok": "green", "warning": "yellow", "broken": "bold red"}
_INDENT = " " * 9


@commands.command()
def reindex(
    full: Annotated[bool, typer.Option("--full", help="Make every vector again.")] = False, as_json: AsJson = False
) -> None:
    """Prepare the model and embed every item. Counts are of vectors: one for each passage and ask."""
    finish(reply_of(lambda call: reindexed(call, full=full)), as_json)


@commands.command()
def sync(as_json: AsJson = False) -> None:
    """Fetch team and org knowledge, push recall counts, and follow up on pull requests, now."""
    finish(reply_of(_synced), as_json)


def reindexed(call: Call, *, full: bool = False) -> dict[str, object]:
    from cambium_models.profiles import NO_MODEL, ModelError

    call.read(searchable=True)
    engine = call.space.search.engine
    engine.compact()
    saved = (store.saved_file for store in call.space.shared.values() if store.saved_file.exists())
    for path in (*saved, *call.space.home.path.glob("index/*.entries")):
        ItemCache(path, path.name, call.space.home.create).compact()
    if call.space.settings.model == NO_MODEL:
        call.warn(f"CAMBIUM_MODEL is {NO_MODEL}, so there is nothing to embed.")
        return {"status": "indexed", "items": len(engine.corpus), "embedded": 0, "reused": 0, "removed": 0}
    try:
        counts = engine.reindex(call.progress, full=full)
    except ModelError as error:
        raise CambiumError(f"The index was not completed: {error}") from error
    return {"status": "indexed", "items": len(engine.corpus), **asdict(counts)}


def _synced(call: Call) -> dict[str, object]:
    space = call.space
    space.fetcher.fetch_now()
    call.read(fetch=True)
    counted = space.upkeep.fold("local")
    if errors := [f"{scope}: {state['error']}" for scope, state in sync_states(space).items() if state["error"]]:
        raise CambiumError(f"A remote could not be synced; recall counts are kept for later. {' '.join(errors)}")
    counted += space.upkeep.fold("team")
    merged = space.upkeep.reconcile(call.warn)
    return {"status": "synced", "items_counted": counted, "merged_into_org": merged, "sync": sync_states(space)}


@commands.command()
def prepare(
    model: Annotated[str | None, typer.Argument(help="A profile, hub name or folder; unset, CAMBIUM_MODEL.")] = None,
    to: Annotated[
        Path | None, typer.Option(file_okay=False, help="A folder to use as CAMBIUM_CACHE_DIR on another machine.")
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Compile it anew, though it is prepared.")] = False,
    as_json: AsJson = False,
) -> None:
    """Download and compile the model now. It needs no project."""
    finish(reply_of(lambda call: _prepared(call, model, to, again), needs_setup=False), as_json)


def _prepared(call: Call, name: str | None, to: Path | None, again: bool) -> dict[str, object]:
    from cambium_index.tuning import preparation
    from cambium_models import profiles
    from cambium_models.running.encoder import ProfileEncoder, is_damaged

    state = call.session.state()
    if state.configuration is None:
        raise CambiumError(state.gaps[0]["fix"])
    settings = state.configuration.settings
    name, cache = name or settings.model, (to or settings.cache).expanduser().resolve()
    if name == profiles.NO_MODEL:
        raise CambiumError(f"The model is {name}, so there is nothing to prepare. Name one, such as `default`.")
    try:
        profile = profiles.resolve(name)
        again = again or any(is_damaged(model, cache) for model in profile.models)
        preparation.prepare(profile, cache, lambda step: call.progress(0, 0, step), again=again)
        manifests = ProfileEncoder(profile, cache).manifests
    except (profiles.ModelError, OSError) as error:
        raise CambiumError(f"The model was not prepared: {error}") from error
    encoders = []
    for model, found in zip(profile.models, manifests, strict=True):
        encoders.append(f"{model.name} ({found.runtime}, {found.precision})")
        if to and (model.is_folder or found.not_compiled_because):
            call.warn(f"The cache is not enough to run {model.name} elsewhere. Copy {found.source}, and name the copy.")
    return {"status": "prepared", "model": profile.name, "encoders": encoders, "cache": str(cache)}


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
    from cambium.agents.installing import check_clients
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
