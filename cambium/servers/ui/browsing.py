"""This gathers what the overview, the list of items and an item's page show. None of them counts a recall."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.following import attachments, reporting
from cambium.following.catalog import followed_warnings, searched, view_of
from cambium.following.followed import has_followed_form, is_followed
from cambium.notes import undoing
from cambium.notes.items import SCOPES, Item, Scope, ScopedItem
from cambium.runtime.call import Call
from cambium.runtime.workspace import Workspace
from cambium.servers.ui.fields import LABELS, as_text
from cambium.servers.ui.item_state import UNREVIEWED
from cambium.stores import kept_back
from cambium.stores.catalog import Catalog
from cambium.tools import reports
from cambium.tools.review import ReviewReply, review_promotions
from cambium.writing import editing
from cambium_index.keywords import analysis

Query = Mapping[str, str]
Context = dict[str, Any]

_MOST_RECALLED = 5
_ORDERS: dict[str, Callable[[Item], float]] = {
    "newest": lambda item: -clock.seconds(item.created_at),
    "oldest": lambda item: clock.seconds(item.created_at) or math.inf,
    "most recalled": lambda item: -item.trust.recalls,
}
T = TypeVar("T")

PAGE_SIZE = 25
_WAIT_SECONDS = 1.5


class ScopeCopy(NamedTuple):
    """This is the state of this clone's copy of one scope."""

    scope: Scope
    synced_at: float | None  # None if it has no remote, or was never fetched
    loss: str  # the warning, if its branch was deleted or rewound
    error: str  # why the last fetch failed


def catch_up(space: Workspace) -> None:
    """People pause between pages, so a fetch that has fallen due gets a moment to finish."""
    if space.settings.sync_seconds and not any(copy.error for copy in scope_copies(space)):
        for fetch in space.syncer.start_due():
            fetch.join(max(0.0, fetch.began + _WAIT_SECONDS - time.monotonic()))


def scope_copies(space: Workspace) -> list[ScopeCopy]:
    found = []
    for scope, store in space.shared.items():
        with suppress(CambiumError):  # the snapshot reports a repository that cannot be read
            seen = store.branch.remote_state()
            synced_at = seen.synced_at if seen.has_remote else None
            found.append(ScopeCopy(scope, synced_at, store.loss_warning(seen), seen.error or ""))
    return found


def sync_age(held: list[ScopeCopy]) -> str:
    """Return the age of the oldest copy in words, or nothing if none was ever fetched."""
    times = [copy.synced_at for copy in held if copy.synced_at]
    return clock.describe_age(time.time() - min(times)) if times else ""


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: Sequence[T]
    number: int
    last: int
    start: int  # how many rows come before this page
    total: int


def paged(rows: Sequence[T], asked: str) -> Page[T]:
    """A number out of range gives the nearest page, since acting on a list shortens it."""
    last = max(1, -(-len(rows) // PAGE_SIZE))
    try:
        number = max(1, min(int(asked), last))
    except ValueError:
        number = 1
    start = (number - 1) * PAGE_SIZE
    return Page(rows[start : start + PAGE_SIZE], number, last, start, len(rows))


class Step(NamedTuple):
    """This is one change to an item."""

    verb: str
    entry: dict[str, Any]
    former: dict[str, str]  # what it replaced, by field
    undo: int | None  # the entry to give to `undo`, if that would change the item


def history_steps(item: Item) -> list[Step]:
    """Return the changes, newest first."""
    found = [_step(item, number, entry) for number, entry in enumerate(item.history, 1)]
    if item.example:
        at = item.generalized_at
        place = sum(clock.seconds(as_text(entry.get("replaced_at"))) <= clock.seconds(at) for entry in item.history)
        undo = 0 if _is_generalizing_next_to_undo(item) else None
        found.insert(place, Step("Generalized", {"replaced_at": at}, {"content": item.example}, undo))
    return found[::-1]


def _step(item: Item, number: int, entry: dict[str, Any]) -> Step:
    named = entry.get("fields")
    if not isinstance(named, list):  # written when only the body had a history
        named = [name for name in ("content", "why") if entry.get(name) or getattr(item, name)]
    if "status" in named:
        return Step("Restored", entry, {}, None)
    former = {name: as_text(entry[name], name) for name in LABELS if name in named and name in entry}
    differs = any(text != as_text(getattr(item, name, None), name) for name, text in former.items())
    if "content" not in entry:
        former = former or {"content": as_text(entry)}
    verb = "Undone" if "undoes" in entry else "Replaced"
    return Step(verb, entry, former, number if differs and item.active else None)


def _is_generalizing_next_to_undo(item: Item) -> bool:
    """It has no entry to name, so it can be undone only in its turn."""
    with suppress(CambiumError):
        return item.active and not undoing.reverted(item, "", clock.now(), 0, "").example
    return False


class ScopeTotals(NamedTuple):
    """This is one row of the overview's chart."""

    scope: Scope
    held: int
    recalled: int  # items recalled at least once
    recalls: int


def chosen(query: Query, name: str, *choices: str) -> str:
    """The first choice is the default."""
    return query[name] if query.get(name) in choices else choices[0]


def ready_for_org(review: ReviewReply) -> list[str]:
    """The report also lists those that would pass only with other wording."""
    tied = {row["id"] for row in review["org_needs_generalization"]}
    return [row["id"] for row in review["eligible_for_org"] if row["id"] not in tied]


def due_for_a_check(entries: list[reports.StaleEntry]) -> list[reports.StaleEntry]:
    return [entry for entry in entries if "may_be_stale" in entry or (entry["valid_while"] and entry["due"])]


def overview(call: Call, query: Query) -> Context:
    catalog = call.read()
    held, followed = catalog.active(), view_of(catalog)
    totals = []
    for scope in SCOPES:
        recalls = [entry.item.trust.recalls for entry in held if entry.scope == scope]
        totals.append(ScopeTotals(scope, len(recalls), sum(count > 0 for count in recalls), sum(recalls)))
    recalled = [entry for entry in held if entry.item.trust.recalls > 0]
    review = review_promotions(call)
    unfetched = any(copy.error and not copy.synced_at for copy in scope_copies(call.space))
    return {
        "totals": totals,
        "unreadable": unfetched or any(snapshot.damage or snapshot.warnings for snapshot in catalog.snapshots.values()),
        "has_retired": not held and any(entry.item.status == "deprecated" for entry in catalog),
        "followed": reporting.in_words(followed)
        if any(snapshot.items for snapshot in followed.snapshots.values())
        else "",
        "review": review,
        "unreviewed": sum(entry.item.status == UNREVIEWED for entry in catalog),
        "ready_for_org": len(ready_for_org(review)),
        "premises": len(due_for_a_check(reports.stale_report(call)["entries"])),
        "most_recalled": sorted(recalled, key=lambda entry: (-entry.item.trust.recalls, entry.item.id))[
            :_MOST_RECALLED
        ],
    }


def items(call: Call, query: Query) -> Context:
    catalog = call.read()
    call.warn(*followed_warnings(catalog))
    status = chosen(query, "status", "active", "deprecated")
    retired = (held for held in catalog if held.item.status not in ("active", attachments.STATUS, UNREVIEWED))
    listed = searched(catalog) if status == "active" else list(retired)
    filters = {
        "scope": chosen(query, "scope", "all", *SCOPES),
        "status": status,
        "order": chosen(query, "order", *_ORDERS),
        **{name: query.get(name, "") for name in ("kind", "project", "file")},
    }
    choices = {
        name: sorted({filters[name], *(getattr(held.item, name) for held in listed)} - {""})
        for name in ("kind", "project")
    }
    listed = [held for held in listed if filters["scope"] in ("all", held.scope)]
    for name in choices:
        listed = [held for held in listed if filters[name] in ("", getattr(held.item, name))]
    if file := filters["file"].strip().removeprefix("./").strip("/").casefold():
        listed = [held for held in listed if any(file in path.casefold() for path in _paths(call, catalog, held))]
    listed.sort(key=lambda held: (_ORDERS[filters["order"]](held.item), *_place(held.item), held.item.id))
    page = paged(listed, query.get("page", ""))
    cited = [catalog.get(held.item.id) or held for held in page.rows]
    return {"filters": filters, "choices": choices, "orders": list(_ORDERS), "page": replace(page, rows=cited)}


def item(call: Call, query: Query) -> Context:
    catalog, item_id = call.read(), query.get("id", "")
    try:
        held = catalog.get(item_id) or editing.locate(call.space, item_id)
    except CambiumError:
        if has_followed_form(item_id.rpartition(":")[2]):
            cause = "This section or commit is no longer followed. Its page may have been changed, moved or deleted"
        else:
            cause = "No item has this id. It may be in a teammate's local scope"
        raise Refusal("not_found", f"{cause}; try a search for its words.") from None
    also_in = [copy.scope for copy in catalog.copies(held.item.id) if copy.scope != held.scope]
    kept = kept_back.of(catalog.snapshots, held.item.id)
    # A restoration is in the shared history too. What stays here cannot be undone, as that would share it.
    kept_steps = (_step(held.item, 0, entry) for entry in reversed(kept.history if kept else []))
    return {
        "held": held,
        "terms": set(analysis.terms(query.get("q", ""))),
        "also_in": also_in,
        "kept_here": kept,
        "steps": history_steps(held.item),
        "kept_steps": [step._replace(undo=None) for step in kept_steps if step.verb != "Restored"],
    }


def _paths(call: Call, catalog: Catalog, held: ScopedItem) -> list[str]:
    source = held.item.source
    changed = source.get("files") if is_followed(held.item) else call.space.anchored.files_now(catalog, held)
    return [str(source.get("path") or ""), *(changed or ())]


def _place(item: Item) -> tuple[str, str, int]:
    """Sections of one date are listed as they stand in their files."""
    return (item.project, item.source.get("path", ""), item.source.get("line", 0)) if is_followed(item) else ("", "", 0)
