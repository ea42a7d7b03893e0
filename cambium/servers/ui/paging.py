"""This cuts one page out of a long list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

PAGE_SIZE = 25


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: Sequence[T]
    number: int
    last: int
    start: int  # how many rows come before this page
    total: int


def paged(rows: Sequence[T], asked: str) -> Page[T]:
    """A number out of range gives the nearest page, since acting on a list shortens it."""
    last = max(1, -(-len(rows) // PAGE_SIZE))
    try:
        number = max(1, min(int(asked), last))
    except ValueError:
        number = 1
    start = (number - 1) * PAGE_SIZE
    return Page(rows[start : start + PAGE_SIZE], number, last, start, len(rows))
