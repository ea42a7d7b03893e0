"""The stores and what is followed, seen as one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from cambium.following.followed import View, has_followed_form
from cambium.notes.items import Held
from cambium.stores.catalog import Catalog


@dataclass(frozen=True)
class FollowingCatalog(Catalog):
    """Sections and commits are found by id, and never listed. Git is not looked at until one is asked for."""

    look: Callable[[], View] = View
    is_searched: bool = False

    @cached_property
    def view(self) -> View:
        return self.look()

    def get(self, item_id: str) -> Held | None:
        if has_followed_form(item_id) and (item := self.view.get(item_id)):
            return Held("team", item)
        return next(self.copies(item_id), None)

    def searched(self) -> "FollowingCatalog":
        """With all that the index should hold."""
        view = self.view
        return replace(self, followed=(view.overlay, view.docs, view.history), look=lambda: view, is_searched=True)

    @property
    def warnings(self) -> list[str]:
        return [*super().warnings, *(self.view.warnings if self.is_searched else ())]


def view_of(catalog: Catalog) -> View:
    return catalog.view if isinstance(catalog, FollowingCatalog) else View()
