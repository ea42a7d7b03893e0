"""This is what a search found, before it is cut to fit a reply."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cambium.notes.items import ScopedItem
from cambium.stores.catalog import Catalog

if TYPE_CHECKING:
    from cambium_index.document import Hit, Mode


@dataclass
class Found:
    query: str
    catalog: Catalog
    hits: list[tuple["Hit", ScopedItem]]  # best first, and so the confident ones before the others
    mode: "Mode"
    threshold: float
    refuted: tuple[str, ...] = ()  # the ids that feedback said do not answer this query
    disputed: set[str] = field(default_factory=set)
    judged: bool = False
    read_by_judge: tuple[str, ...] = ()  # it may have read more hits than the limit leaves
    quotes: dict[str, str] = field(default_factory=dict)  # by id, the words that the judge says answer the query

    @property
    def is_answered(self) -> bool:
        return any(hit.confident for hit, _ in self.hits)

    @property
    def is_near(self) -> bool:
        """Tell whether any hit is close enough to the query to be worth reading."""
        return any(hit.confident or hit.near for hit, _ in self.hits)
