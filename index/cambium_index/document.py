"""What goes into the index, and what comes out."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Mode = Literal["hybrid", "keyword"]
OPEN_QUESTION = "type:need"  # a document with this label is only a lead, unless a filter asks for the label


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


@dataclass(frozen=True)
class Filter:
    labels: frozenset[str] = frozenset()  # a document must have them all
    since: float | None = None
    any_of: tuple[frozenset[str], ...] = ()  # and at least one label of each of these
    without: frozenset[str] = frozenset()  # and none of these
    keys: frozenset[str] | None = None  # only these documents

    def __bool__(self) -> bool:
        return bool(self.labels or self.any_of or self.without) or self.since is not None or self.keys is not None

    @property
    def choices(self) -> list[frozenset[str]]:
        """A document must have a label of each."""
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
    nearest_passage: int = -1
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


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]
    mode: Mode
    threshold: float
    warnings: tuple[str, ...] = ()
