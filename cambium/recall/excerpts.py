"""This fills a budget of characters with the parts of the hits that are most likely to hold the answer.

Each hit first gets its best piece, or its whole text if that is short. The pieces of all hits then compete for the
rest. The module imports numpy, so it is imported late.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cambium.following.citing import line_of
from cambium.following.followed import is_followed
from cambium.notes.items import Item
from cambium.recall import excerpt_pieces
from cambium.recall.found import Found
from cambium_index.document import Hit
from cambium_index.keywords import analysis
from cambium_index.vectors import passages

_FIELDS = ("content", "why", "example", "valid_while")  # in the order of an item's searched text
_SHORT = 800  # characters: a text up to this length comes whole, if there is room
_WHOLE_RESULT = 2_000  # and so does the best result, up to this length
_RESERVED = 200  # for each later hit, while the earlier ones take their first pieces
_SENTENCE = 125
_GAP = len("\n\n[… line 100000]\n\n")
_LEAST_ROOM = 60  # few pieces are shorter, so the search for one that fits ends here

# These add up to the log of a piece's chance, per character, of holding the answer. They were fitted by conditional
# logistic regression to the quotes of the projects that `benchmarks.replies` names as tuned.
_COSINE = 7.0
_TERMS = 1.6  # for the weight of the query's terms that it has, as a share of the most that a piece of its hit has
_LOG_RANK = -0.8
_LOG_POSITION = -0.35
_LOG_LENGTH = -0.5


class Excerpt(NamedTuple):
    """An excerpt is what a reader is shown of one hit."""

    fields: dict[str, str]  # always `content`, and the item's other texts where something of them is shown
    line: int | None  # where the text shown begins in its file, if it is from one
    truncated: bool
    heading: str = ""  # the item's first line, if that is a heading and is not shown

    @property
    def text(self) -> str:
        return "\n".join(filter(None, self.fields.values()))


def select(found: Found, max_chars: int) -> list[Excerpt]:
    """Return one excerpt for each hit. They fit in `max_chars`, unless a judge's quotes alone do not."""
    choices = [_Choice(hit, held.item, found.quotes.get(hit.key, "")) for hit, held in found.hits]
    if sum(choice.size for choice in choices) <= max_chars:
        return [choice.excerpt() for choice in choices]
    # If there is no sentence's worth for each hit, the last go without.
    share = min(max(max_chars // len(choices), _SENTENCE), _RESERVED)
    room = max(max_chars - sum(len(choice.quote) for choice in choices), 0)
    reserved = []
    for choice in choices:
        more = min(max(min(choice.size, share) - len(choice.quote), 0), room)
        reserved.append(len(choice.quote) + more)
        room -= more
    for rank, choice in enumerate(choices):
        room += reserved[rank]
        whole_up_to = min(_WHOLE_RESULT, max_chars // 2) if choice.hit.confident and not rank else _SHORT
        room -= choice.size if choice.size <= min(room, whole_up_to) else choice.begin(rank, room)
    if unfinished := [choice for choice in choices if choice.places]:
        pieces = [(choice, place) for choice in unfinished for place in range(len(choice.scores))]
        for number in np.argsort(-np.concatenate([choice.scores for choice in unfinished]), kind="stable").tolist():
            if room < _LEAST_ROOM:
                break
            choice, place = pieces[number]
            room -= choice.add([place], room)
    return [choice.excerpt() for choice in choices]


class _Layout:
    """A layout is all that selection needs to know of an item's texts whatever the query, so it can be cached."""

    def __init__(self, texts: tuple[str, ...], start: int, longest: int) -> None:
        self.text = text = "\n".join(texts)
        self.pieces: list[excerpt_pieces.Piece] = []
        self.fields: list[int] = []  # for each piece, the place of its text
        end = -1
        for field, part in enumerate(texts):
            start, end = end + 1 if field else start, end + 1 + len(part)
            self.pieces += excerpt_pieces.split(text, start, end, longest, len(self.pieces))
            self.fields += [field] * (len(self.pieces) - len(self.fields))
        self.heading = passages.heading(texts[0])
        starts, ends = np.array([piece[:2] for piece in self.pieces], int).reshape(-1, 2).T
        self.middles = (starts + ends) / 2
        self.priors = _LOG_LENGTH * np.log(np.maximum(ends - starts, _LEAST_ROOM))
        self.priors += _LOG_POSITION * np.log1p(np.arange(len(starts)))
        self.postings: dict[str, list[int]] = {}
        # A heading says nothing by itself, so it comes only with the piece under it.
        first = int(bool(self.heading) and len(starts) > 1 and "\n" not in text[starts[0] : ends[0]])
        if first:
            self.priors[0] = -np.inf
            self.pieces[1] = self.pieces[1]._replace(shown_with=(0, *self.pieces[1].shown_with))
        for place, piece in enumerate(self.pieces[first:], first):
            for term in set(analysis.terms(text[piece.start : piece.end])):
                self.postings.setdefault(term, []).append(place)


_layout = lru_cache(maxsize=512)(_Layout)


class _Choice:
    """A choice holds the pieces that were taken from one hit. Until `begin` is called, it stands for the whole text."""

    layout: _Layout
    scores: NDArray[np.float64]

    def __init__(self, hit: Hit, item: Item, quote: str) -> None:
        self.hit, self.item, self.quote = hit, item, quote
        self.texts = {name: text for name in _FIELDS if (text := getattr(item, name)) or name == "content"}
        self.start = _own_heading(item)
        if quote and 0 <= item.content.find(quote) < self.start:
            self.start = 0
        self.size = sum(map(len, self.texts.values())) + len(self.texts) - 1 - self.start
        self.places: set[int] | None = None
        self.bare = {"content": ""}  # what is shown if no piece fits

    def begin(self, rank: int, room: int) -> int:
        """Take the pieces that the excerpt must have, and return their cost. If they are too long, cut finer ones."""
        self.places = set()
        for longest in (excerpt_pieces.LONGEST, max(room, _LEAST_ROOM)):
            self.layout = _layout(tuple(self.texts.values()), self.start, longest)
            best = self._score(rank)
            if cost := self.add(best, room):
                break
        else:
            cost = self.add(best, room, alone=True)
        if not cost and best:  # it is a very wide header, or a quote that runs over several pieces
            start, end, _ = self.layout.pieces[best[0]]
            text = self.quote or (self.layout.text[start:end][:room] if room >= _LEAST_ROOM else "")
            self.bare[list(self.texts)[self.layout.fields[best[0]]]] = text
            return len(text)
        for field, name in enumerate(self.texts):
            # Without these, the reader would not know what the rest is about, or whether it still holds.
            is_missing = field not in map(self.layout.fields.__getitem__, self.places)
            if name in ("content", "valid_while") and self.places and is_missing and field in self.layout.fields:
                cost += self.add([self.layout.fields.index(field)], room - cost)
        return cost

    def add(self, places: list[int], room: int, *, alone: bool = False) -> int:
        """Take these pieces with those that they need, and return the cost; or take none and return 0."""
        taken, pieces = self.places, self.layout.pieces
        assert taken is not None
        new = {other for place in places for other in ((place,) if alone else pieces[place].shown_with)} - taken
        cost = -_GAP if new and not taken else 0
        for place in new:
            start, end, _ = pieces[place]
            cost += end - (pieces[place - 1].end if place - 1 in taken or place - 1 in new else start - _GAP)
            if place + 1 in taken:
                cost += pieces[place + 1].start - end - _GAP
        if cost > room:
            return 0
        taken |= new
        return cost

    def excerpt(self) -> Excerpt:
        if self.places is None:
            return Excerpt(self.texts | {"content": self.item.content[self.start :]}, self._line(self.start), False)
        if not self.places:
            line = self._line(self.layout.text.find(self.bare["content"]))
            return Excerpt(self.bare, line, bool(self.layout.pieces))
        layout, names, fields = self.layout, list(self.texts), {"content": ""}
        places = sorted(self.places)
        for before, place in zip([-2, *places], places, strict=False):
            name, (start, end, shown_with) = names[layout.fields[place]], layout.pieces[place]
            if not fields.get(name):
                fields[name] = layout.text[start:end]
            elif before == place - 1:
                fields[name] += layout.text[layout.pieces[before].end : end]
            else:
                line = self._line(start)
                gap = "\n" if shown_with[0] <= before else "\n\n"  # a blank line would end a table
                fields[name] += f"{gap}[…{f' line {line}' if line else ''}]{gap}{layout.text[start:end]}"
        heading = layout.heading if places[0] and "heading" not in self.item.source else ""
        return Excerpt(fields, self._line(layout.pieces[places[0]].start), len(places) < len(layout.pieces), heading)

    def _score(self, rank: int) -> list[int]:
        """Score each piece, and return those of the judge's quote, or else the best one with the rarest term."""
        layout, clues = self.layout, self.hit.clues
        matched = [(weight, layout.postings[term]) for term, weight in clues.terms.items() if term in layout.postings]
        weights = [0.0] * len(layout.pieces)
        for weight, places in matched:
            for place in places:
                weights[place] += weight
        self.scores = np.multiply(weights, _TERMS / (max(weights, default=0) or 1))
        self.scores += layout.priors + _LOG_RANK * math.log1p(rank)
        if clues.passages:
            middles = [(passage.start + passage.end) / 2 for passage in clues.passages]
            cosines = [passage.guess_similarity for passage in clues.passages]
            self.scores += _COSINE * np.interp(layout.middles, middles, cosines)
        if self.quote and (start := layout.text.find(self.quote, self.start)) >= 0:
            end = start + len(self.quote)
            return [place for place, piece in enumerate(layout.pieces) if piece.start < end and start < piece.end]
        candidates = max(matched)[1] if matched else range(len(weights))
        return [candidates[self.scores[candidates].argmax()]] if candidates else []

    def _line(self, offset: int) -> int | None:
        is_cited = "path" in self.item.source and offset < len(self.item.content) and is_followed(self.item)
        return line_of(self.item, offset) if is_cited else None


def _own_heading(item: Item) -> int:
    """Return where a section's own heading starts in its content. Those above it are left to `source.heading`."""
    if "heading" not in item.source or not is_followed(item):
        return 0
    found = item.content.rfind(" > ", 0, max(item.content.find("\n"), 0))
    return found + len(" > ") if found >= 0 else 0
