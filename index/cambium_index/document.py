"""These types are what goes into the index and what comes out of it. The module imports nothing heavy."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Mode = Literal["hybrid", "keyword"]

OPEN_QUESTION = "type:need"  # a document with this label is only a lead, unless a filter asks for the label
CODE, HISTORY = "code", "history"
SECONDARY = (CODE, HISTORY)  # documents with these labels are many and repeat the docs' words, so they crowd none out
PROJECT = "project:"  # a filter on a label that begins so makes that project the whole store


class Damaged(Exception):
    """What was read is not what was written or listed. The index lists and checks everything again."""


@dataclass(frozen=True, slots=True)
class Document:
    key: str
    text: str  # searched by meaning and by keyword
    asks: tuple[str, ...] = ()  # the same, each with a vector of its own
    keywords: str = ""  # searched by keyword alone
    topics: tuple[str, ...] = ()  # keywords that are also embedded with each passage, as its context
    names: tuple[str, ...] = ()  # a query that gives one of these means this document
    labels: tuple[str, ...] = ()  # for filters
    time: float = 0.0
    page: str = ""  # what the sections of one page share


@dataclass(frozen=True)
class Listing:
    """A listing names the documents that should be served now by their content hashes, without reading them."""

    version: Hashable
    hashes: "NDArray[np.uint64]"  # equal hashes mean equal documents
    documents: Callable[[list[int]], Iterable[Document]]  # reads those at some places; it may raise `Damaged`


@dataclass(frozen=True)
class Filter:
    labels: frozenset[str] = frozenset()  # a document must have them all
    since: float | None = None
    any_of: tuple[frozenset[str], ...] = ()  # and at least one label of each of these
    without: frozenset[str] = frozenset()  # and none of these
    keys: frozenset[str] | None = None  # only these documents

    @property
    def choices(self) -> list[frozenset[str]]:
        """A document must have a label from each of these sets."""
        return [*(frozenset([label]) for label in self.labels), *self.any_of]


EVERYTHING = Filter()


class Passage(NamedTuple):
    """A passage is a slice of a document's text that has a vector of its own."""

    start: int
    end: int
    similarity: float  # its cosine with the query
    guess_similarity: float  # its cosine with the query and its guess together


@dataclass(frozen=True)
class Clues:
    """These tell which parts of a hit matched."""

    terms: dict[str, float] = field(default_factory=dict)  # with their weights
    passages: tuple[Passage, ...] = ()  # in the order of the text; none in keyword mode


@dataclass(frozen=True)
class Hit:
    key: str
    relevance: float  # the probability that the document answers the query
    confident: bool
    explanation: dict[str, object] = field(default_factory=dict)  # filled on request
    clues: Clues = field(default_factory=Clues)
    similarity: float = 0.0  # how alike it is to the query alone, before any calibration
    near: bool = True  # it is alike enough to be worth reading
    on_topic: bool = False  # it is so alike that the query is surely on its topic
