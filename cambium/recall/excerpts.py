"""This fills a budget of characters with the parts of the hits that are most likely to hold the answer.

Each hit first gets its best piece, or its whole text if that is short. The pieces of all hits then compete for the
rest.
"""

from typing import TYPE_CHECKING, NamedTuple

from cambium.following.citing import line_of
from cambium.following.followed import is_followed
from cambium.notes.items import Item
from cambium.recall.found import Found

if TYPE_CHECKING:
    from cambium.recall.excerpt_scores import Layout, Scores
    from cambium_index.document import Hit

_FIELDS = ("content", "why", "example", "valid_while")  # in the order of an item's searched text
_SHORT = 800  # characters: a text up to this length comes whole, if there is room
_WHOLE_RESULT = 2_000  # and so does the best result, up to this length
_RESERVED = 200  # for each later hit, while the earlier ones take their first pieces
_SENTENCE = 125  # the least that is worth reserving
_GAP = len("\n\n[… line 100000]\n\n")
_LEAST_ROOM = 60  # few pieces are shorter, so the search for one that fits ends here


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
        is_best_result = choice.hit.confident and not rank
        whole_up_to = min(_WHOLE_RESULT, max_chars // 2) if is_best_result else min(_SHORT, max_chars // 4)
        room -= choice.size if choice.size <= min(room, max(whole_up_to, share)) else choice.begin(rank, room)
    if unfinished := [choice for choice in choices if choice.places]:
        from cambium.recall.excerpt_scores import best_first

        pieces = [(choice, place) for choice in unfinished for place in range(len(choice.scores))]
        for choice, place in map(pieces.__getitem__, best_first([choice.scores for choice in unfinished])):
            if room < _LEAST_ROOM:
                break
            room -= choice.add([place], room)
    return [choice.excerpt() for choice in choices]


class _Choice:
    """A choice holds the pieces that were taken from one hit. Until `begin` is called, it stands for the whole text."""

    layout: "Layout"
    scores: "Scores"

    def __init__(self, hit: "Hit", item: Item, quote: str) -> None:
        self.hit, self.item, self.quote = hit, item, quote
        self.texts = {name: text for name in _FIELDS if (text := getattr(item, name)) or name == "content"}
        self.start, self.body = _starts(item)
        if quote and 0 <= item.content.find(quote) < self.body:
            self.start = self.body = 0
        self.size = sum(map(len, self.texts.values())) + len(self.texts) - 1 - self.start
        self.places: set[int] | None = None
        self.bare = {"content": ""}  # what is shown if no piece fits

    def begin(self, rank: int, room: int) -> int:
        """Take the pieces that the excerpt must have, and return their cost. If they are too long, cut finer ones."""
        from cambium.recall.excerpt_pieces import LONGEST
        from cambium.recall.excerpt_scores import layout_of

        self.places = set()
        for longest in (LONGEST, max(room, _LEAST_ROOM)):
            self.layout = layout_of(tuple(self.texts.values()), self.body, longest)
            if not self.layout.pieces:
                return 0
            self.scores, best = self.layout.scores(self.hit.clues, rank)
            needed = self._quoted() or [best]
            if cost := self.add(needed, room):
                break
        if not (cost := cost or self.add(needed, room, alone=True)):
            # It is a very wide header, or a quote that runs over several pieces.
            start, end, _ = self.layout.pieces[needed[0]]
            text = self.quote or (self.layout.text[start:end][:room] if room >= _LEAST_ROOM else "")
            self.bare[list(self.texts)[self.layout.fields[needed[0]]]] = text
            return len(text)
        for field, name in enumerate(self.texts):
            # Without these, the reader would not know what the rest is about, or whether it still holds.
            is_missing = field not in map(self.layout.fields.__getitem__, self.places)
            if name in ("content", "valid_while") and is_missing and field in self.layout.fields:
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
        heading = layout.heading if places[0] else ""
        return Excerpt(fields, self._line(layout.pieces[places[0]].start), len(places) < len(layout.pieces), heading)

    def _quoted(self) -> list[int]:
        """Return the places of the pieces that the judge's quote runs over."""
        start = self.layout.text.find(self.quote, self.body) if self.quote else -1
        end = start + len(self.quote)
        pieces = self.layout.pieces if start >= 0 else ()
        return [place for place, piece in enumerate(pieces) if piece.start < end and start < piece.end]

    def _line(self, offset: int) -> int | None:
        is_cited = "path" in self.item.source and offset < len(self.item.content) and is_followed(self.item)
        return line_of(self.item, offset) if is_cited else None


def _starts(item: Item) -> tuple[int, int]:
    """Return where a section's own heading starts in its content, and where its text does.

    `source.heading` has all of its headings, so a whole section repeats only its own, and a part of one repeats none.
    """
    if "heading" not in item.source or not is_followed(item) or (end := item.content.find("\n\n")) < 0:
        return 0, 0
    return end - len(item.content[:end].rpartition(" > ")[2]), end + 2
