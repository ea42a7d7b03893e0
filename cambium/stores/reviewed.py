"""The org scope in pull-request mode: read like any shared store, but changed only by proposal."""

from cambium.base.errors import CambiumError
from cambium.notes.items import Item
from cambium.notes.merging import substance
from cambium.notes.snapshot import Change, Proposal, T, Warn
from cambium.stores import pull_requests
from cambium.stores.git_store import GitStore, Repair
from cambium.stores.remote_state import RemoteState


class ReviewedStore(GitStore):
    def write(self, change: Change[T], message: str, warn: Warn, *, rewrite: bool = False) -> tuple[T, Proposal | None]:
        return pull_requests.propose_edit(self, change, message, warn, rewrite=rewrite)

    def admit(self, item: Item, warn: Warn, *, repeated: bool) -> tuple[Item, Proposal | None]:
        return pull_requests.propose_promotion(self, item, warn, repeated=repeated)

    def is_worth_writing(self, kept: Item, edited: Item) -> bool:
        return substance(edited) != substance(kept)  # a few more recalls are not worth a reviewer's time

    def propose_unpublished(self, warn: Warn) -> None:
        pull_requests.propose_unpublished(self, warn)

    def follow_up(self, pending: list[Item]) -> tuple[list[Item], list[str]]:
        return pull_requests.follow_up(self, pending)

    def repair(self, plan: Repair, title: str, body: str, warn: Warn) -> Proposal | None:
        if not self.branch.sighting().has_remote:
            return super().repair(plan, title, body, warn)
        return pull_requests.propose_repair(self, plan, title, body, warn)

    def _publish(self) -> None:
        self.rebase_unpublished()

    def _check_pushable(self, seen: RemoteState) -> None:
        if seen.has_remote:
            raise CambiumError(f"CAMBIUM_ORG_PR is on, so {seen.branch} can only be changed by a pull request.")
