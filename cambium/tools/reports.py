"""These tools report on what is stored: what is stale, what to know first, and all of it as Markdown."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import Field

from cambium.base import clock
from cambium.base.errors import CambiumError
from cambium.base.text import one_line
from cambium.following.catalog import view_of
from cambium.notes import lifecycle, markdown
from cambium.notes.items import Scope, ScopedItem
from cambium.notes.snapshot import Draft
from cambium.notes.versions import version
from cambium.recall import postfilter
from cambium.runtime.call import Call
from cambium.tools.registry import tool
from cambium.tools.shapes import Proposed, proposed

_PRIMER_CHARACTERS = 300
_MOST_PRIMED = 50
_PREMISES = 3


class StaleEntry(TypedDict):
    id: str
    version: str
    scope: Scope
    project: str
    kind: str
    content: str
    last_verified: str | None
    never_verified: bool
    days_since_verified: int | None
    due: bool
    valid_while: str
    may_be_stale: NotRequired[str]


class StaleReply(TypedDict):
    count: int
    never_verified: int
    entries: list[StaleEntry]


class Known(TypedDict):
    id: str
    version: str
    scope: Scope
    kind: str
    content: str
    recalls: int


class Assumption(TypedDict):
    id: str
    version: str
    content: str
    valid_while: str
    last_verified: str | None


class PrimerReply(TypedDict):
    project: str
    known_items: int
    followed: NotRequired[dict[str, int]]  # how many sections and commits recall searches too, by source
    known: list[Known]
    check_assumptions: list[Assumption]
    note: NotRequired[str]


class ExportReply(Proposed):
    status: Literal["published", "rendered"]
    published: bool
    markdown: str
    detail: str


@tool("read", idempotent=True)
def stale_report(
    call: Call,
    project: Annotated[str, Field(description="Only items from this project")] = "",
    older_than_days: Annotated[int, Field(ge=0, description="Leave out items verified more recently")] = 0,
) -> StaleReply:
    """List items that are due for a check: any whose files were deleted or rewritten, then team and org items, never
    verified first. Follow up with verify_entry or deprecate. Changes nothing."""
    catalog = call.read()
    reasons = call.space.anchored.stale(catalog)
    held = [entry for entry in catalog.active() if entry.scope != "local" or entry.item.id in reasons]
    held.sort(key=lambda entry: (entry.item.id not in reasons, lifecycle.staleness(entry.item)))
    wanted = project.strip().casefold()
    entries = [stale_entry(entry) for entry in held if wanted in ("", entry.item.project.casefold())]
    for entry in entries:
        if entry["id"] in reasons:
            entry["may_be_stale"] = reasons[entry["id"]]
    entries = [
        entry
        for entry in entries
        if entry["id"] in reasons or (days := entry["days_since_verified"]) is None or days >= older_than_days
    ]
    never = sum(entry["never_verified"] for entry in entries)
    return {"count": len(entries), "never_verified": never, "entries": entries}


@tool("read", idempotent=True)
def session_primer(call: Call, limit: Annotated[int, Field(description="How many items, up to 50")] = 8) -> PrimerReply:
    """Call once at the start of a session: the most used knowledge, and the premises most in need of a check.
    Changes and counts nothing."""
    catalog = call.read()
    held = postfilter.once(filter(may_show_unasked(call), catalog.active()))
    premised = sorted((item for _, item in held if item.valid_while), key=lifecycle.staleness)
    reply: PrimerReply = {
        "project": call.space.project,
        "known_items": len(held),
        "known": [
            Known(
                id=item.id,
                version=version(item),
                scope=scope,
                kind=item.kind,
                content=one_line(item.content, _PRIMER_CHARACTERS),
                recalls=item.trust.recalls,
            )
            for scope, item in sorted(held, key=lifecycle.most_used_first)[: max(1, min(limit, _MOST_PRIMED))]
        ],
        "check_assumptions": [
            Assumption(
                id=item.id,
                version=version(item),
                content=one_line(item.content, _PRIMER_CHARACTERS),
                valid_while=one_line(item.valid_while, _PRIMER_CHARACTERS),
                last_verified=item.last_verified,
            )
            for item in premised[:_PREMISES]
        ],
    }
    postfilter.warn_of_disputes(call, [row["id"] for row in reply["known"]])
    if followed := {name: len(source.items) for name, source in view_of(catalog).snapshots.items() if source.items}:
        reply["followed"] = followed
    if not held:
        docs = ", but recall searches what this repository follows" if followed else ""
        reply["note"] = f"No notes are stored yet{docs}. Capture what you learn, so that the next session has it."
    return reply


def may_show_unasked(call: Call) -> Callable[[ScopedItem], bool]:
    """Return the test for what may be put before an agent that did not ask for it.

    A need is no knowledge, and a read-only token can write one. What a remote has dropped may be a purged secret.
    """
    dropped: set[str] = set()
    for store in call.space.shared.values():
        with suppress(CambiumError):  # a repository that cannot be read serves nothing
            dropped.update(loss.items if (loss := store.loss(store.branch.remote_state())) else ())
    return lambda held: held.item.type != "need" and held.item.id not in dropped


@tool("write", idempotent=True, pushes=True)
def export_markdown(
    call: Call,
    scope: Annotated[Literal["org", "team", "local", "all"], Field(description="Only org is published")] = "org",
) -> ExportReply:
    """Render knowledge as Markdown for people to read. For org it also publishes KNOWLEDGE.md in the org repo."""
    space = call.space
    if scope != "org":
        catalog = call.read()
        scopes = list(space.stores) if scope == "all" else [scope]
        text = markdown.render({name: [item for _, item in catalog.active(name)] for name in scopes})
        return {"status": "rendered", "published": False, "markdown": text, "detail": "Only org scope is published."}
    if "org" not in space.shared:
        raise CambiumError('The org scope is not configured. Call setup with org_repo, or export scope="all".')

    def render(draft: Draft) -> str:
        return markdown.render({"org": draft.base.items.values()})

    org, message = space.shared["org"], f"Render {markdown.FILE_NAME}"
    text, proposal = org.write(render, message, call.warn, rewrite=True)
    published = org.branch.remote_state().has_remote and proposal is None
    status: Literal["published", "rendered"] = "published" if published else "rendered"
    where = "is on the org's remote" if published else "waits in a pull request" if proposal else "is in the org clone"
    detail = f"{markdown.FILE_NAME} {where}."
    return {"status": status, "published": published, "markdown": text, "detail": detail, **proposed(proposal)}


def stale_entry(held: ScopedItem) -> StaleEntry:
    scope, item = held
    verified = clock.parse(lifecycle.checked_at(item))
    return StaleEntry(
        id=item.id,
        version=version(item),
        scope=scope,
        project=item.project,
        kind=item.kind,
        content=item.content,
        last_verified=item.last_verified,
        never_verified=verified is None,
        days_since_verified=max(0, (datetime.now(UTC) - verified).days) if verified else None,
        due=lifecycle.is_due(item),
        valid_while=item.valid_while,
    )
