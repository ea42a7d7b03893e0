"""Asks and tags for a section or a commit, kept in the ordinary stores.

Each is an item with the status "attached", which every release keeps and merges, and none serves.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from cambium.base import clock
from cambium.base.errors import CambiumError, Refusal
from cambium.following.anchors import files_of
from cambium.following.catalog import view_of
from cambium.following.followed import View
from cambium.following.overlay import ATTACHED, with_attachment
from cambium.notes.items import Item, Scope
from cambium.notes.snapshot import Draft, Warn
from cambium.stores.gate import refuse_private
from cambium.stores.scopes import Scopes

STATUS = ATTACHED
_FROM_GIT = ("content", "why", "example", "valid_while", "status", "last_verified", "trust", "pending_successors")

Rule = Callable[[Item], Item]


def read_only(item: Item) -> CambiumError:
    """The error that says what to do instead of changing it."""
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
    """Apply a rule for the team; or for this clone alone, if the team's branch cannot be written."""
    if not item.active:
        raise read_only(item)
    if (edited := rule(item)) != item:
        _refuse_changes(item, edited)
        try:
            attach(space, {item.id: rule}, "team", warn)
        except CambiumError as error:
            attach(space, {item.id: rule}, "local", warn)
            warn(f"The change is kept in this clone only; promote {item.id} to share it. {error}")
    return view_of(space.catalog()).get(item.id) or item


def promote(space: Scopes, item: Item, warn: Warn, *, to_team: bool, dry_run: bool) -> None:
    """Share what only this clone has attached to it. Refuses if there is nothing of the kind."""
    catalog = space.catalog()
    stub_ids = view_of(catalog).overlay.other_keys.get("attached", {}).get(item.id, ())
    if not (to_team and any(stub_id in catalog.snapshots["local"].items for stub_id in stub_ids)):
        raise Refusal(
            "not_eligible",
            f"{item.id} is followed from git, so the team has it. To go further, capture its rule as a note.",
        )
    if not dry_run:
        attach(space, {item.id: lambda same: same}, "team", warn)


def attach(space: Scopes, rules: Mapping[str, Rule], scope: Scope, warn: Warn) -> None:
    """One write for all of these sections and commits. A write to the team takes along what was local."""
    catalog = space.catalog()
    view, at = view_of(catalog), clock.now()
    attached: Mapping[str, list[str]] = view.overlay.other_keys.get("attached", {})
    stub_ids = {item_id: list(dict.fromkeys([*attached.get(item_id, ()), _stub_id(item_id)])) for item_id in rules}
    other = catalog.snapshots["local" if scope == "team" else "team"].items
    taken = [other[stub_id] for ids in stub_ids.values() for stub_id in ids if stub_id in other]

    def change(draft: Draft) -> None:
        for item_id, rule in rules.items():
            if (original := view.original(item_id)) is None:
                continue
            here, before = _standing(map(draft.get, stub_ids[item_id])), original
            stubs = here + _standing(map(other.get, stub_ids[item_id]))
            for stub in sorted(stubs, key=lambda stub: clock.seconds(stub.updated_at)):
                before = with_attachment(before, stub)
            stub = _stub(view, original, rule(before), here[0] if here else None, space.agent, at)
            if scope != "local":
                refuse_private(stub, before=here[0] if here else Item(id=stub.id, content=stub.content))
            for former in here:
                draft.remove(former.id)
            if stub.asks or stub.tags or (stub.model_extra or {}).get("generated_asks"):
                draft.put(stub.changed(scope=scope))

    def remove_shared(draft: Draft) -> None:
        for stub in taken:
            if draft.get(stub.id) == stub:
                draft.remove(stub.id)

    named = next(iter(rules)) if len(rules) == 1 else f"{len(rules)} sections and commits"
    space.stores[scope].write(change, f"Attach asks or tags to {named}", warn)
    if scope == "team" and taken:
        with suppress(CambiumError):  # it only repeats what the team now has
            space.local.apply(remove_shared)


def _standing(stubs: Iterable[Item | None]) -> list[Item]:
    return [stub for stub in stubs if stub and stub.status == STATUS]


def _refuse_changes(before: Item, after: Item) -> None:
    if files_of(after) or any(getattr(before, name) != getattr(after, name) for name in _FROM_GIT):
        raise read_only(before)


def _stub_id(item_id: str) -> str:
    return f"a-{item_id[2:]}"


def _stub(view: View, original: Item, edited: Item, former: Item | None, agent: str, at: str) -> Item:
    """It says where the section is, and holds none of its text."""
    what = original.source.get("path") or f"commit {original.source_ref}"
    stub = former or Item(id="", content="", kind="attachment", status=STATUS, created_by=agent, created_at=at)
    generated = (edited.model_extra or {}).get("generated_asks")
    changed = stub.changed(
        id=_stub_id(original.id),
        content=f"Asks and tags for {original.id}, in {what}",
        project=original.project,
        asks=[ask for ask in edited.asks if ask not in original.asks],
        tags=[tag for tag in edited.tags if tag not in original.tags],
        attached_to=view.finder.address(original),
        **({"generated_asks": generated} if generated else {}),
    )
    return stub if changed == stub else changed.changed(updated_at=at)
