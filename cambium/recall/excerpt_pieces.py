"""This splits a text into the pieces that an excerpt is made of: sentences, list items, table rows and code blocks.

It reads Markdown, reStructuredText, AsciiDoc and plain notes alike, by the shapes of their lines.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

_PIECE = 300  # characters: neighbouring sentences, items and rows are joined up to this length
_WHOLE_ITEM = 600  # a longer list item or row is cut between its sentences
LONGEST = 1_200  # a longer code block is cut between its lines, and a longer sentence between its words

_OTHER_SPACE = re.compile(r"[^\S\n ]")  # each is read as a space, so that the patterns below need to know only that
_INDENT, _END, _REST = r" *+", r" *+\n", r".*+\n"
_FILLED = rf"(?:{_INDENT}\S.*+\n?)"
_FENCED = (  # Markdown's code; one that is never closed runs to the end
    rf"(?P<fenced>(?P<opening>{_INDENT}(?P<fence>`{{3,}}+(?!.*`)|~{{3,}}+){_REST})"
    rf"(?:{_REST})*?(?:(?P<closing>{_INDENT}(?P=fence)[`~]*+ *+$)|.*+\Z))"
)
_LISTING = (  # AsciiDoc's code
    rf"(?P<listing>(?P<delimiter>(?:\[.*\]{_END})?(?P<rule>----|\.\.\.\.){_END})(?={_FILLED})"
    rf"(?:{_REST}){{1,400}}?(?P<end>(?P=rule) *+$))"
)
_DIRECTIVE = (  # reStructuredText's code
    rf"(?P<directed>(?P<directive>(?P<indent>{_INDENT})\.\. (?:code|code-block|sourcecode)::{_REST})"
    rf"(?:{_END}|(?P=indent) {_FILLED})*+)"
)
_GRID = (  # reStructuredText's two kinds of table
    rf"(?P<grid>(?P<grid_header>{_INDENT}\+-[-+]++{_END}(?:{_INDENT}\|{_REST})++{_INDENT}\+[-=+]++{_END})"
    rf"(?:{_INDENT}[|+].*+\n?)*+)"
)
_RULE = rf"{_INDENT}=++(?: ++=++)++{_END}"
_SIMPLE = rf"(?P<simple>(?P<simple_header>{_RULE}(?:(?!{_RULE}){_FILLED})++{_RULE}){_FILLED}*+)"
_PIPE_HEADER = rf"(?=.*\|){_REST}(?=.*\|)[ |:]*+-[- |:]*+\n"
_TABLE = (  # Markdown's and AsciiDoc's
    rf"(?P<table>(?P<header>{_PIPE_HEADER}|\|===++{_END}{_REST})"
    rf"(?:(?:{_END}(?=\|(?!{_REST}[ |:]*+-)))?(?=.*\|).*+\n?)*+)"
)
_PROSE = rf"(?P<prose>{_FILLED}(?:(?!{_INDENT}(?:```|~~~)|{_PIPE_HEADER}|----{_END}|\[source){_FILLED})*+)"
_BLOCK = re.compile(f"^(?:{'|'.join((_FENCED, _LISTING, _DIRECTIVE, _GRID, _SIMPLE, _TABLE, _PROSE))})", re.MULTILINE)
_HEADERS = {"table": "header", "grid": "grid_header", "simple": "simple_header"}
_OPENINGS = {"fenced": "opening", "listing": "delimiter", "directed": "directive"}
_ITEM = re.compile(r"^ *+(?:[-*+•]|\d{1,3}[.)]|#\.) ", re.MULTILINE)
_LINE = re.compile(r"\n(?= *+\S)")
_GRID_ROW = re.compile(r"\+ *+\n(?= *+\|)")
# A full stop ends no sentence after an initial, "e.g." or an item's number, nor before a lower-case word on its line.
_SENTENCE = re.compile(
    r"""[.!?](?<!\.\.)(?<!\b\w\.\w\.)(?<!\b[A-Z]\.)(?<!^\d\.)(?<!\s\d\.(?= ))(?<!\bvs\.)["'”’)*_]*+"""
    r"(?: *+\n| ++(?![a-z]))|[。！？]\n?",
    re.MULTILINE,
)
_WORD = re.compile(r"\s++")

Span = tuple[int, int]


class Piece(NamedTuple):
    """A piece is a span of the text that is shown whole or not at all."""

    start: int
    end: int
    shown_with: tuple[int, ...]  # the places of the pieces that it makes no sense without, and its own, in order


class _Block(NamedTuple):
    kind: Literal["prose", "list", "table", "code"]
    units: list[Span]
    opening: Span | None = None  # a table's header, or the line that opens code
    closing: Span | None = None


def split(text: str, start: int, end: int, longest: int = LONGEST, first_place: int = 0) -> list[Piece]:
    """Return the pieces of a part of a text, in order. Their places are counted from `first_place`."""
    pieces: list[Piece] = []
    text = _OTHER_SPACE.sub(" ", text)

    def add(span: Span, *others: int) -> int:
        place = first_place + len(pieces)
        pieces.append(Piece(span[0], span[0] + len(text[slice(*span)].rstrip()), tuple(sorted({place, *others}))))
        return place

    blocks = list(_blocks(text, start, end, longest))
    lead_in: Span | None = None
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        units, before, lead_in = block.units, lead_in, None
        if following and _leads_to(text, block, following):
            # A lead-in that stands alone goes with the one before it.
            first = before if before and len(units) == 1 else units[-1]
            if units[-1][1] - first[0] <= _WHOLE_ITEM:
                units, lead_in = units[:-1], (first[0], units[-1][1])
        if not units:
            continue
        head = [span for span in (before, block.opening) if span]
        body = list(_joined(units, min(_PIECE, longest // 3)))
        whole = ((head or body)[0][0], (block.closing or body[-1])[1])
        if (len(body) == 1 or block.kind == "code") and whole[1] - whole[0] <= longest:
            add(whole)
            continue
        last = first_place + len(pieces) + bool(head) + len(body)
        frame = [last] if block.closing else []
        if head:
            frame.append(add((head[0][0], head[-1][1]), last - len(body), *frame))
        for span in body:
            add(span, *frame)
        if block.closing:
            add(block.closing, last - 1, *frame)
    return pieces


def _blocks(text: str, start: int, end: int, longest: int) -> Iterator[_Block]:
    literal_beyond = None  # after a paragraph that ends in "::", whatever is indented further is code
    code: Span | None = None
    for found in _BLOCK.finditer(text[start:end]):
        kind, span = found.lastgroup or "", (start + found.start(), start + found.end())
        indent = len(found[0]) - len(found[0].lstrip(" "))
        if literal_beyond is not None and indent > literal_beyond:
            code = ((code or span)[0], span[1])
            continue
        if code:
            yield _Block("code", _units(text, _between(text, code, _LINE), longest))
        code, literal_beyond = None, None
        if kind == "prose":
            yield from _prose(text, span, longest)
            if found[0].rstrip().endswith("::") and not found[0].lstrip().startswith((".. ", ":::")):
                literal_beyond = indent
            continue
        opening = (span[0], start + found.end((_HEADERS | _OPENINGS)[kind]))
        closing = found["closing"] or found["end"]
        body = (opening[1], span[1] - len(closing or ""))
        units = _units(text, _between(text, body, _GRID_ROW if kind == "grid" else _LINE), longest)
        if units:
            last_line = (body[1], span[1]) if closing else None
            yield _Block("table" if kind in _HEADERS else "code", units, opening, last_line)
        else:
            yield _Block("prose", _units(text, [span], longest))
    if code:
        yield _Block("code", _units(text, _between(text, code, _LINE), longest))


def _prose(text: str, span: Span, longest: int) -> Iterator[_Block]:
    """Give a paragraph's sentences, and then the list that it runs into."""
    starts = [span[0] + item.start() for item in _ITEM.finditer(text[span[0] : span[1]])]
    if starts[:1] != [span[0]]:
        sentences = _between(text, (span[0], starts[0] if starts else span[1]), _SENTENCE)
        yield _Block("prose", _units(text, sentences, longest))
    if starts:
        yield _Block("list", _units(text, pairwise([*starts, span[1]]), min(_WHOLE_ITEM, longest), longest))


def _leads_to(text: str, block: _Block, following: _Block) -> bool:
    ends_in_a_colon = text[slice(*block.units[-1])].rstrip("\n *_").endswith(":")
    return block.kind in ("prose", "list") and (following.kind == "code" or ends_in_a_colon)


def _units(text: str, spans: Iterable[Span], longest: int, longest_sentence: int = 0) -> list[Span]:
    """Cut the spans that are too long: between sentences, or failing that between lines, words or characters.

    With `longest_sentence`, one sentence of a span may be longer than `longest`, up to that length.
    """
    units = list(spans)
    for breaks in (_SENTENCE, _LINE, _WORD, None):
        if all(end - start <= longest for start, end in units):
            break
        breaks = breaks or re.compile(f".{{{longest}}}", re.DOTALL)
        units = [
            cut for span in units for cut in (_between(text, span, breaks) if span[1] - span[0] > longest else [span])
        ]
        longest = longest_sentence or longest
    return units


def _between(text: str, span: Span, breaks: re.Pattern[str]) -> Iterator[Span]:
    edges = [span[0], *(found.end() for found in breaks.finditer(text, *span)), span[1]]
    return (part for part in pairwise(edges) if text[part[0] : part[1]].strip())


def _joined(units: list[Span], longest: int) -> Iterator[Span]:
    start, end = units[0]
    for unit_start, unit_end in units[1:]:
        if unit_end - start > longest:
            yield start, end
            start = unit_start
        end = unit_end
    yield start, end
