"""distill and import_memory: knowledge from work that already happened."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field

from cambium.base.errors import CambiumError
from cambium.base.text import split_tags
from cambium.importers.record import Problems
from cambium.importers.tracking import StaleCopy
from cambium.notes.items import Item
from cambium.runtime.call import Call
from cambium.tools.registry import tool
from cambium.tools.reports import StaleEntry, stale_entry
from cambium.tools.shapes import AskList, TagList, shown

if TYPE_CHECKING:
    from cambium.importers.distilling import Distilled

_MOST_SHOWN = 20
_MOST_CAUSES = 5
_LARGE_IMPORT = 200  # items; the next recall embeds fewer than this by itself


class SourceReport(TypedDict):
    status: Literal["read", "skipped"]
    reason: NotRequired[str]
    fix: NotRequired[str]
    place: NotRequired[str]
    records: NotRequired[int]
    new_items: NotRequired[int]
    imported: int  # cambium-mcp's name for `new_items`
    board_repo: NotRequired[str]


class Resynced(TypedDict):
    id: str
    ref: str
    source_status: str


class DistillReply(TypedDict):
    status: Literal["distilled", "distilled_with_warnings"]
    new_items: int
    released_captured: int
    resynced: int
    resynced_items: list[Resynced]
    stale_promoted: list[StaleCopy]
    verification_prompt: list[StaleEntry]
    sources: dict[str, SourceReport]
    items: list[dict[str, Any]]


class ImportReply(TypedDict):
    status: Literal["imported"]
    source: str
    scope: Literal["local"]
    imported: int
    updated: int
    skipped: int
    duplicates: int
    excluded: NotRequired[int]
    stale_promoted: list[StaleCopy]
    items: list[dict[str, Any]]
    next_step: NotRequired[str]


@tool("write", idempotent=True)
def distill(call: Call) -> DistillReply:
    """Call after finishing work. Turns done agentsync claims and context-keeper entries into local items, and follows
    their edits. Check the shared items in `verification_prompt` and `stale_promoted`."""
    from cambium.importers import distilling, verification

    call.read()
    problems = Problems()
    result = distilling.distill(call, problems)
    call.warn(*(f"{name} was skipped. {error}" for name, error in result.unavailable.items()), *problems.lines)
    ingested = result.ingested.values()
    added = [item for one in ingested for _, item in one.added]
    finished = [claim for claim in result.new_claims if claim.done]
    to_check = verification.due_for_a_check(call, finished, {item.id for item in added})
    resynced = [item for one in ingested for item in one.followed]
    if added or resynced:
        _embed_in_background(call)
    return {
        "status": "distilled_with_warnings" if call.warnings else "distilled",
        "new_items": len(added),
        "released_captured": sum(claim.ended for claim in result.new_claims),
        "resynced": len(resynced),
        "resynced_items": [
            Resynced(id=item.id, ref=item.source_ref, source_status=_source_status(item))
            for item in resynced[:_MOST_SHOWN]
        ],
        "stale_promoted": [copy for one in ingested for copy in one.stale],
        "verification_prompt": [stale_entry(held) for held in to_check],
        "sources": {name: _source_report(result, name) for name in ("agentsync", "context_keeper")},
        "items": _first(added),
    }


@tool("host", idempotent=True)
def import_memory(
    call: Call,
    source: Annotated[str, Field(description="json (also JSON Lines), markdown or csv")],
    path: Annotated[str, Field(description="A file, or for markdown a folder")],
    tags: Annotated[TagList, Field(description="Added to each item")] = "",
    exclude: Annotated[AskList, Field(description="Paths to leave out, as in .gitignore")] = (),
) -> ImportReply:
    """Import an export, notes or an FAQ sheet as local items. The file is only read. Importing it again adds no
    duplicates and follows its edits. Returns counts and the first items."""
    from cambium.importers import importing
    from cambium.importers.ingest import Ingest, Ingested, project_identity

    space, problems, source = call.space, Problems(), source.strip().lower()
    worktree = space.clone.worktree if space.clone else None
    result = Ingested()
    with importing.collector_paused():
        batch = importing.read(call, source, _located(path, worktree), split_tags(tags), exclude, problems)
        if batch.records or batch.whole_files:  # a page that was emptied withdraws its sections
            call.read()  # a teammate may have promoted these records
            identity = project_identity(space)
            result = space.local.apply(lambda draft: Ingest(call, draft, batch, identity, problems).run())
    if not (result.added or result.followed or result.duplicates or result.stale):
        raise _nothing_read(path, problems)
    call.warn(*problems.lines)
    reply = ImportReply(
        status="imported",
        source=source,
        scope="local",
        imported=len(result.added),
        updated=len(result.followed),
        skipped=problems.skipped,
        duplicates=result.duplicates,
        stale_promoted=result.stale[:_MOST_SHOWN],
        items=_first([item for _, item in result.added]),
    )
    if exclude:
        reply["excluded"] = batch.excluded
    if len(result.stale) > _MOST_SHOWN:
        call.warn(f"{len(result.stale):,} promoted copies are out of date; the first {_MOST_SHOWN} are shown.")
    changed = len(result.added) + len(result.followed)
    if changed and not _embed_in_background(call) and changed >= _LARGE_IMPORT:
        reply["next_step"] = "Run `cambium reindex` to embed the new items; until then recall may use keywords only."
    return reply


def _nothing_read(path: str, problems: Problems) -> CambiumError:
    if not problems.skipped:
        return CambiumError(f"{path} holds nothing to import. Check the path and the adapter.")
    causes = " ".join(problems.lines[:_MOST_CAUSES])
    return CambiumError(f"{path} holds nothing to import ({problems.skipped:,} skipped). {causes}")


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
        return SourceReport(status="skipped", reason=error.reason, fix=error.fix, imported=0)
    records, new_items = len(result.batches[name].records), len(result.ingested[name].added)
    report = SourceReport(
        status="read", place=result.places[name], records=records, new_items=new_items, imported=new_items
    )
    if name == "agentsync":
        report["board_repo"] = result.board_repo
    return report


def _source_status(item: Item) -> str:
    return "superseded" if item.superseded_by and not item.active else item.status


def _first(items: list[Item]) -> list[dict[str, Any]]:
    return [shown(item.without("tracking"), "local") for item in items[:_MOST_SHOWN]]


def _embed_in_background(call: Call) -> bool:
    """Only in a server: a command would load the model just to exit."""
    if call.session.serving:
        call.space.background.start("index-imported", lambda: call.space.search.warm_up())
    return call.session.serving
