"""This works out what a row says of an item beyond its own fields, and which actions can work on it."""

from functools import cached_property
from typing import NamedTuple

from cambium.base.errors import Refusal
from cambium.following import attachments
from cambium.following.catalog import is_foreign
from cambium.following.followed import is_followed
from cambium.notes import succession
from cambium.notes.items import Scope, ScopedItem
from cambium.runtime.call import Call
from cambium.servers.ui import fields
from cambium.stores.catalog import Catalog
from cambium.tools import gates

UNREVIEWED = "unreviewed"


class Challenge(NamedTuple):
    """This is a replacement that someone has written for an item."""

    by: str
    replacement: ScopedItem | None  # None while it is in someone else's clone


class ItemState:
    """This answers the templates' questions about items, for the time of one page."""

    def __init__(self, call: Call) -> None:
        self._call = call

    @cached_property
    def catalog(self) -> Catalog:
        return self._call.space.catalog()

    def offered(self, held: ScopedItem) -> list[str]:
        scope, item = held
        shared = self._call.space.shared
        if item.status == attachments.STATUS or (is_followed(item) and not item.active) or self.is_foreign(held):
            return []
        if item.status == UNREVIEWED:
            return ["accept", "deprecate"]
        if is_followed(item):
            return ["revise", *(["to_team"] if self._has_local_asks(held) else [])]
        applies = {
            "finish": self.left_in(held) is not None,
            "restore": not item.active,
            "endorse": item.active,
            "to_team": item.active and scope == "local" and "team" in shared,
            "to_org": item.active and scope == "team" and "org" in shared,
            "generalize": item.active and scope != "local",
            "verify": item.active,
            "revise": item.active,
            "deprecate": item.active,
        }
        return [name for name, possible in applies.items() if possible]

    def is_foreign(self, held: ScopedItem) -> bool:
        """Tell whether it comes from another repository, which is only read here."""
        return is_foreign(self.catalog, held.item.id)

    def left_in(self, held: ScopedItem) -> Scope | None:
        """Return the scope that still has a copy which a promotion or a deprecation should have cleared away."""
        return self._left_behind.get(held.item.id)

    def challenges(self, held: ScopedItem) -> list[Challenge]:
        disputes = succession.open_disputes(held.item, self.catalog.get) if held.item.active else []
        return [Challenge(dispute.by, succession.challenger(dispute, self.catalog.get)) for dispute in disputes]

    def files(self, held: ScopedItem) -> list[str]:
        return self._call.space.anchored.files_now(self.catalog, held)

    def why_stale(self, held: ScopedItem) -> str:
        return self._call.space.anchored.why_stale(self.catalog, held) if held.item.active else ""

    def texts(self, held: ScopedItem) -> dict[str, str]:
        return fields.texts(held.item, self.files(held))

    @cached_property
    def _left_behind(self) -> dict[str, Scope]:
        return {copy.item.id: copy.scope for copy, _ in gates.left_behind(self.catalog)}

    def _has_local_asks(self, held: ScopedItem) -> bool:
        try:
            attachments.promote(self._call.space, held.item, self._call.warn, to_team=True, dry_run=True)
        except Refusal:
            return False
        return True
