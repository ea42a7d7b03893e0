"""Commands that look after the index and the remotes."""

from dataclasses import asdict
from typing import Annotated

import typer

from cambium.base.errors import CambiumError
from cambium.cli.library import reply_of
from cambium.cli.output import AsJson, finish
from cambium.runtime.call import Call
from cambium.stores.item_cache import ItemCache
from cambium.tools.status import sync_states

commands = typer.Typer()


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
    merged = space.upkeep.reconcile()
    return {"status": "synced", "items_counted": counted, "merged_into_org": merged, "sync": sync_states(space)}
