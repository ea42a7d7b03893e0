"""Names the place of a section, and tells which section of a later version is the same one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from cambium.base.text import digest as digest

if TYPE_CHECKING:
    from cambium.parsers.page import Section

_WORD = re.compile(r"[\u3040-\u9fff]|\w+")
_TELLING_WORDS = 5  # with fewer, two texts may be equal by chance
_ALIKE = 0.5  # of the words in either
_MOST_PAIRS = 100_000


class Placed(NamedTuple):
    place: str
    path: str
    section: "Section"


def text_digest(text: str) -> str:
    return digest(*text.split())


def place(path: str, headings: tuple[str, ...], number: int = 1) -> str:
    """Return the digest of a file and a heading path, with a number in case the file has it twice."""
    return digest(path, str(number), *headings)


def placed(path: str, sections: Iterable["Section"]) -> list[Placed]:
    seen: Counter[tuple[str, ...]] = Counter()
    found = []
    for section in sections:
        seen[section.headings] += 1
        found.append(Placed(place(path, section.headings, seen[section.headings]), path, section))
    return found


def moves(before: list[Placed], after: list[Placed]) -> list[tuple[str, str]]:
    """Return pairs of an old place and a new one, given the sections of the files that a commit changed."""
    matching = _Matching(before, after)
    matching.pair_by(lambda one: (one.path, one.section.headings), if_unique=True)
    matching.pair_by(lambda one: (one.path, one.section.headings, one.section.text))
    matching.pair_by(lambda one: (one.section.headings, one.section.text))
    matching.pair_by(lambda one: one.section.text and (one.path, one.section.text))
    matching.pair_by(lambda one: one.section.text and (one.section.headings[-1:], one.section.text))
    matching.pair_by(lambda one: len(_words(one)) >= _TELLING_WORDS and one.section.text)
    matching.pair_by_heading()
    matching.pair_by_likeness()
    matching.pair_by_heading()  # likeness may have shown which file was renamed
    return [(old.place, new.place) for old, new in matching.pairs if old.place != new.place]


class _Matching:
    def __init__(self, before: list[Placed], after: list[Placed]) -> None:
        self.pairs: list[tuple[Placed, Placed]] = []
        self._old = {one.place: one for one in before}
        self._new = {one.place: one for one in after}
        old_paths, new_paths = {one.path for one in before}, {one.path for one in after}
        self._deleted, self._added = sorted(old_paths - new_paths), new_paths - old_paths

    def pair_by(self, key: Callable[[Placed], Hashable], *, if_unique: bool = False) -> None:
        """Pair those with the same key, in order. A false key matches nothing."""
        groups: defaultdict[Hashable, tuple[list[Placed], list[Placed]]] = defaultdict(lambda: ([], []))
        for side, unpaired in enumerate((self._old, self._new)):
            for one in unpaired.values():
                groups[key(one)][side].append(one)
        for shared, (olds, news) in groups.items():
            if shared and (not if_unique or len(olds) == len(news) == 1):
                for old, new in zip(olds, news, strict=False):
                    self._pair(old, new)

    def pair_by_heading(self) -> None:
        """Pair sections with the same heading within a file, under its old name or its new one."""
        votes = Counter((old.path, new.path) for old, new in self.pairs if new.path in self._added)
        by_name = {path.rpartition("/")[2]: path for path in sorted(self._added)}
        renamed = {path: by_name.get(path.rpartition("/")[2], path) for path in self._deleted}
        renamed |= {old: new for (old, new), _ in reversed(votes.most_common()) if old in renamed}
        self.pair_by(lambda one: (renamed.get(one.path, one.path), one.section.headings), if_unique=True)
        self.pair_by(lambda one: (renamed.get(one.path, one.path), one.section.headings[-1:]), if_unique=True)

    def pair_by_likeness(self) -> None:
        if len(self._old) * len(self._new) > _MOST_PAIRS:
            return
        olds, news = ([(one, _words(one)) for one in side.values()] for side in (self._old, self._new))
        scored = [
            (likeness, old, new)
            for old, old_words in olds
            for new, new_words in news
            if (shared := len(old_words & new_words)) >= _TELLING_WORDS
            and (likeness := shared / (len(old_words) + len(new_words) - shared)) >= _ALIKE
        ]
        for _, old, new in sorted(scored, key=lambda entry: -entry[0]):
            if old.place in self._old and new.place in self._new:
                self._pair(old, new)

    def _pair(self, old: Placed, new: Placed) -> None:
        self.pairs.append((self._old.pop(old.place), self._new.pop(new.place)))


def _words(one: Placed) -> set[str]:
    return set(_WORD.findall(" ".join((*one.section.headings[-1:], one.section.text)).casefold()))
