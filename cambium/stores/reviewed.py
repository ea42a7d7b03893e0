"""The org scope in pull-request mode: read like any shared store, but changed only by proposal."""

from collections.abc import Mapping

from cambium.base.errors import CambiumError
from cambium.notes.items import Item
from cambium.notes.merging import substance
from cambium.notes.snapshot import Change, Proposal, T, Warn
from cambium.stores import pull_requests
from cambium.stores.git_store import GitStore
from cambium.stores.tracked_branch import Sighting


class ReviewedStore(GitStore):
    publishes = False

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

    def _publish(self) -> None:
        self._rebase_unpublished()

    def _check_pushable(self, seen: Sighting, contents: Mapping[str, bytes]) -> None:
        if contents and seen.has_remote:
            raise CambiumError(f"CAMBIUM_ORG_PR is on, so {seen.branch} can only be changed by a pull request.")
