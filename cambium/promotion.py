"""Moving items to a wider scope. The new copy lands first, and the old one goes only if it is unchanged since."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from cambium import clock, lifecycle, pull_requests
from cambium.editing import Warn, write
from cambium.errors import CambiumError, Refusal
from cambium.items import Item, Scope
from cambium.merging import merged
from cambium.pull_requests import Proposal
from cambium.secret_check import refuse_secrets
from cambium.stores.snapshot import Draft
from cambium.text import one_line

if TYPE_CHECKING:
    from cambium.workspace import Workspace

_ROUNDS = 8


def move(
    space: "Workspace", stored: list[Item], source: Scope, target: Scope, arriving: Callable[[Item], Item], warn: Warn
) -> list[Item]:
    """Promote items, given as the source holds them. `arriving` makes the copy that the target receives."""

    def land(draft: Draft) -> list[Item]:
        return [draft.put(merged(draft.get(item.id), arriving(space.journal.counted(item)))) for item in stored]

    landed, _ = write(space, target, land, f"Promote {_names(stored)} to {target}", warn)
    try:
        absorb(space, _remove_unchanged(space, source, stored, warn), source, target, warn)
    except (CambiumError, Refusal) as error:
        warn(f"The {target} copy has landed, but the {source} copy remains; promote again to remove it. {error}")
    return landed


def absorb(space: "Workspace", leftovers: list[Item], source: Scope, target: Scope, warn: Warn) -> None:
    """Remove copies of items that the target has, first handing over whatever only those copies know."""

    def hand_over(draft: Draft) -> None:
        for item in leftovers:
            kept = draft.get(item.id)
            if kept is None:
                raise CambiumError(f"{item.id} has left {target} scope meanwhile.")
            whole = merged(kept, space.journal.counted(item))
            # A few more recalls are not worth a reviewer's time.
            if not (target == "org" and space.settings.org_pr and _substance(whole) == _substance(kept)):
                refuse_secrets(whole, already_shared=kept)
                draft.put(whole)

    for _ in range(_ROUNDS):
        if not leftovers:
            return
        write(space, target, hand_over, f"Merge the {source} copy of {_names(leftovers)}", warn)
        leftovers = _remove_unchanged(space, source, leftovers, warn)
    raise CambiumError(f"{_names(leftovers)} kept changing in {source} scope. Try again.")


def propose(space: "Workspace", stored: Item, arriving: Item, warn: Warn) -> tuple[Item, Proposal | None]:
    """Open the pull request that promotes a team item, and mark the team copy, which stays until it merges."""
    item, proposal = pull_requests.propose_promotion(space.shared["org"], arriving, warn)
    if proposal is None:
        return item, None
    mark = {"pr": proposal["pr_url"], "at": clock.now()}

    def mark_pending(draft: Draft) -> None:
        current = draft.get(stored.id)
        if current and (not current.promotion or current.promotion.get("pr") != mark["pr"]):
            draft.put(current.changed(promotion=mark))

    try:
        write(space, "team", mark_pending, f"Mark {_names([stored])} as proposed to org", warn)
    except CambiumError as error:
        warn(f"The team copy could not be marked as pending; promote again to mark it. {error}")
    return item, proposal


def reconcile(space: "Workspace") -> list[str]:
    """Remove the team copies whose pull requests have merged, and rebuild the open ones that would now conflict."""
    if "org" not in space.shared:
        return []
    org = space.shared["org"]
    team = space.shared["team"].snapshot().items if "team" in space.shared else {}
    pending = [item for item in team.values() if item.promotion]
    landed = [item for item in pending if item.id in org.snapshot().items]
    absorb(space, landed, "team", "org", lambda line: None)
    if space.settings.org_pr:
        pull_requests.keep_mergeable(org, [item.id for item in pending if item not in landed])
    return [item.id for item in landed]


def arriving_in_org(item: Item, by: str, at: str, statement: str) -> Item:
    return lifecycle.promoted(lifecycle.generalized(item, by, at, statement or item.content), "org", at)


def _remove_unchanged(space: "Workspace", scope: Scope, copied: list[Item], warn: Warn) -> list[Item]:
    """Returns the present state of those that someone edited after they were copied."""

    def remove(draft: Draft) -> list[Item]:
        edited = []
        for item in copied:
            current = draft.get(item.id)
            if current == item:
                draft.remove(item.id)
            elif current:
                edited.append(current)
        return edited

    return write(space, scope, remove, f"Remove {_names(copied)}, now in a wider scope", warn)[0]


def _substance(item: Item) -> dict[str, object]:
    return item.without("trust", "updated_at").stored() | {"endorsements": item.trust.endorsements}


def _names(items: Iterable[Item]) -> str:
    ids = [item.id for item in items]
    return one_line(ids[0], 60) if len(ids) == 1 else f"{len(ids)} items"
