"""status: what is configured, held and degraded."""

import time
from collections import Counter
from typing import Any, NotRequired, TypedDict

from cambium.following import attachments, reporting
from cambium.following.catalog import view_of
from cambium.notes.items import SCOPES, Scope
from cambium.runtime.call import Call
from cambium.runtime.session import Gap
from cambium.runtime.workspace import Workspace
from cambium.stores.catalog import Catalog
from cambium.tools.registry import tool
from cambium.version import __version__


class ScopeCounts(TypedDict):
    total: int
    by_type: dict[str, int]
    deprecated: int
    configured: bool


class SyncState(TypedDict):
    remote: str | None
    branch: str
    age_seconds: float | None
    error: str
    unpublished: bool
    uncounted_items: NotRequired[int]
    count_error: NotRequired[str]


class StatusReply(TypedDict):
    configured: bool
    version: str
    me: str | None
    project: str | None
    config_source: dict[str, str]
    gaps: list[Gap]
    needs_setup: NotRequired[bool]
    next_step: NotRequired[str]
    projects: NotRequired[list[str]]
    scopes: NotRequired[dict[Scope, ScopeCounts]]
    imported: NotRequired[dict[str, int]]
    following: NotRequired[reporting.Summary]
    substrates: NotRequired[dict[str, Any]]
    index: NotRequired[dict[str, object]]
    sync: NotRequired[dict[Scope, SyncState]]


@tool("read", idempotent=True, needs_setup=False)
def status(call: Call) -> StatusReply:
    """Show what is configured, what each scope holds, the state of the index and the remotes, and how to fix what is
    missing. Changes nothing."""
    state = call.session.state()
    reply = StatusReply(
        configured=state.space is not None,
        version=__version__,
        me=call.acting_as or state.agent or None,
        project=state.space.project if state.space else None,
        config_source=state.configuration.sources if state.configuration else {},
        gaps=list(state.gaps),
    )
    if state.space is None:
        reply["needs_setup"] = True
        reply["next_step"] = state.gaps[0]["fix"]
        return reply
    from cambium.importers.substrates import imported_counts, substrates

    try:
        reply["substrates"] = substrates(state.space, call.session)
        catalog = call.read(searchable=True)
        if len(projects := state.space.projects) > 1:
            reply["projects"] = projects
        reply["scopes"] = {scope: _counts(catalog, scope) for scope in SCOPES}
        reply["imported"] = imported_counts(catalog, state.space.project)
        if (view := view_of(catalog)).is_on:
            reply["following"] = reporting.summary(view)
            call.warn(*reporting.advice(view))
        reply["sync"] = sync_states(state.space)
        reply["index"], advice = state.space.search.engine.status()
        call.warn(*advice)
    except Exception as error:  # status is what people call when all else has failed
        call.warn(f"Part of the status is missing: {error}")
    return reply


def sync_states(space: Workspace) -> dict[Scope, SyncState]:
    states: dict[Scope, SyncState] = {}
    for scope, store in space.shared.items():
        seen = store.branch.remote_state()
        states[scope] = SyncState(
            remote=store.branch.remote if seen.has_remote else None,
            branch=seen.branch,
            age_seconds=round(time.time() - seen.synced_at, 1) if seen.synced_at else None,
            error=seen.error,
            unpublished=seen.unpublished,
        )
    if "team" in states:
        states["team"]["uncounted_items"] = space.upkeep.owed("team")
        states["team"]["count_error"] = space.upkeep.count_fault
    return states


def _counts(catalog: Catalog, scope: Scope) -> ScopeCounts:
    items = [item for item in catalog.facets_in(scope) if item.status != attachments.STATUS]
    return ScopeCounts(
        total=len(items),
        by_type=dict(Counter(item.type for item in items)),
        deprecated=sum(not item.active for item in items),
        configured=scope in catalog.snapshots,
    )
