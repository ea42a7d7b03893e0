"""distill and import_memory: knowledge from work that already happened."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field

from cambium.base.errors import CambiumError
from cambium.notes.items import Item
from cambium.runtime.call import Call
from cambium.sources.record import Notes
from cambium.sources.tracking import StaleCopy
from cambium.tools.registry import tool
from cambium.tools.reports import StaleEntry, stale_entry
from cambium.tools.shapes import shown

if TYPE_CHECKING:
    from cambium.sources.distilling import Distilled

_MOST_SHOWN = 20
_LARGE_IMPORT = 200  # items; the next recall embeds fewer than this by itself


class SourceReport(TypedDict):
    status: Literal["read", "skipped"]
    reason: NotRequired[str]
    fix: NotRequired[str]
    place: NotRequired[str]
    records: NotRequired[int]
    new_items: NotRequired[int]


class DistillReply(TypedDict):
    status: Literal["distilled", "distilled_with_warnings"]
    new_items: int
    released_captured: int
    resynced: int
    stale_promoted: list[StaleCopy]
    verification_prompt: list[StaleEntry]
    sources: dict[str, SourceReport]
    items: list[dict[str, Any]]


class ImportReply(TypedDict):
    status: Literal["imported"]
    source: str
    imported: int
    updated: int
    skipped: int
    duplicates: int
    stale_promoted: list[StaleCopy]
    items: list[dict[str, Any]]
    next_step: NotRequired[str]


@tool("write", idempotent=True)
def distill(call: Call) -> DistillReply:
    """Call after finishing work. Turns done agentsync claims and context-keeper entries into local items, and follows
    their edits. Check the shared items in `verification_prompt` and `stale_promoted`."""
    from cambium.sources import distilling, verification

    call.read()
    notes = Notes()
    result = distilling.distill(call, notes)
    call.warn(*(f"{name} was skipped. {error}" for name, error in result.unavailable.items()), *notes.lines)
    tallies = result.tallies.values()
    added = [item for tally in tallies for _, item in tally.added]
    finished = [claim for claim in result.new_claims if claim.done]
    to_check = verification.due_for_a_check(call, finished, {item.id for item in added})
    resynced = sum(len(tally.followed) for tally in tallies)
    if added or resynced:
        _embed_in_background(call)
    return {
        "status": "distilled_with_warnings" if call.warnings else "distilled",
        "new_items": len(added),
        "released_captured": sum(claim.ended for claim in result.new_claims),
        "resynced": resynced,
        "stale_promoted": [copy for tally in tallies for copy in tally.stale],
        "verification_prompt": [stale_entry(held) for held in to_check],
        "sources": {name: _source_report(result, name) for name in ("agentsync", "context_keeper")},
        "items": _first(added),
    }


@tool("host", idempotent=True)
def import_memory(
    call: Call,
    source: Annotated[str, Field(description="json (also JSON Lines), markdown or csv")],
    path: Annotated[str, Field(description="A file, or for markdown a folder")],
) -> ImportReply:
    """Import an export, notes or an FAQ sheet as local items. The file is only read. Importing it again adds no
    duplicates and follows its edits. Returns counts and the first items."""
    from cambium.sources import importing
    from cambium.sources.identity import project_identity
    from cambium.sources.ingest import Ingest

    space, notes, source = call.space, Notes(), source.strip().lower()
    worktree = space.clone.worktree if space.clone else None
    batch = importing.read(source, _located(path, worktree), worktree, call.agent, notes, call.progress)
    call.read()  # a teammate may have promoted these records
    identity = project_identity(space)
    tally = space.local.apply(lambda draft: Ingest(call, draft, batch, identity, notes).run())
    call.warn(*notes.lines)
    if not (batch.records or notes.skipped):
        call.warn(f"{path} holds nothing to import.")
    reply = ImportReply(
        status="imported",
        source=source,
        imported=len(tally.added),
        updated=len(tally.followed),
        skipped=notes.skipped,
        duplicates=tally.duplicates,
        stale_promoted=tally.stale[:_MOST_SHOWN],
        items=_first([item for _, item in tally.added]),
    )
    if len(tally.stale) > _MOST_SHOWN:
        call.warn(f"{len(tally.stale):,} promoted copies are out of date; the first {_MOST_SHOWN} are shown.")
    changed = len(tally.added) + len(tally.followed)
    if changed and not _embed_in_background(call) and changed >= _LARGE_IMPORT:
        reply["next_step"] = "Run `cambium reindex` to embed the new items; until then recall may use keywords only."
    return reply


def _located(path: str, worktree: Path | None) -> Path:
    """A server's working folder is anyone's guess, so a relative path may also start at the project."""
    if not path.strip() or "\0" in path:
        raise CambiumError("The path is blank or holds a null character. Name the file to import.")
    try:
        given = Path(path).expanduser()
        if worktree and not given.exists() and (worktree / given).exists():
            given = worktree / given
        return given.resolve()
    except (RuntimeError, OSError) as error:
        raise CambiumError(f"The path cannot be followed: {str(error)[:300]}. Check it.") from error


def _source_report(result: "Distilled", name: str) -> SourceReport:
    if error := result.unavailable.get(name):
        return SourceReport(status="skipped", reason=error.reason, fix=error.fix)
    records, new_items = len(result.batches[name].records), len(result.tallies[name].added)
    return SourceReport(status="read", place=result.places[name], records=records, new_items=new_items)


def _first(items: list[Item]) -> list[dict[str, Any]]:
    return [shown(item.without("tracking"), "local") for item in items[:_MOST_SHOWN]]


def _embed_in_background(call: Call) -> bool:
    """Only in a server: a command would load the model just to exit."""
    if call.session.serving:
        call.space.background.start("index-imported", lambda: call.space.search.warm_up())
    return call.session.serving
