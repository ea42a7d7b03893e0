"""An attachment holds the asks and tags of a followed section or commit, in the team store or the local one.

Each is an item with the status "attached", which every release keeps and merges, and none serves.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from typing import Any

from cambium.base import clock, limits
from cambium.base.errors import CambiumError, Refusal
from cambium.base.text import digest
from cambium.following.anchors import files_of
from cambium.following.catalog import view_of
from cambium.following.followed import View
from cambium.following.overlay import with_attachment
from cambium.notes.asks import generated_asks
from cambium.notes.entries import Facet
from cambium.notes.items import ATTACHED, Item
from cambium.notes.secret_check import private_parts
from cambium.notes.snapshot import Change, Draft, Warn
from cambium.stores import kept_back
from cambium.stores.gate import not_written, refuse_private, unfit_asks
from cambium.stores.scopes import Scopes

STATUS = ATTACHED
SHARE = "share_generated"  # on a local attachment whose generated asks only wait for their page; else they stay
_FROM_GIT = ("content", "why", "example", "valid_while", "status", "last_verified", "trust", "pending_successors")

Rule = Callable[[Item], Item]


def read_only(item: Item) -> CambiumError:
    """Return the error that says what to do instead of changing a section or a commit."""
    if path := item.source.get("path"):
        return CambiumError(
            f"{item.id} is a section of {path}, which is followed from git. Edit {path} at line "
            f"{item.source['line']} and commit, or exclude the file in cambium.toml. Only asks and tags can be added."
        )
    return CambiumError(
        f"{item.id} is the message of commit {item.source_ref}, which is followed from git. "
        "Capture a note to correct it or to build on it. Only asks and tags can be added."
    )


def edit(space: Scopes, item: Item, rule: Rule, warn: Warn) -> Item:
    """Apply a rule to the asks and tags of a section or a commit. What cannot be shared now stays in this clone."""
    if not item.active:
        raise read_only(item)
    edited = rule(item)
    if files_of(edited) or any(getattr(item, name) != getattr(edited, name) for name in _FROM_GIT):
        raise read_only(item)
    asks, tags = ([new for new in getattr(edited, name) if new not in getattr(item, name)] for name in ("asks", "tags"))
    refuse_private(Item(id=item.id, content="", asks=asks, tags=tags))
    remove(space, item.id, set(item.asks) - set(edited.asks), set(item.tags) - set(edited.tags), warn)
    if (asks or tags) and (reason := add(space, item, asks, tags, warn)):
        warn(f"The change to {item.id} works in this clone, but stays here, because {reason}.")
    return view_of(space.catalog()).get(item.id) or item


def add(space: Scopes, item: Item, asks: list[str], tags: list[str], warn: Warn) -> str:
    """Attach asks and tags. Return why some stay in this clone, or "" if the team has them all."""
    stub = new_stub(view_of(space.catalog()), item, space.agent, asks=asks, tags=tags)
    try:
        return attach(space, {item.id: stub}, warn)
    except CambiumError as error:
        kept_back.keep(space.shared["team"].gate.local, [stub])
        return not_written("team", error)


def attach(space: Scopes, stubs: Mapping[str, Item], warn: Warn) -> str:
    """Share in one write what may leave of these attachments, and keep the rest. Return why that stays, if any does."""
    view, published = view_of(space.catalog()), space.published(stubs)
    parts = {item_id: _shareable(space, view, item_id, stubs[item_id]) for item_id in stubs if item_id in published}
    leaving = {item_id: part for item_id, (part, _) in parts.items() if part}
    _share(space, view, leaving, warn)
    rest = (_beyond(stub, leaving.get(item_id)) for item_id, stub in stubs.items())
    if staying := [stub for stub in rest if not kept_back.is_empty(stub)]:
        kept_back.keep(space.shared["team"].gate.local, staying)
    if len(published) < len(stubs):
        return "the remote does not have this text yet; it is shared once that is pushed"
    return next((reason for _, reasons in parts.values() for reason in reasons.values()), "")


def remove(space: Scopes, item_id: str, asks: Collection[str], tags: Collection[str], warn: Warn) -> None:
    """Take asks and tags off a section or a commit, here and for the team."""
    catalog = space.catalog()
    stub_ids = _stub_ids(view_of(catalog), item_id)

    def change(draft: Draft) -> None:
        for stub_id in stub_ids:
            kept_back.take_out(draft, stub_id, asks, tags)

    for scope in ("local", "team"):
        stubs = filter(None, map(catalog.snapshots[scope].items.get, stub_ids))
        if any(set(stub.asks).intersection(asks) or set(stub.tags).intersection(tags) for stub in stubs):
            space.stores[scope].write(change, "Take back asks or tags", warn)


def promote(space: Scopes, item: Item, warn: Warn, *, to_team: bool, dry_run: bool) -> list[Item]:
    """Share now what waits in this clone for a section or a commit, and return the attachments as they leave."""
    if not (to_team and (due := waiting(space, [item.id]))):
        is_pushed = item.id in space.published([item.id])
        cause = "so the team has it" if is_pushed else "and reaches the team, with its asks, when it is pushed"
        raise Refusal(
            "not_eligible", f"{item.id} is followed from git, {cause}. To go further, capture its rule as a note."
        )
    if dry_run:
        return list(space.shared["team"].preview(_adding(view_of(space.catalog()), due), warn).values())
    share(space, due, warn)
    return list(due.values())


def waiting(space: Scopes, item_ids: Collection[str] | None = None) -> dict[str, Item]:
    """Return what this clone has attached and may share by now, for these sections and commits or for all."""
    catalog = space.catalog()
    kept = {stub.id: stub for stub in catalog.snapshots["local"].where(_may_wait)}
    if not kept or "team" not in space.shared:
        return {}
    view, found = view_of(catalog), {}
    for item_id in view.overlay.other_keys.get("attached", {}) if item_ids is None else item_ids:
        if stubs := _by_age(map(kept.get, _stub_ids(view, item_id))):
            found[item_id] = reduce(kept_back.joined, stubs)
    parts = {item_id: _shareable(space, view, item_id, found[item_id])[0] for item_id in space.published(found)}
    return {item_id: part for item_id, part in parts.items() if part}


def share(space: Scopes, due: Mapping[str, Item], warn: Warn) -> None:
    """Move what `waiting` returned from this clone to the team."""
    view = view_of(space.catalog())

    def forget(draft: Draft) -> None:
        for item_id, sent in due.items():
            for stub in _by_age(map(draft.get, _stub_ids(view, item_id))):
                if kept_back.is_empty(rest := _beyond(stub, sent)):
                    draft.remove(stub.id)
                else:
                    draft.put(rest)

    if due:
        _share(space, view, due, warn)
        space.local.apply(forget)


def new_stub(view: View, item: Item, agent: str, **fields: Any) -> Item:
    """Return an attachment for the present text of a section or a commit. It holds none of that text."""
    address, at = view.finder.address(item), clock.now()
    return Item(
        id=f"a-{digest(item.id, address.get('text', ''))}",
        content=f"Asks and tags for {item.id}, in {item.source.get('path') or f'commit {item.source_ref}'}",
        kind="attachment",
        status=STATUS,
        scope="team",
        project=item.project,
        created_by=agent,
        created_at=at,
        updated_at=at,
    ).changed(attached_to=address, **fields)


def _may_wait(facet: Facet) -> bool:
    return (
        facet.status == STATUS
        and "attached_to" in facet.fields
        and not {"asks", "tags", SHARE}.isdisjoint(facet.fields)
    )


def _shareable(space: Scopes, view: View, item_id: str, stub: Item) -> tuple[Item | None, dict[str, str]]:
    """Return the part of an attachment that may leave, if there is one, and why each other ask must stay."""
    if (item := view.original(item_id)) is None:
        return None, {}
    in_team = _by_age(map(space.shared["team"].snapshot().items.get, _stub_ids(view, item_id)))
    had = {ask for shared in in_team for ask in shared.asks}
    unfit = unfit_asks([ask for ask in stub.asks if ask not in had], limits.ASKS - len(had))
    # The address is made afresh, and generated asks must be current: an earlier text may never have been pushed.
    part = new_stub(view, item, space.agent, asks=[ask for ask in stub.asks if ask not in unfit])
    part = part.changed(tags=[tag for tag in stub.tags if not private_parts(tag)])
    if stub.extra(SHARE, bool) and generated_asks(with_attachment(item, stub)):
        part = part.changed(generated_asks=stub.extra("generated_asks", dict))
    return None if kept_back.is_empty(part) else part, unfit


def _beyond(stub: Item, sent: Item | None) -> Item:
    if sent is None:
        return stub
    if stub.extra("generated_asks", dict) == sent.extra("generated_asks", dict):
        stub = stub.without("generated_asks", SHARE)
    asks, tags = [ask for ask in stub.asks if ask not in sent.asks], [tag for tag in stub.tags if tag not in sent.tags]
    return stub.changed(asks=asks, tags=tags)


def _share(space: Scopes, view: View, stubs: Mapping[str, Item], warn: Warn) -> None:
    if stubs:
        named = next(iter(stubs)) if len(stubs) == 1 else f"{len(stubs)} sections and commits"
        space.shared["team"].write(_adding(view, stubs), f"Attach asks or tags to {named}", warn)


def _adding(view: View, stubs: Mapping[str, Item]) -> Change[None]:
    """Return the change that leaves each section with one attachment, which has all that its earlier ones had."""

    def change(draft: Draft) -> None:
        for item_id, stub in stubs.items():
            earlier = _by_age(map(draft.get, {*_stub_ids(view, item_id), stub.id}))
            for former in earlier:
                if former.id != stub.id:
                    draft.remove(former.id)
            draft.put(reduce(kept_back.joined, [*earlier, stub]).changed(id=stub.id, content=stub.content))

    return change


def _stub_ids(view: View, item_id: str) -> list[str]:
    return list(view.overlay.other_keys.get("attached", {}).get(item_id, ()))


def _by_age(stubs: Iterable[Item | None]) -> list[Item]:
    standing = (stub for stub in stubs if stub and stub.status == STATUS)
    return sorted(standing, key=lambda stub: clock.seconds(stub.updated_at))
